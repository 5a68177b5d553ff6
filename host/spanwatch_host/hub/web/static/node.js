// A node's plot, whose period is in the page's address, and its waveforms.

import { draw, isSmall, mostHeight, unpack } from "./plots.js";
import { ask } from "./session.js";
import "./waveforms.js";

const part = (id) => document.getElementById(id);
const timeline = part("timeline");
const measure = part("measure");
const USUAL = { days: 7 };
const hidden = new Set();
let showing, newest, listening, wasSmall;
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
  const number = ++request;
  const wanted = period();
  for (const button of document.querySelectorAll("#ranges [data-days]")) button.ariaPressed = Number(button.dataset.days) === wanted.days;
  const points = Math.min(Math.max(timeline.clientWidth, 300), 2000);
  // A small screen has room for the score and one more measure.
  wasSmall = isSmall();
  const panels = wasSmall ? { only: measure.value } : {};
  try {
    const series = await ask(`${timeline.dataset.api}/plot?${new URLSearchParams({ ...wanted, ...panels, points })}`);
    if (number !== request) return;
    showing = series;
    part("no-reports").hidden = series.bins > 0;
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

// The axis keeps one offset from UTC.
const toSeconds = (text) => Date.parse(`${text.replace(" ", "T")}${text.length > 10 ? "Z" : ""}`) / 1000 - showing.offset_s;

async function drawTimeline() {
  const { titles } = showing;
  if (String(titles) !== String([...measure.options].map((option) => option.value))) {
    const chosen = measure.value;
    measure.replaceChildren(...titles.map((title) => new Option(title, title, false, title === chosen)));
  }
  measure.parentElement.hidden = !isSmall() || titles.length < 2;
  const { data, layout } = unpack(showing.figure);
  for (const trace of data) trace.visible = hidden.has(trace.legendgroup) ? "legendonly" : true;
  layout.shapes = layout.shapes.filter((shape) => !hidden.has(shape.name));
  layout.height = Math.min(layout.height, mostHeight());
  layout.legend.font = { size: isSmall() ? 10 : 12 };
  await draw(timeline, data, layout, { doubleClick: false });
  if (listening) return;
  listening = true;
  timeline.on("plotly_doubleclick", () => choose(USUAL));
  timeline.on("plotly_restyle", () => {
    for (const { legendgroup, visible } of timeline.data) visible === "legendonly" ? hidden.add(legendgroup) : hidden.delete(legendgroup);
  });
  timeline.on("plotly_relayout", (change) => {
    if (change["xaxis.range[0]"] || change["xaxis.range[1]"]) zoomTo(...timeline.layout.xaxis.range.map(toSeconds));
  });
}

document.addEventListener("click", ({ target }) => {
  const { days, move, zoom } = target.dataset ?? {};
  if (days) choose({ days: Number(days) });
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
}

measure.addEventListener("change", show);
addEventListener("popstate", show);
addEventListener("resize", () => showing && (isSmall() === wasSmall ? drawTimeline() : show()));
document.addEventListener("refreshed", follow);
follow();
