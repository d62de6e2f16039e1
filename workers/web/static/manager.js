// What the server cannot do: the keyboard, the preferences, and noticing that the worker has gone.
"use strict";

const PULSE_MILLISECONDS = 5000;
const YEAR_SECONDS = 365 * 86400;
const narrow = matchMedia("(max-width: 820px)");
const items = () => [...document.querySelectorAll("[data-item]")];
const current = () => document.activeElement.closest("[data-item]");
let place = 0;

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

function move(step) {
  const all = items();
  const next = all[Math.min(Math.max(all.indexOf(current()) + step, 0), all.length - 1)];
  next?.focus();
  next?.scrollIntoView({ block: "nearest" });
}

function press(key) {
  const matches = (element) => element.getAttribute("aria-keyshortcuts") === key;
  const inReach = (element) => [null, current()].includes(element.closest("[data-item]"));
  const target = [...document.querySelectorAll("[aria-keyshortcuts]")].filter(matches).find(inReach);
  if (target?.matches("input")) target.focus();
  else target?.click();
  target?.closest("details[open]")?.querySelector("textarea")?.focus();
  return Boolean(target);
}

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  const typing = target.matches("textarea, select, input:not([type=checkbox])");
  if (event.isComposing) return;
  if (key === "Escape") {
    target.closest("details")?.removeAttribute("open");
    if (current()) current().focus();
    else target.blur();
  } else if (key === "Enter" && (event.ctrlKey || event.metaKey)) target.form?.requestSubmit();
  else if (key === "ArrowDown" && target.matches("[type=search]")) move(1);
  else if (typing || event.ctrlKey || event.metaKey || event.altKey) return;
  else if (key === "j" || key === "k") move(key === "j" ? 1 : -1);
  else if (key === "Enter" && target.matches("[data-item]")) target.querySelector("a.title")?.click();
  // A key that is held down must not settle one case after another.
  else if (event.repeat || !press(key)) return;
  event.preventDefault();
});

document.addEventListener("click", ({ target }) => {
  const root = document.documentElement;
  const language = target.closest("[data-language]")?.dataset.language;
  if (language) {
    remember("language", language);
    location.reload();
  }
  if (target.closest("[data-theme-switch]")) {
    const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    root.dataset.theme = dark ? "light" : "dark";
    remember("theme", root.dataset.theme);
  }
  target.closest("[data-dismiss]")?.closest(".toast").remove();
  for (const popup of document.querySelectorAll(".popup[open]")) popup.open = popup.contains(target);
});

document.addEventListener("htmx:beforeRequest", (event) => {
  const { elt, requestConfig } = event.detail;
  // A refresh would take the focus from a button in it.
  if (elt.matches("[data-polled]") && (document.hidden || elt.querySelector(":focus-visible"))) event.preventDefault();
  const item = elt.closest("[data-resume]");
  if (item) place = items().indexOf(item);
  else if (requestConfig.verb === "get") place = 0;
});
document.addEventListener("htmx:sendError", () => showGone(true));
document.addEventListener("htmx:responseError", () => showGone(true));
document.addEventListener("visibilitychange", pulse);
setInterval(pulse, PULSE_MILLISECONDS);

function arrange() {
  const cases = document.querySelectorAll("[data-resume]");
  cases[Math.min(place, cases.length - 1)]?.focus({ preventScroll: true });
  for (const part of document.querySelectorAll("[data-fold-when-narrow]")) part.open = !narrow.matches;
}
document.addEventListener("htmx:afterSettle", ({ target }) => target === document.body && arrange());
narrow.addEventListener("change", arrange);
arrange();
