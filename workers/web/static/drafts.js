// Keeps what is typed into a form with `data-draft` until it is saved or cancelled.
// Drafts are held in the page and never in the browser's storage, where no delete could reach them.

const drafts = new Map();
const fields = (form) => [...form.elements].filter((field) => field.name);
const valueOf = (field) => (field.type === "checkbox" ? field.checked : field.value);

function initialValueOf(field) {
  if (field.type === "checkbox") return field.defaultChecked;
  if (!field.options) return field.defaultValue;
  return ([...field.options].find((option) => option.defaultSelected) ?? field.options[0]).value;
}

// The hidden fields go with it, so that a draft stays an edit of the version that it began from.
export function keepDraft(form) {
  if (!form?.dataset.draft) return;
  const values = new Map(fields(form).map((field) => [field.name, valueOf(field)]));
  const isTouched = fields(form).some((field) => valueOf(field) !== initialValueOf(field));
  if (isTouched) drafts.set(form.dataset.draft, { values, isPrecious: !form.matches("[data-reads]") });
  else dropDraft(form);
}

export function dropDraft(form) {
  drafts.delete(form?.dataset.draft);
}

export function restoreDrafts() {
  for (const form of document.querySelectorAll("[data-draft]")) {
    const values = drafts.get(form.dataset.draft)?.values;
    if (!values) continue;
    // A merge is checked against the sides that the page shows now.
    for (const field of fields(form).filter(({ name }) => values.has(name) && name !== "seen")) {
      field[field.type === "checkbox" ? "checked" : "value"] = values.get(field.name);
    }
    form.closest("details")?.setAttribute("open", "");
    form.dispatchEvent(new Event("restored"));
  }
}

document.addEventListener("input", ({ target }) => keepDraft(target.form));
document.addEventListener("reset", ({ target }) => {
  dropDraft(target);
  target.closest("details")?.removeAttribute("open");
  target.closest("[data-item]")?.focus();
});
document.addEventListener("click", ({ target }) => dropDraft(target.closest("[data-discard]")?.closest("form")), true);
addEventListener("beforeunload", (event) => {
  if ([...drafts.values()].some((draft) => draft.isPrecious)) event.preventDefault();
});
