// Picking a cell of a grid or a picture, by pointer or by arrow keys.

export const ARROWS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

/**
 * `size()` and `at()` give [rows, columns] and the present cell.
 * `move(cell, how, isTouch)` hears "hover", "click" or "key".
 */
export function makePointable(element, label, { size, at, move }) {
  const inside = (cell) => cell.map((place, axis) => Math.max(0, Math.min(size()[axis] - 1, Math.floor(place))));

  function under(event) {
    const { top, left, height, width } = element.getBoundingClientRect();
    return inside([((event.clientY - top) / height) * size()[0], ((event.clientX - left) / width) * size()[1]]);
  }

  element.classList.add("pointable");
  element.tabIndex = 0;
  element.setAttribute("role", "application");
  element.setAttribute("aria-label", `${label}. Arrow keys move by one, and with Shift by ten.`);
  element.addEventListener("pointermove", (event) => event.pointerType !== "touch" && move(under(event), "hover"));
  let isTouch = false;
  element.addEventListener("pointerdown", (event) => (isTouch = event.pointerType === "touch"));
  element.addEventListener("click", (event) => move(under(event), "click", isTouch));
  element.addEventListener("keydown", (event) => {
    if (!ARROWS[event.key] || event.altKey || event.metaKey) return;
    event.preventDefault();
    move(inside(at().map((place, axis) => place + ARROWS[event.key][axis] * (event.shiftKey ? 10 : 1))), "key");
  });
}
