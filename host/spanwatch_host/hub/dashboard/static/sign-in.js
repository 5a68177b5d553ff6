import { ask, keepKey, reporting } from "./session.js";

const form = document.getElementById("sign-in");

const signIn = (secret) =>
  reporting(form, async () => {
    keepKey((await ask("/session", { method: "POST", json: { secret } })).key);
    const next = new URL(new URLSearchParams(location.search).get("next") ?? "/", location.origin);
    location.replace(next.origin === location.origin ? next.href : "/");
  });

function useLink() {
  const code = location.hash.slice(1);
  history.replaceState(null, "", location.pathname + location.search);
  if (code) signIn(code);
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  signIn(form.elements.secret.value);
});
addEventListener("hashchange", useLink);
useLink();
