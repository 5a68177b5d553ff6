// A node's plot, whose period is in the page's address, and its waveforms.

import { COLOURS, asText, draw, isSmall, mostHeight } from "./plots.js";
import { ask } from "./session.js";
import { figureOf, panelsOf, unstamp } from "./timeline.js";

const part = (id) => document.getElementById(id);
const [timeline, measure, waveform] = ["timeline", "measure", "waveform"].map(part);
const USUAL = { days: 7 };
const hidden = new Set();
let showing, newest, listening, opened;
let request = 0;

function period() {
  const { days, start, end } = Object.fromEntries(new URLSearchParams(location.search));
  return start && end ? { start, end } : days ? { days: Number(days) } : USUAL;
}

function choose(wanted) {
  const address = new URL(location.href);
  for (const name of ["days", "start", "end"]) name in wanted ? address.searchParams.set(name, wanted[name]) : address.searchParams.delete(name);
  if (address.href !== location.href) history.pushState(null, "", address);
  return show();
}

const zoomTo = (start, end) => choose({ start: Math.floor(Math.max(start, 0)), end: Math.ceil(Math.min(Math.max(end, start + 1, 1), 1e11)) });

async function show() {
  const [number, wanted] = [++request, period()];
  for (const button of document.querySelectorAll("#ranges [data-days]")) button.ariaPressed = Number(button.dataset.days) === wanted.days;
  const points = Math.min(Math.max(timeline.clientWidth, 300), 2000);
  try {
    const series = await ask(`${timeline.dataset.api}/series?${new URLSearchParams({ ...wanted, points })}`);
    if (number !== request) return;
    showing = series;
    part("no-reports").hidden = series.time.length > 0;
    part("fixed").hidden = "days" in wanted;
    part("fixed").querySelector("b").textContent = series.period;
    await drawTimeline();
    part("plot-problem").hidden = true;
  } catch (error) {
    if (number !== request) return;
    Object.assign(part("plot-problem"), { textContent: `▲ The plot is not up to date. ${error.message}`, hidden: false });
    newest = null;
  }
}

// A small screen has room for the score and one more measure.
async function drawTimeline() {
  const [score, ...others] = panelsOf(showing);
  const titles = others.map((panel) => panel.title);
  if (String(titles) !== String([...measure.options].map((option) => option.value))) {
    const chosen = measure.value;
    measure.replaceChildren(...titles.map((title) => new Option(title, title, false, title === chosen)));
  }
  measure.parentElement.hidden = !isSmall() || titles.length < 2;
  const panels = [score, ...others.filter((panel) => !isSmall() || panel.title === measure.value)];
  await draw(timeline, ...figureOf(showing, panels, hidden), { doubleClick: false });
  if (listening) return;
  listening = true;
  timeline.on("plotly_doubleclick", () => choose(USUAL));
  timeline.on("plotly_restyle", () => {
    for (const { legendgroup, visible } of timeline.data) visible === "legendonly" ? hidden.add(legendgroup) : hidden.delete(legendgroup);
  });
  timeline.on("plotly_relayout", (change) => {
    if (change["xaxis.range[0]"] || change["xaxis.range[1]"]) zoomTo(...timeline.layout.xaxis.range.map((text) => unstamp(showing, text)));
  });
}

async function showWaveform(button) {
  const mine = (opened = { id: button.id, seconds: button.dataset.seconds });
  const { rate_hz, channels, samples } = await ask(button.dataset.capture);
  if (mine !== opened) return;
  const seconds = samples[0].length / rate_hz;
  const rest = seconds < mine.seconds - 0.1 ? ` These are the first ${seconds.toFixed(0)} s; the downloads have all of it.` : "";
  part("waveform-title").textContent = `${button.dataset.title}.${rest}`;
  const layout = { height: Math.min(90 + 90 * channels.length, mostHeight()), showlegend: false, uirevision: mine.id, margin: { t: 10 } };
  layout.xaxis = { title: { text: "Seconds" }, anchor: "free", position: 0 };
  const data = channels.map((name, column) => {
    const axis = column ? column + 1 : "";
    const domain = [1 - (column + 1) / channels.length, 1 - (column + 0.1) / channels.length];
    layout[`yaxis${axis}`] = { domain, title: { text: `${asText(name)}, m/s²`, font: { size: 11 } }, fixedrange: true };
    const y = samples[column];
    return { y, x0: 0, dx: 1 / rate_hz, yaxis: `y${axis}`, mode: "lines", hoverinfo: "x+y", line: { color: COLOURS[0], width: 1 } };
  });
  waveform.parentElement.hidden = false;
  await draw(waveform, data, layout);
}

document.addEventListener("click", ({ target }) => {
  const { days, move, zoom, capture } = target.dataset ?? {};
  if (days) choose({ days: Number(days) });
  if (capture) showWaveform(target).then(() => waveform.parentElement.scrollIntoView({ block: "nearest" }));
  if (zoom && showing) {
    const width = showing.end - showing.start;
    const middle = showing.start + width * (0.5 + Number(move));
    zoomTo(middle - (width * zoom) / 2, middle + (width * zoom) / 2);
  }
});

// At each new report and, so that silence shows as a gap, each minute.
function follow() {
  const now = `${part("newest").dataset.time} ${Math.floor(Date.now() / 60_000)}`;
  if (now !== newest) show();
  newest = now;
  const button = opened && part(opened.id);
  if (button && button.dataset.seconds !== opened.seconds) showWaveform(button);
}

measure.addEventListener("change", drawTimeline);
addEventListener("popstate", show);
addEventListener("resize", () => showing && drawTimeline());
document.addEventListener("refreshed", follow);
follow();
