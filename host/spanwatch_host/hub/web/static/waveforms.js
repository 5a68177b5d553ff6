// The waveforms on a node's page and on an alert's.

import { COLOURS, asText, draw, mostHeight } from "./plots.js";
import { ask } from "./session.js";

const part = (id) => document.getElementById(id);
const waveform = part("waveform");
let opened;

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
  if (target.dataset?.capture) showWaveform(target).then(() => waveform.parentElement.scrollIntoView({ block: "nearest" }));
});

// A waveform that is still arriving grows on the page.
document.addEventListener("refreshed", () => {
  const button = opened && part(opened.id);
  if (button && button.dataset.seconds !== opened.seconds) showWaveform(button);
});
