// Importing inspections: the chosen files are uploaded once, and previewed again after each change to the form.

import { refresh } from "./page.js";
import { ask, reporting } from "./session.js";

const form = document.getElementById("import");
const part = (id) => document.getElementById(id);
const number = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
let uploads = [];
let columns = {};
let match = null; // Until it is chosen, the hub proposes.
let previewed = {};

function element(tag, children = [], properties = {}) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...[children].flat());
  return made;
}

function request(preview) {
  const { scale, year, replace } = form.elements;
  const json = { uploads, columns: { ...columns, ...(year.value && { year: year.value }) }, scale: scale.value, replace: replace.checked, preview };
  const chosen = preview ? { match } : { match: previewed.matched, confirms: previewed.confirms };
  return ask("/api/inspections/imports", { method: "POST", json: { ...json, ...chosen } });
}

// The hub's messages name Python's arguments.
const forThisPage = (message) =>
  message
    .replaceAll(/`columns` (\w+)=HEADING/g, "“$1” under Columns")
    .replaceAll(" `columns` year=YYYY", ", and fill in Year")
    .replaceAll(/`columns` (\w+)=-/g, "“leave out” for “$1” under Columns")
    .replaceAll(/`columns` (\w+)=/g, "under Columns that “$1” is ")
    .replaceAll("in place of its heading", "under Year")
    .replaceAll("`scale`", "Scale, as");

function showColumns({ headings, fields, problem }) {
  const choices = Object.entries(fields).map(([field, taken]) => {
    const options = [new Option(columns[field] ? "as recognised" : taken.join(", ") || "not found", ""), new Option("leave out", "-")];
    const select = element("select", [...options, ...headings.map((heading) => new Option(heading))], { id: `column-${field}` });
    [select.dataset.field, select.value] = [field, columns[field] ?? ""];
    return element("label", [field, select]);
  });
  const focused = document.activeElement.id;
  part("mapping").querySelector("div").replaceChildren(...choices);
  part(focused)?.focus();
  part("mapping").hidden = !headings.length;
  part("mapping").open ||= Boolean(problem?.includes("`columns`"));
}

const folded = (title, text) => element("details", [element("summary", title), text]);

function rowsOf(title, rows) {
  return rows.length > 12 ? folded(title, `Rows ${rows.join(", ")}`) : element("div", `${title}: row ${rows.join(", ")}`);
}

function showEffects({ effects, removes, matchable, matched }) {
  part("matching").hidden = !matchable;
  part("matching").querySelector("span").textContent = `Match ${counted(matchable, "structure")} that ${matchable === 1 ? "has" : "have"} no state to the hub's with the same id`;
  form.elements.match.checked = matched;
  const removals = removes.map((record) => element("p", `◆ This removes the import of ${record}.`, { className: "banner" }));
  const named = effects.map(({ what, names }) => folded(`${what}: ${number(names.length)}`, names.join(", ")));
  part("effects").replaceChildren(...removals, ...named);
}

function showPreview({ account, read, sample, new_structures: added }) {
  part("totals").textContent = `${account.at(-1)}. ${number(added)} of these structures ${added === 1 ? "is" : "are"} new to the hub.`;
  const row = (tag, cells) => element("tr", cells.map((cell) => element(tag, String(cell ?? "–"))));
  const shown = ([field, cell]) => (field in read.ratings && read.scale.grades?.[cell - 1]) || cell;
  const body = sample.map((each) => row("td", Object.entries(each).map(shown)));
  part("sample").replaceChildren(element("thead", row("th", Object.keys(sample[0]))), element("tbody", body));
  const files = read.files.map((file) => {
    const dropped = Object.entries(file.dropped).map(([reason, count]) => rowsOf(`Dropped ${number(count)} ${reason}`, file.dropped_rows[reason] ?? []));
    const noted = (verb, byReason) => Object.entries(byReason).map(([reason, rows]) => rowsOf(`${verb} ${number(rows.length)} ${reason}`, rows));
    const unused = file.passed_over;
    return element("li", [
      element("b", `${file.file}: ${file.format}; ${counted(file.rows, "row")} gave ${counted(file.inspections, "inspection")}`),
      element("div", `Used ${Object.entries(file.columns).map((pair) => pair.join(" ← ")).join(", ")}`, { className: "dim" }),
      ...(unused.length > 12 ? [folded(`Columns passed over: ${unused.length}`, unused.join(", "))] : []),
      ...(unused.length && unused.length <= 12 ? [element("div", `Passed over ${unused.join(", ")}`)] : []),
      ...file.notes.map((note) => element("div", `◆ It is ${note}.`)),
      ...dropped,
      ...noted("Merged", file.merged_rows),
      ...noted("Doubted", file.doubted_rows),
    ]);
  });
  part("files").replaceChildren(...files);
}

async function preview(changed, say) {
  form.querySelector("button").disabled = part("preview").hidden = true;
  if (changed.name === "files") {
    const sent = [];
    match = null;
    part("matching").hidden = true;
    [uploads, columns, part("mapping").hidden] = [[], {}, true];
    for (const file of [...changed.files]) {
      say(`Sending ${file.name}…`);
      const query = new URLSearchParams({ name: file.name });
      sent.push((await ask(`/api/inspections/uploads?${query}`, { method: "POST", body: file })).upload);
    }
    uploads = sent;
  }
  if (!uploads.length) return;
  say("Reading…");
  const found = await request(true);
  showColumns(found);
  if (found.problem) return `▲ ${forThisPage(found.problem)}`;
  previewed = found;
  showPreview(found);
  showEffects(found);
  form.querySelector("button").disabled = part("preview").hidden = false;
}

async function commit(say) {
  form.querySelector("button").disabled = true;
  say("Importing…");
  const { account } = await request(false);
  form.reset();
  uploads = [];
  part("preview").hidden = part("mapping").hidden = part("matching").hidden = true;
  await refresh();
  return `Imported. ${account.at(-1)}`;
}

// One preview at a time, so that the last change has the last word.
let queue = Promise.resolve();
form?.addEventListener("change", ({ target }) => {
  // At once, since a preview that is under way draws the choices again.
  if (target.name === "match") match = target.checked;
  if (target.dataset.field && target.value) columns[target.dataset.field] = target.value;
  else delete columns[target.dataset.field];
  queue = queue.then(() => reporting(form, (say) => preview(target, say)));
});
document.addEventListener("submit", (event) => {
  if (event.target !== form) return;
  event.preventDefault();
  queue = queue.then(() => form.querySelector("button").disabled || reporting(form, commit));
});
