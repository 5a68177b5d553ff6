// Makes one element like another by changing only what differs, so that selected text, focus and typing all stay.

export function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) return void (old.nodeValue = fresh.nodeValue);
  if (old.dataset.figure) return void (fresh.dataset.figure ? (old.dataset.figure = fresh.dataset.figure) : replace(old, fresh));
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open" || name === "aria-busy") continue;
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
    else if (old.getAttribute(name) !== fresh.getAttribute(name)) old.setAttribute(name, fresh.getAttribute(name));
  }
  const wanted = [...fresh.childNodes];
  const keys = new Set(wanted.map(keyOf));
  const spare = new Map();
  for (const child of [...old.childNodes]) {
    if (!keys.has(keyOf(child))) replace(child);
    else if (!spare.get(keyOf(child))?.push(child)) spare.set(keyOf(child), [child]);
  }
  let next = old.firstChild;
  for (const child of wanted) {
    const kept = spare.get(keyOf(child))?.shift();
    // White space gives way, since moving an element would lose what is selected in it.
    while (kept && next && next !== kept && isBlank(next)) next = next.nextSibling;
    if (kept === next) next = next.nextSibling;
    else old.insertBefore(kept ?? child, next);
    if (kept) morph(kept, child);
  }
  for (const child of [...spare.values()].flat()) replace(child);
}

const isBlank = (node) => node.nodeValue?.trim() === "";
// A form or a button that would do something else is another one, and so inherits neither focus nor typing.
const keyOf = (node) => [node.nodeName, node.getAttribute?.("id") ?? node.dataset?.key, node.dataset?.post, node.dataset?.with, isBlank(node)].join(" ");

function replace(old, ...fresh) {
  if (old.querySelectorAll) for (const plot of [old, ...old.querySelectorAll(".js-plotly-plot")]) if (plot.layout) Plotly.purge(plot);
  old.replaceWith(...fresh);
}
