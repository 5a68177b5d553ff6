// Requests to the hub, and how their outcome is shown. The session's key is what lets these pages write; see access.py.

import "./presses.js";

export const keepKey = (key) => localStorage.setItem("session-key", key);

export async function ask(path, { method = "GET", json, body } = {}) {
  const headers = { "X-Session-Key": localStorage.getItem("session-key") ?? "" };
  const response = await fetch(path, { method, headers, body: json ? JSON.stringify(json) : body }).catch(() => {
    throw new Error(`The hub does not answer${method === "GET" ? "" : ", so this may not have been done"}. Check your connection, and try again.`);
  });
  const answer = await response.json().catch(() => null);
  if (response.ok && answer) return answer;
  if (response.status === 401 && path !== "/session") throw new Error("You have been signed out. Reload the page to sign in again.");
  const problem = answer?.detail ?? `The hub could not do that (status ${response.status}). Try again, or see its log.`;
  throw Object.assign(new Error(problem), { status: response.status });
}

// For a form that has a line of its own for progress and problems.
export async function reporting(form, job) {
  const line = form.querySelector(".problem");
  const say = (text) => {
    line.textContent = text ?? "";
    line.classList.toggle("refused", line.textContent.startsWith("▲"));
  };
  say(await job(say).catch((error) => `▲ ${error.message}`));
  if (line.matches(".refused")) line.scrollIntoView({ block: "nearest" });
}

const SUCCESS_MS = 8000;
let fading;

// At the top of the screen, wherever the page has been scrolled to. A refusal stays until it is dismissed.
export function tell(text, { refused = false } = {}) {
  const notice = document.getElementById("notice");
  clearTimeout(fading);
  notice.hidden = !text;
  notice.classList.toggle("refused", refused);
  notice.querySelector("p").textContent = text ? `${refused ? "▲" : "✓"} ${text.replaceAll("`", "")}` : "";
  if (text && !refused) fading = setTimeout(tell, SUCCESS_MS);
}

export const refuse = (text) => tell(text, { refused: true });

// One at a time, so that a double tap acts once.
export async function acting(form, job) {
  if (form.ariaBusy) return;
  form.ariaBusy = true;
  tell("");
  await job().then(tell, (error) => refuse(error.message));
  form.ariaBusy = null;
}
