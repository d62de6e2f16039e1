// The keyboard. A key acts on the item that has the focus, and only while that is in view.

export const currentItem = () => document.activeElement.closest("[data-item]");
export const isTyping = (element) => element.matches("textarea, select, input:not([type=checkbox])");
export const isBusy = () => document.documentElement.matches(".busy");
let undoIsWanted = false;

export function goTo(item) {
  item?.focus({ preventScroll: true });
  item?.scrollIntoView({ block: "nearest" });
}

function isInView(item) {
  const { top, bottom, height } = item.getBoundingClientRect();
  return Math.min(bottom, innerHeight) - Math.max(top, 0) >= 0.8 * Math.min(height, innerHeight * 0.8);
}

function move(step) {
  const all = [...document.querySelectorAll("[data-item]")].filter((item) => item.checkVisibility());
  goTo(all[Math.min(Math.max(all.indexOf(currentItem()) + step, 0), all.length - 1)]);
}

function press(key) {
  const matches = (element) => element.getAttribute("aria-keyshortcuts") === key;
  const inReach = (element) => [null, currentItem()].includes(element.closest("[data-item]"));
  const target = [...document.querySelectorAll("[aria-keyshortcuts]")].filter(matches).find(inReach);
  const item = target?.closest("[data-item]");
  if (item && !isInView(item)) goTo(item);
  else if (target && isTyping(target)) target.focus();
  else target?.click();
  return Boolean(target);
}

// `u`, pressed while a change was on its way, means that change and not the one on the old notice.
export function afterChange(hasSucceeded) {
  if (undoIsWanted && hasSucceeded) press("u");
  undoIsWanted = false;
}

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.isComposing || document.querySelector("dialog[open]")) return;
  if (key === "Escape") {
    target.closest("details")?.removeAttribute("open");
    if (currentItem()) currentItem().focus();
    else target.blur();
  } else if (key === "Enter" && (event.ctrlKey || event.metaKey) && isTyping(target)) target.form?.requestSubmit();
  else if (key === "ArrowDown" && target.matches("[type=search]")) move(1);
  else if (isTyping(target) || event.ctrlKey || event.metaKey || event.altKey) return;
  // A key that is held down must not settle one case after another, nor press a button again.
  else if (event.repeat && key === "Enter") return event.preventDefault();
  else if (isBusy()) {
    undoIsWanted ||= key === "u" && !event.repeat;
    return;
  } else if (key === "j" || key === "k") move(key === "j" ? 1 : -1);
  else if (key === "Enter" && target.matches("[data-item]")) target.querySelector("a.title")?.click();
  // On an open editor's buttons, a key was more likely meant as text.
  else if (event.repeat || target.closest(".inline[open]") || !press(key)) return;
  event.preventDefault();
});
