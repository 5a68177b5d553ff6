// Acts on the ticked alerts, as they were when they were ticked.

import { keepCurrent } from "./page.js";
import { acting, ask, refuse, tell } from "./session.js";

const form = document.getElementById("handling");
const versions = new Map();
const boxes = () => [...document.querySelectorAll("[name=alerts]")];

function tick(box, checked) {
  box.checked = checked;
  if (checked) versions.set(box.value, Number(box.dataset.version));
  else versions.delete(box.value);
}

function untick(ids) {
  for (const id of ids) tick(document.getElementById(`alert-${id}`) ?? { value: id }, false);
  const all = document.getElementById("all-alerts");
  if (all && ids.length) all.checked = false;
}

// Those that have changed or left the list are unticked, so that nobody acts on what they have not seen.
async function dropChanged() {
  const isChanged = ([id, version]) => Number(document.getElementById(`alert-${id}`)?.dataset.version) !== version;
  const changed = [...versions].filter(isChanged);
  if (!changed.length) return;
  untick(changed.map(([id]) => id));
  if (form.ariaBusy) return;
  const { message } = await ask("/api/alerts/changes", { method: "POST", json: { versions: Object.fromEntries(changed) } });
  if (message) refuse(`While you had it ticked: ${message}`);
}

async function handle(action) {
  const { person, reason, until } = form.elements;
  const ids = [...versions.keys()];
  if (!ids.length) throw new Error("Tick the alerts that you mean.");
  if (action === "shelve" && !until.value) throw new Error("Choose the last day of the shelving.");
  const json = { alerts: ids.map(Number), versions: Object.fromEntries(versions), person: person?.value, reason: reason.value, until: until.value };
  const { message } = await ask(`/api/alerts/${action}`, { method: "POST", json }).finally(keepCurrent);
  untick(ids);
  reason.value = until.value = "";
  return message;
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  acting(form, () => handle(event.submitter.value));
});
form.addEventListener("keydown", (event) => {
  const { until } = form.elements;
  if (event.key !== "Enter" || !event.target.matches("input") || !(until.value || event.target === until)) return;
  event.preventDefault();
  form.requestSubmit(form.querySelector("[value=shelve]"));
});
document.addEventListener("input", ({ target }) => {
  const chosen = target.id === "all-alerts" ? boxes() : target.name === "alerts" ? [target] : [];
  for (const box of chosen) tick(box, target.checked);
  if (chosen.length) tell("");
});
document.addEventListener("refreshed", dropChanged);
for (const box of boxes()) tick(box, box.checked);
