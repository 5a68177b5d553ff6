// Remembers what each field of a [data-edits] form held when a person began to change it, so that the hub can refuse a stale write.

const edits = new WeakMap();
const named = (form) => [...form.elements].filter((field) => field.name);
const shownFirst = (field) => (field.options ? [...field.options].find((option) => option.defaultSelected)?.value : field.defaultValue);
// A password is never served, and a stamp stands for it.
const served = (field) => field.dataset.served ?? shownFirst(field);

function note(field) {
  if (field.value === shownFirst(field)) edits.delete(field);
  else edits.set(field, { was: edits.get(field)?.was ?? served(field), typed: field.value });
}

// The fields to send, which include the hidden ones that name the object.
export function editsOf(form) {
  named(form).forEach(note);
  const edited = named(form).filter((field) => edits.has(field));
  const fields = named(form).filter((field) => field.type === "hidden" || edits.has(field));
  return { fields, was: Object.fromEntries(edited.map((field) => [field.name, edits.get(field).was])) };
}

// A newly served choice would otherwise take the place of the person's.
export function keepEdits(region) {
  for (const field of region.querySelectorAll("select")) if (edits.has(field)) field.value = edits.get(field).typed;
}

// The person has been told of the other change, and may now replace it.
export function noteSeen(form) {
  for (const field of named(form)) if (edits.has(field)) edits.get(field).was = served(field);
}

// The fields follow the hub again, but for what has been typed since.
export function noteSaved(form, sent) {
  const later = named(form).filter((field) => edits.has(field) && field.value !== sent[field.name]);
  for (const field of named(form)) if (!later.includes(field)) edits.delete(field);
  noteSeen(form);
  form.reset();
  for (const field of later) field.value = edits.get(field).typed;
}

document.addEventListener("input", ({ target }) => target.form?.matches("[data-edits]") && note(target));
for (const form of document.querySelectorAll("[data-edits]")) named(form).forEach(note);
