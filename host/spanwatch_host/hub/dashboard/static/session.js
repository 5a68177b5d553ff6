// The session's key is what lets this origin's pages write; see access.py.

export const keepKey = (key) => localStorage.setItem("session-key", key);

export async function ask(path, { method = "GET", json, body } = {}) {
  const headers = { "X-Session-Key": localStorage.getItem("session-key") ?? "" };
  const response = await fetch(path, { method, headers, body: json ? JSON.stringify(json) : body });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.detail);
  return answer;
}

export async function reporting(form, job) {
  const line = form.querySelector(".problem");
  try {
    line.textContent = (await job((text) => (line.textContent = text))) ?? "";
  } catch (error) {
    line.textContent = error.message;
  }
}
