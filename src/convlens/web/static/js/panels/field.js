// Labelled lines of controls, and those that several panels have.

import { h, option, reflect, textBox } from "../dom.js";
import { errorSlot } from "../errors.js";
import { change, settings } from "../settings.js";

/** A labelled line of controls. The first that is given has the `id`. */
export function field(id, label, controls, ...below) {
  controls[0].id = id;
  return h(
    "div",
    { class: "field" },
    h("label", { for: id }, label),
    h("div", { class: "row" }, ...controls),
    ...below,
  );
}

/** A checkbox for a setting that is "1" or empty. */
export function switchField(name, label, hint) {
  const box = h("input", { type: "checkbox", onchange: () => change({ [name]: box.checked ? "1" : "" }) });
  return {
    element: field(name, label, [box, h("label", { for: name, class: "faint" }, hint)]),
    update: () => (box.checked = settings[name] === "1"),
  };
}

export const flipField = () => switchField("flip", "Flip", "by 180°: true convolution");

/** The settings `border` and `fill`, each after `prefix`. `title` explains the fill. */
export function borderField(borders, prefix, title) {
  const list = h("select", {}, ...borders.map((name) => option(name)));
  const fill = textBox({ id: "fill", class: "number", "aria-label": "Fill value", title });
  list.addEventListener("change", () => change({ [`${prefix}border`]: list.value }));
  fill.addEventListener("input", () => change({ [`${prefix}fill`]: fill.value }));
  return {
    element: field("border", "Border", [list, fill], errorSlot("border", list), errorSlot("fill", fill)),
    update() {
      reflect(list, settings[`${prefix}border`]);
      reflect(fill, settings[`${prefix}fill`]);
      fill.hidden = settings[`${prefix}border`] !== "constant";
    },
  };
}
