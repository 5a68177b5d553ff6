// A node's measurements on one time axis, fetched afresh for each period, and its waveforms.

import { COLOURS, DASHES, asText, draw } from "./plots.js";
import { ask } from "./session.js";

const timeline = document.getElementById("timeline");
const PANELS = [
  ["score", "Score"],
  ["frequency_hz", "Frequency, Hz"],
  ["temperature_c", "Temperature, °C"],
  ["rms", "RMS, m/s²"],
];
const stamp = (seconds) => new Date(seconds * 1000).toISOString().slice(0, -1);
const unstamp = (text) => Date.parse(`${text.replace(" ", "T")}${text.length > 10 ? "Z" : ""}`) / 1000;

let period = { days: 7 };
let showing, newest, listening;
let request = 0;

// Each unbroken stretch is a closed shape, out along the highest values and back along the lowest.
function envelope(time, { low, high }) {
  const [x, y, size] = [[], [], []];
  for (let start = 0, end; start < time.length; start = end + 1) {
    for (end = start; end < time.length && high[end] !== null; ) end++;
    const places = Array.from({ length: end - start }, (_, step) => start + step);
    const points = places.map((at) => [at, high[at]]);
    const thick = places.some((at) => low[at] !== high[at]);
    if (thick) points.push(...places.reverse().map((at) => [at, low[at]]), points[0]);
    for (const [at, value] of points) x.push(stamp(time[at])), y.push(value), size.push(end - start < 3 ? 5 : 0);
    if (points.length) x.push(null), y.push(null), size.push(0);
  }
  return { x, y, marker: { size, opacity: 1, line: { width: 0 } } };
}

function panelsOf(series) {
  const names = Object.keys(series.lines);
  return PANELS.flatMap(([kind, title]) => {
    const lines = names.filter((name) => name.split(":")[0] === kind);
    if (kind === "frequency_hz") return lines.map((name) => ({ title: `Mode ${name.split(":")[1]}, Hz`, lines: [name], height: 1 }));
    return lines.length || kind === "score" ? [{ title, lines, height: kind === "score" ? 2 : 1.2 }] : [];
  });
}

function figureOf(series) {
  const panels = panelsOf(series);
  const total = panels.reduce((sum, panel) => sum + panel.height, 0);
  const data = [];
  const layout = {
    height: 110 + 95 * total,
    xaxis: { type: "date", range: [series.start, series.end].map(stamp), anchor: "free", position: 0, showspikes: true, spikemode: "across", spikethickness: 1 },
    shapes: [{ type: "line", xref: "paper", x0: 0, x1: 1, y0: 1, y1: 1, line: { color: "#b3200e", width: 1.5, dash: "dash" }, label: { text: "threshold", textposition: "start", font: { size: 11, color: "#b3200e" } } }],
    showlegend: true,
  };
  let top = 1;
  panels.forEach(({ title, lines, height }, place) => {
    const axis = place ? place + 1 : "";
    const bottom = Math.max(top - height / total, 0);
    layout[`yaxis${axis}`] = { domain: [bottom, top - 0.15 / total], title: { text: title, font: { size: 11 } }, fixedrange: true, nticks: 4 };
    top = bottom;
    lines.forEach((name, number) => {
      const { low, high } = series.lines[name];
      const thick = low.some((value, at) => value !== high[at]);
      const [color, isChannel] = [COLOURS[number % COLOURS.length], name.startsWith("rms:")];
      data.push({
        ...envelope(series.time, series.lines[name]),
        yaxis: `y${axis}`, mode: "lines+markers", hoveron: "points", yhoverformat: ".4g",
        name: isChannel ? `RMS ${asText(name.slice(4))}` : title, showlegend: isChannel,
        line: { color, width: thick ? 1 : 1.6, dash: DASHES[number % DASHES.length] },
        fill: thick ? "toself" : "none", fillcolor: `${color}40`,
      });
    });
  });
  const scores = (series.lines.score?.high ?? []).filter((value) => value !== null);
  const highest = Math.max(1.2, ...scores);
  layout.yaxis.range = [0, 1.25 * highest];
  for (const [name, symbol, color] of [["alert", "triangle-down", "#b3200e"], ["flash", "square", "#14283c"]]) {
    const marks = series.marks.filter((mark) => mark.type === name);
    const x = marks.map((mark) => stamp(mark.time));
    const text = marks.map((mark) => asText(mark.label));
    data.push({ name, x, text, y: x.map(() => 1.15 * highest), mode: "markers", hoverinfo: "x+text", marker: { symbol, color, size: 10 } });
    if (marks.length <= 30) {
      layout.shapes.push(...x.map((at) => ({ type: "line", yref: "paper", x0: at, x1: at, y0: 0, y1: 1, line: { color, width: 1, dash: "dot" }, opacity: 0.5 })));
    }
  }
  return [data, layout];
}

async function show(wanted) {
  period = wanted;
  for (const button of document.querySelectorAll("[data-days]")) button.ariaPressed = Number(button.dataset.days) === period.days;
  const number = ++request;
  const points = Math.min(Math.max(timeline.clientWidth, 300), 2000);
  const series = await ask(`${timeline.dataset.api}/series?${new URLSearchParams({ ...period, points })}`);
  if (number !== request) return;
  showing = series;
  document.getElementById("no-reports").hidden = series.time.length > 0;
  await draw(timeline, ...figureOf(series), { doubleClick: false });
  if (listening) return;
  listening = true;
  timeline.on("plotly_doubleclick", () => show({ days: 7 }));
  timeline.on("plotly_relayout", (change) => {
    if (change["xaxis.range[0]"] || change["xaxis.range[1]"]) zoomTo(...timeline.layout.xaxis.range.map(unstamp));
  });
}

const zoomTo = (start, end) => show({ start: Math.max(start, 0), end: Math.min(Math.max(end, start + 1, 1), 1e11) });

async function showWaveform(button) {
  const { rate_hz, channels, samples } = await ask(button.dataset.capture);
  const element = document.getElementById("waveform");
  const layout = { height: 110 + 90 * channels.length, showlegend: false, title: { text: button.textContent, font: { size: 13 } } };
  layout.xaxis = { title: { text: "Seconds" }, anchor: "free", position: 0 };
  const data = channels.map((name, column) => {
    const axis = column ? column + 1 : "";
    const domain = [1 - (column + 1) / channels.length, 1 - (column + 0.1) / channels.length];
    layout[`yaxis${axis}`] = { domain, title: { text: `${asText(name)}, m/s²`, font: { size: 11 } }, fixedrange: true };
    const y = samples[column];
    return { y, x0: 0, dx: 1 / rate_hz, yaxis: `y${axis}`, mode: "lines", hoverinfo: "x+y", line: { color: COLOURS[0], width: 1 } };
  });
  element.hidden = false;
  await draw(element, data, layout);
}

document.addEventListener("click", ({ target }) => {
  const { days, move, zoom, capture } = target.dataset ?? {};
  if (days) show({ days: Number(days) });
  if (capture) showWaveform(target);
  if (zoom && showing) {
    const width = showing.end - showing.start;
    const middle = showing.start + width * (0.5 + Number(move));
    zoomTo(middle - (width * zoom) / 2, middle + (width * zoom) / 2);
  }
});

// At each new report and, so that silence shows as a gap, each minute.
function follow() {
  const now = `${document.getElementById("newest").dataset.time} ${Math.floor(Date.now() / 60_000)}`;
  if (now !== newest && "days" in period) show(period);
  newest = now;
}

document.addEventListener("refreshed", follow);
follow();
