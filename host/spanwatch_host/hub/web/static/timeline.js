// The figure of a node's measurements on one time axis.

import { COLOURS, DASHES, asText, isSmall, mostHeight } from "./plots.js";

const TITLES = { score: "Score", temperature_c: "Temperature, °C", rms: "RMS, m/s²", tilt_deg: "Tilt, °", ppv_mm_s: "Velocity, mm/s" };
const ORDER = ["score", "frequency_hz", "temperature_c", "rms"];
const LEVELS = {
  baseline: { name: "Baseline", line: { color: "#566370", width: 1 } },
  watch: { name: "Watch limit", line: { color: "#b07500", width: 1.2, dash: "dot" } },
  alarm: { name: "Alarm limit", line: { color: "#b3200e", width: 1.2, dash: "dash" } },
};

// The axis keeps one offset from UTC, so that it never runs back when the clocks change.
const stamp = (series, seconds) => new Date((seconds + series.offset_s) * 1000).toISOString().slice(0, -1);
export const unstamp = (series, text) => Date.parse(`${text.replace(" ", "T")}${text.length > 10 ? "Z" : ""}`) / 1000 - series.offset_s;

// Each unbroken stretch of a band is a closed shape, out along the highest values and back along the lowest.
function envelope(times, { low, high }, isBand) {
  const [x, y, size] = [[], [], []];
  for (let start = 0, end; start < times.length; start = end + 1) {
    for (end = start; end < times.length && high[end] !== null; ) end++;
    if (end === start) continue;
    const places = Array.from({ length: end - start }, (_, step) => start + step);
    const points = places.map((at) => [at, high[at]]);
    if (isBand) points.push(...places.reverse().map((at) => [at, low[at]]), points[0]);
    for (const [at, value] of points) x.push(times[at]), y.push(value), size.push(end - start < 3 ? 5 : 0);
    x.push(null), y.push(null), size.push(0);
  }
  return { x, y, marker: { size, opacity: 1, line: { width: 0 } } };
}

export function panelsOf(series) {
  const panels = new Map([["score", { kind: "score", title: "Score", lines: [] }]]);
  for (const name of Object.keys(series.lines)) {
    const [kind] = name.split(":");
    const key = kind in TITLES ? kind : name;
    const title = TITLES[kind] ?? series.titles[name] ?? name.slice(kind.length + 1);
    if (!panels.has(key)) panels.set(key, { kind, title, lines: [] });
    panels.get(key).lines.push(name);
  }
  const modes = Object.keys(series.titles);
  const rank = ({ kind, lines }) => (ORDER.indexOf(kind) + 1 || ORDER.length + 1) * 1000 + modes.indexOf(lines[0]);
  return [...panels.values()].sort((a, b) => rank(a) - rank(b));
}

function tracesOf(series, times, { kind, title, lines }) {
  const traces = lines.map((name, number) => {
    const { low, high } = series.lines[name];
    const isBand = low.some((value, at) => value !== high[at]);
    const [color, isChannel] = [COLOURS[number % COLOURS.length], kind in TITLES && name.includes(":")];
    return {
      ...envelope(times, series.lines[name], isBand),
      mode: "lines+markers", hoveron: "points", yhoverformat: ".4g", legendgroup: name, showlegend: isChannel,
      name: asText(isChannel ? `${title.split(",")[0]} ${name.slice(kind.length + 1)}` : title),
      line: { color, width: isBand ? 1 : 1.6, dash: DASHES[number % DASHES.length] },
      fill: isBand ? "toself" : "none", fillcolor: `${color}40`,
    };
  });
  const ends = [series.start, series.end].map((seconds) => stamp(series, seconds));
  const levels = kind === "score" ? { watch: [1, 1], alarm: [2, 2] } : (series.levels[lines[0]] ?? {});
  for (const [level, y] of Object.entries(levels)) {
    traces.push({ ...LEVELS[level], x: kind === "score" ? ends : times, y, mode: "lines", yhoverformat: ".4g", legendgroup: level });
  }
  return traces;
}

// `hidden` holds the legend's groups that were switched off.
export function figureOf(series, panels, hidden) {
  const shares = panels.map(({ kind }) => (kind === "score" && !isSmall() ? 1.8 : 1.15));
  const total = shares.reduce((sum, share) => sum + share);
  const times = series.time.map((seconds) => stamp(series, seconds));
  const range = [series.start, series.end].map((seconds) => stamp(series, seconds));
  const data = [];
  const layout = {
    height: Math.min(120 + (isSmall() ? 150 : 95) * total, mostHeight()),
    xaxis: { type: "date", range, title: { text: `Time, ${series.zone}`, font: { size: 11 } }, anchor: "free", position: 0, showspikes: true, spikemode: "across", spikethickness: 1 },
    shapes: [],
    showlegend: true,
    legend: { tracegroupgap: 0, traceorder: "normal", font: { size: isSmall() ? 10 : 12 } },
  };
  let top = 1;
  panels.forEach((panel, place) => {
    const axis = place ? place + 1 : "";
    const bottom = Math.max(top - shares[place] / total, 0);
    const text = asText(panel.title).replace(" (", "<br>(");
    layout[`yaxis${axis}`] = { domain: [bottom, top - 0.15 / total], title: { text, font: { size: 11 } }, fixedrange: true, nticks: 4 };
    if (place % 2) layout.shapes.push({ type: "rect", layer: "below", xref: "paper", yref: "paper", x0: 0, x1: 1, y0: bottom, y1: top - 0.15 / total, fillcolor: "#14283c09", line: { width: 0 } });
    top = bottom;
    for (const trace of tracesOf(series, times, panel)) {
      const showlegend = trace.showlegend ?? !data.some((each) => each.legendgroup === trace.legendgroup);
      data.push({ ...trace, showlegend, yaxis: `y${axis}` });
    }
  });
  const highest = Math.max(2, ...(series.lines.score?.high ?? []));
  layout.yaxis.range = [0, 1.25 * highest];
  for (const [type, name, symbol, color] of [["alert", "Alert", "triangle-down", "#b3200e"], ["flash", "Flash", "square", "#14283c"]]) {
    const marks = series.marks.filter((mark) => mark.type === type);
    const x = marks.map((mark) => stamp(series, mark.time));
    const text = marks.map((mark) => asText(mark.label));
    data.push({ name, legendgroup: type, x, text, y: x.map(() => 1.15 * highest), mode: "markers", hoverinfo: "x+text", marker: { symbol, color, size: 10 } });
    if (marks.length <= 30 && !hidden.has(type)) {
      layout.shapes.push(...x.map((at) => ({ type: "line", yref: "paper", x0: at, x1: at, y0: 0, y1: 1, line: { color, width: 1, dash: "dot" }, opacity: 0.5 })));
    }
  }
  return [data.map((trace) => ({ ...trace, visible: hidden.has(trace.legendgroup) ? "legendonly" : true })), layout];
}
