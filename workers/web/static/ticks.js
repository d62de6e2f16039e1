// Ticking rows of a list: one, a range with Shift, or all that are shown.

const listed = () => [...document.querySelectorAll(".tick.listed")];
let last = null;

export function countTicks() {
  const bar = document.getElementById("ticked");
  const all = document.querySelector("[data-tick-all]");
  const count = document.querySelectorAll(".tick:checked").length;
  if (bar) {
    bar.hidden = !count;
    bar.querySelector("output").value = count.toLocaleString();
  }
  if (all) {
    all.checked = listed().every((tick) => tick.checked);
    all.indeterminate = count > 0 && !all.checked;
  }
}

document.addEventListener("click", ({ target, shiftKey }) => {
  const ticks = listed();
  let range = [];
  if (target.matches("[data-tick-all]")) range = ticks;
  else if (!target.matches(".tick")) return;
  else if (shiftKey && ticks.includes(last) && ticks.includes(target)) {
    const [from, to] = [ticks.indexOf(last), ticks.indexOf(target)].sort((one, other) => one - other);
    range = ticks.slice(from, to + 1);
  }
  for (const tick of range) tick.checked = target.checked;
  last = target;
  countTicks();
});

// What is folded away must not be acted on.
document.addEventListener("toggle", ({ target }) => {
  if (!target.open) for (const tick of target.querySelectorAll(".tick")) tick.checked = false;
  countTicks();
}, true);
