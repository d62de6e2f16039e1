// What the server cannot do: one change at a time, keeping the reader's place, and noticing that the worker has gone.

import { dropDraft, keepDraft, restoreDrafts } from "./drafts.js";
import { afterChange, goTo, isBusy, isTyping } from "./keys.js";
import { countTicks } from "./ticks.js";

const PULSE_MILLISECONDS = 5000;
const YEAR_SECONDS = 365 * 86400;
const SIDE_LISTS = [".catalog", ".talks"];
const root = document.documentElement;
const narrow = matchMedia("(max-width: 820px)");
const cases = () => [...document.querySelectorAll("[data-case]")];
const scrolls = new Map();
let shownAddress = location.href;
let lastCase = null;
let lastList = null;

function remember(name, value) {
  document.cookie = `memory-${name}=${value}; path=/web; max-age=${YEAR_SECONDS}; samesite=strict`;
}

function showGone(gone) {
  document.getElementById("gone").hidden = !gone;
  document.body.classList.toggle("gone", gone);
}

// It also tells the worker that somebody is here, so that it doesn't leave for being idle.
async function pulse() {
  showGone(!(await fetch("pulse").then((reply) => reply.ok, () => false)));
}

// At once, and not when the browser gets round to it: the next keys are text.
function openEditor(details) {
  details.open = true;
  const field = details.querySelector("textarea:not([hidden]), input:not([type]), select");
  field?.focus();
  field?.setSelectionRange?.(field.value.length, field.value.length);
}

// By the second click of a double one, another button may have come to lie under the pointer.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("button, a, summary")) {
    event.preventDefault();
    event.stopPropagation();
  }
}, true);
document.addEventListener("mousedown", (event) => {
  if (event.detail > 1 && event.target.closest("button, a, summary")) event.preventDefault();
});

document.addEventListener("click", (event) => {
  const { target } = event;
  const language = target.closest("[data-language]")?.dataset.language;
  if (language) {
    remember("language", language);
    htmx.ajax("GET", location.href, { target: document.body, swap: "innerHTML show:none" });
  }
  if (target.closest("[data-theme-switch]")) {
    const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    root.dataset.theme = dark ? "light" : "dark";
    remember("theme", root.dataset.theme);
  }
  target.closest("[data-dismiss]")?.closest(".toast").remove();
  target.closest("[data-close]")?.closest("dialog").close();
  for (const popup of document.querySelectorAll(".popup[open]")) popup.open = popup.contains(target);
  const opener = target.closest("[data-open], :is(.inline, .popup):not([open]) > summary");
  if (opener) {
    event.preventDefault();
    openEditor(opener.dataset.open ? document.querySelector(opener.dataset.open) : opener.parentElement);
  }
});

document.addEventListener("htmx:beforeRequest", (event) => {
  const { elt, xhr, requestConfig } = event.detail;
  // A refresh would take the focus from a button in it.
  if (elt.matches("[data-polled]") && (document.hidden || isBusy() || elt.querySelector(":focus-visible"))) event.preventDefault();
  if (requestConfig.verb !== "post" || elt.matches("[data-reads]")) return;
  if (isBusy()) return event.preventDefault();
  const settled = elt.closest("[data-case]");
  if (settled) lastCase = { id: settled.dataset.case, place: cases().indexOf(settled) };
  root.classList.add("busy");
  xhr.addEventListener("load", () => xhr.status === 409 && keepDraft(elt));
  xhr.addEventListener("loadend", () => {
    root.classList.remove("busy");
    afterChange(xhr.status === 200);
  });
});
document.addEventListener("htmx:beforeSwap", ({ detail }) => {
  const { requestConfig, target, xhr } = detail;
  // A click is lost if its button is replaced between press and release.
  if (target.matches("[data-polled]:active")) detail.shouldSwap = false;
  const form = requestConfig?.elt;
  if (requestConfig?.verb === "post" && xhr.status === 200 && !form.matches("[data-reads]")) dropDraft(form);
  // An open dialog would cover the error.
  if (xhr.status >= 400) document.querySelector("dialog[open]")?.close();
  scrolls.set(shownAddress, scrollY);
  for (const list of SIDE_LISTS) scrolls.set(list, document.querySelector(list)?.scrollTop ?? 0);
});
for (const name of ["sendError", "responseError"]) document.addEventListener(`htmx:${name}`, () => showGone(true));
document.addEventListener("htmx:historyCacheMissLoadError", () => location.reload());
document.addEventListener("visibilitychange", pulse);
setInterval(pulse, PULSE_MILLISECONDS);

function foldWhenNarrow() {
  for (const part of document.querySelectorAll("[data-fold-when-narrow]")) part.open = !narrow.matches;
}

// After a case is settled, the next one takes its place. After an undo, it is back.
function resumeCases() {
  const all = cases();
  if (!all.length || isTyping(document.activeElement)) return;
  if (!document.querySelector(".toast")) return (all.find((item) => item.getBoundingClientRect().top >= 0) ?? all.at(-1)).focus({ preventScroll: true });
  goTo(all.find((item) => item.dataset.case === lastCase?.id) ?? all[Math.min(lastCase?.place ?? 0, all.length - 1)]);
}

function arrangePage() {
  root.lang = document.querySelector(".shell")?.lang ?? root.lang;
  foldWhenNarrow();
  for (const list of SIDE_LISTS) document.querySelector(list)?.scrollTo(0, scrolls.get(list) ?? 0);
  restoreDrafts();
  resumeCases();
}

function arrange(target) {
  // Browsers lose their place while the whole page is being replaced.
  if (target === document.body && location.href === shownAddress && scrolls.has(shownAddress)) scrollTo(0, scrolls.get(shownAddress));
  shownAddress = location.href;
  if (target === document.body) arrangePage();
  if (target.matches("dialog")) target.showModal();
  if (document.getElementById("results")) lastList = location.pathname.split("/").pop() + location.search;
  for (const field of document.querySelectorAll("[data-last-list]")) field.value = lastList ?? field.value;
  target.querySelector(".outdated")?.focus();
  countTicks();
}

document.addEventListener("htmx:afterSettle", ({ target }) => arrange(target));
addEventListener("popstate", () => scrolls.set(shownAddress, scrollY), true);
document.addEventListener("htmx:historyRestore", () => {
  scrollTo(0, scrolls.get(location.href) ?? 0);
  resumeCases();
});
// A page that the browser has kept whole would show its old notice.
addEventListener("pageshow", ({ persisted }) => persisted && document.querySelector(".toast")?.remove());
narrow.addEventListener("change", foldWhenNarrow);
arrange(document.body);
