import { ask, keepKey, reporting } from "./session.js";

const signIn = (json) =>
  reporting(document, async () => {
    keepKey((await ask("/session", { method: "POST", json })).key);
    const next = new URL(new URLSearchParams(location.search).get("next") ?? "/", location.origin);
    location.replace(next.origin === location.origin ? next.href : "/");
  });

function useLink() {
  const secret = location.hash.slice(1);
  history.replaceState(null, "", location.pathname + location.search);
  if (secret) signIn({ secret });
}

document.addEventListener("submit", (event) => {
  event.preventDefault();
  signIn(Object.fromEntries(new FormData(event.target)));
});
addEventListener("hashchange", useLink);
useLink();
