// Makes a double click one press. By its second click the page may have put another row, or a confirmation, under the pointer.

const DOUBLE_MS = 600;
const SAME_PLACE_PX = 12;
// A plot's steps are meant to be repeated, and change nothing on the hub.
const CONTROLS = "button:not([data-zoom]), a[href], summary, [type=checkbox]";
let last;

const isAtSamePlace = (click) => Math.hypot(click.clientX - last.clientX, click.clientY - last.clientY) < SAME_PLACE_PX;
// Not every touch screen counts its taps, so their time and place count too.
const isSecond = (click) => click.detail > 1 || (last && click.timeStamp - last.timeStamp < DOUBLE_MS && isAtSamePlace(click));

function admit(click) {
  const isByPointer = click.detail > 0;
  if (!isByPointer || !click.target.closest?.(CONTROLS)) return;
  if (!isSecond(click)) return void (last = click);
  click.preventDefault();
  click.stopImmediatePropagation();
}

addEventListener("click", admit, { capture: true });
// Nor does it move the focus, to where Enter would press what it has missed.
addEventListener("mousedown", (press) => press.detail > 1 && last && isAtSamePlace(press) && press.preventDefault(), { capture: true });
addEventListener("input", () => (last = null));

// Cancel has the focus, so a second Enter confirms nothing.
export function isConfirmed(question, answer) {
  const dialog = document.getElementById("confirmation");
  dialog.querySelector("p").textContent = question;
  dialog.querySelector("[value=yes]").textContent = answer;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true }));
}
