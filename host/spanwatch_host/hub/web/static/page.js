// Keeps a page current by fetching it again and bringing its [data-live] regions up to date, and sends its forms.

import { editsOf, keepEdits, noteSaved, noteSeen } from "./edits.js";
import { morph } from "./morph.js";
import { drawFigures } from "./plots.js";
import { isConfirmed } from "./presses.js";
import { acting, ask, refuse, reporting, tell } from "./session.js";

const REFRESH_MS = 4000;
const PATIENCE_MS = 200;
const shown = new Map([...document.querySelectorAll("[data-live]")].map((region) => [region.id, region.outerHTML]));
const isErrorPage = Boolean(document.getElementById("error"));
const banner = document.getElementById("offline");
let newest = 0;
let filtering = 0;

export async function refresh(address = null) {
  const number = ++newest;
  // A new question about a large inventory can take minutes to answer.
  const signal = AbortSignal.timeout(address ? 600_000 : 20_000);
  const response = await fetch(address ?? location.href, { headers: { Accept: "text/html" }, signal }).catch(() => {
    throw new Error("The hub does not answer.");
  });
  if (response.redirected) return location.assign(response.url);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  const problem = fresh.getElementById("error")?.textContent;
  if (isErrorPage && response.ok) return location.reload();
  if (!response.ok && !(isErrorPage && problem)) throw new Error(problem ?? `The hub does not answer (status ${response.status}).`);
  if (number !== newest) return;
  if (address) history.replaceState(null, "", address);
  document.title = fresh.title;
  for (const region of fresh.querySelectorAll("[data-live]")) update(region);
  document.dispatchEvent(new Event("refreshed"));
}

function update(fresh) {
  const old = document.getElementById(fresh.id);
  if (!old || shown.get(fresh.id) === fresh.outerHTML) return;
  shown.set(fresh.id, fresh.outerHTML);
  morph(old, fresh);
  keepEdits(old);
  recall(old);
  drawFigures(old);
}

export async function keepCurrent() {
  if (filtering || document.hidden) return;
  try {
    await refresh();
    banner.hidden = true;
  } catch (error) {
    const time = document.getElementById("as-of").textContent;
    banner.textContent = `▲ ${error.message} What you see is from ${time}, and may no longer be true.`;
    banner.hidden = false;
  }
  document.body.classList.toggle("stale", !banner.hidden);
}

async function filter(form) {
  const address = new URL(location.pathname, location.origin);
  address.search = new URLSearchParams([...new FormData(form)].filter(([name, value]) => value || name === "jurisdiction"));
  filtering++;
  const job = (say) => {
    // A form whose answer is slow says so in `data-working`. A quick answer shows no flicker.
    const waiting = form.dataset.working && setTimeout(say, PATIENCE_MS, form.dataset.working);
    return refresh(address.href).finally(() => clearTimeout(waiting));
  };
  await (form.querySelector(".problem") ? reporting(form, job) : job().catch((error) => refuse(error.message)));
  filtering--;
}

function isEdited(form) {
  const served = form.cloneNode(true);
  served.reset();
  const query = (each) => String(new URLSearchParams(new FormData(each)));
  return query(form) !== query(served);
}

// A form's fields, and the JSON in the `data-with` of its button, are the request. A [data-edits] form sends only what was edited.
async function post(form, button) {
  if (button.dataset.confirm && !(await isConfirmed(button.dataset.confirm, `${button.textContent} for good`))) return;
  const json = JSON.parse(button.dataset.with ?? "{}");
  const edits = form.matches("[data-edits]") ? editsOf(form) : null;
  for (const field of edits?.fields ?? form.elements) if (field.name) json[field.name] ??= field.type === "number" ? field.valueAsNumber : field.value;
  if (edits) json.was = edits.was;
  const { message } = await ask(button.dataset.post ?? form.dataset.post, { method: "POST", json })
    .finally(keepCurrent)
    .catch((error) => {
      if (error.status === 409) noteSeen(form);
      throw error;
    });
  if (edits) noteSaved(form, json);
  for (const field of form.querySelectorAll("[data-once]")) field.value = "";
  return message;
}

// What a person typed into such a field last time.
function recall(region) {
  for (const field of region.querySelectorAll("[data-remember]")) {
    if (field !== document.activeElement) field.value = localStorage.getItem(field.dataset.remember) || field.value;
  }
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.dataset.post) acting(form, () => post(form, event.submitter));
  else if (form.matches("[data-filter]")) filter(form);
  else return;
  event.preventDefault();
});

let typing;
document.addEventListener("input", ({ target }) => {
  if (target.dataset.remember) localStorage.setItem(target.dataset.remember, target.value);
  if (target.form?.matches("[data-filter]") && target.type !== "number") {
    clearTimeout(typing);
    typing = setTimeout(() => filter(target.form), 150);
  }
});

document.getElementById("sign-out").addEventListener("click", async () => {
  await ask("/session", { method: "DELETE" });
  localStorage.removeItem("session-key");
  location.assign("/sign-in");
});
document.querySelector("#notice button").addEventListener("click", () => tell(""));
document.addEventListener("visibilitychange", keepCurrent);
addEventListener("unhandledrejection", ({ reason }) => refuse(reason?.message ?? "Something went wrong. Reload the page."));

// A page shows before its scripts have loaded, and what was typed by then reached no listener.
for (const form of document.querySelectorAll("[data-filter]")) if (isEdited(form)) filter(form);
recall(document);
drawFigures(document);
const loop = () => setTimeout(() => keepCurrent().then(loop), REFRESH_MS);
loop();
