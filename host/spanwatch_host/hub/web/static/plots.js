// Okabe and Ito's palette.
export const COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555"];

const AXIS = { gridcolor: "#e8ecf0", linecolor: "#8793a0", zeroline: false, automargin: true };
const TEMPLATE = {
  layout: {
    font: { family: "system-ui, sans-serif", size: 12, color: "#17212b" },
    margin: { l: 50, r: 14, t: 30, b: 40 },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    xaxis: AXIS,
    yaxis: AXIS,
  },
};
const CONFIG = { responsive: true, displayModeBar: false, showTips: false };

export const isSmall = () => matchMedia("(max-width: 46rem), (max-height: 30rem)").matches;
export const mostHeight = () => (isSmall() ? 0.7 * innerHeight : Infinity);

let library;

export async function draw(element, data, layout, config = {}) {
  library ??= new Promise((onload, reject) => {
    const onerror = () => ((library = null), reject(new Error("The plot cannot be drawn: the hub does not answer.")));
    document.head.append(Object.assign(document.createElement("script"), { src: "/static/plotly.js", onload, onerror }));
  });
  await library;
  element.style.height = `${layout.height + 2}px`;
  // A finger must be able to scroll past a plot.
  const dragmode = isSmall() || matchMedia("(pointer: coarse)").matches ? false : "zoom";
  await Plotly.react(element, data, { ...layout, template: TEMPLATE, dragmode }, { ...CONFIG, ...config });
}

// Plotly reads its labels as markup.
export const asText = (text) => text.replace(/[&<>%]/g, (letter) => `&#${letter.charCodeAt(0)};`);

// Undoes `pack` of reporting/figures.py.
export const unpack = ({ data, layout, x_values }) => ({
  data: data.map((trace) => ({ ...trace, x: trace.x.map((place) => x_values[place]) })),
  layout: structuredClone(layout),
});

const drawn = new WeakMap();

// New measurements keep the zoom and the hidden lines. A new question, which is in the address, starts afresh.
export function drawFigures(region) {
  for (const element of region.querySelectorAll("[data-figure]")) {
    if (drawn.get(element) === element.dataset.figure) continue;
    drawn.set(element, element.dataset.figure);
    const figure = JSON.parse(element.dataset.figure);
    const { data, layout } = figure.x_values ? unpack(figure) : figure;
    draw(element, data, { ...layout, uirevision: location.href });
  }
}
