// Picking a cell of a grid or a picture, by pointer or by arrow keys.

export const ARROWS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

/**
 * `size()` and `at()` give [rows, columns] and the present cell.
 * `move(cell, how, isTouch)` hears "hover", "click" or "key".
 */
export function makePointable(element, label, { size, at, move }) {
  const inside = (cell) => cell.map((place, axis) => Math.max(0, Math.min(size()[axis] - 1, Math.floor(place))));
  const isBottomUp = () => element.classList.contains("bottom-up");

  function under({ clientY, clientX }) {
    const { top, bottom, left, height, width } = element.getBoundingClientRect();
    const along = isBottomUp() ? bottom - clientY : clientY - top;
    return inside([(along / height) * size()[0], ((clientX - left) / width) * size()[1]]);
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
    const [down, across] = ARROWS[event.key].map((step) => step * (event.shiftKey ? 10 : 1));
    move(inside([at()[0] + (isBottomUp() ? -down : down), at()[1] + across]), "key");
  });
}
