import { h } from "../dom.js";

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
