// Undo and Redo, by buttons and by keys. They move through the browser's history, as Back and Forward do.

import { button } from "./dom.js";
import { canGo, go, onChange } from "./settings.js";

export function undoButtons() {
  const buttons = [
    button("↶ Undo", () => go(-1), { id: "undo-step", title: "Ctrl-Z, or the browser's Back" }),
    button("↷ Redo", () => go(1), { id: "redo-step", title: "Ctrl-Shift-Z, or the browser's Forward" }),
  ];
  onChange(() => buttons.forEach((each, place) => (each.disabled = !canGo(place ? 1 : -1))));
  addEventListener("keydown", (event) => {
    const steps = { z: event.shiftKey ? 1 : -1, y: event.ctrlKey && 1 }[event.key?.toLowerCase()];
    // A text area has the browser's own undo, letter by letter.
    if (!steps || !(event.ctrlKey || event.metaKey) || event.altKey || event.target.matches("textarea")) return;
    event.preventDefault();
    go(steps);
  });
  return buttons;
}
