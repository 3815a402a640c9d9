// The options of `convlens filter` that keep a photo's size. Its border has another default than that of Maps.

import { h, option, reflect, textBox } from "../dom.js";
import { errorSlot } from "../errors.js";
import { change, declare, picked, settings } from "../settings.js";
import { field } from "./field.js";
import { KERNEL } from "./kernel.js";

declare({ "filter-border": "reflect", "filter-fill": "0", linear: "", strip: "" });

const SWITCHES = {
  flip: ["Flip", "by 180°: true convolution"],
  linear: ["Linear", "mix light, as a lens does"],
  strip: ["Strip", "leave out date and place"],
};

/** The settings of a filtered picture, under the server's names. */
export const filtering = () => ({
  ...picked(["picture", ...KERNEL, "map", "flip", "linear"]),
  padding: "same",
  border: settings["filter-border"],
  fill: settings["filter-fill"],
});

function create({ borders }) {
  const border = h("select", {}, ...borders.map((name) => option(name)));
  border.addEventListener("change", () => change({ "filter-border": border.value }));
  const fill = textBox({
    id: "fill",
    class: "number",
    "aria-label": "Fill value",
    title: "The border's value, in the photo's own numbers",
    oninput: () => change({ "filter-fill": fill.value }),
  });
  const switches = Object.entries(SWITCHES).map(([name, [label, hint]]) => {
    const box = h("input", { type: "checkbox", onchange: () => change({ [name]: box.checked ? "1" : "" }) });
    const controls = [box, h("label", { for: name, class: "faint" }, hint)];
    return { name, box, element: field(name, label, controls) };
  });
  return {
    element: h(
      "div",
      { class: "stack" },
      field("border", "Border", [border, fill], errorSlot("border", border), errorSlot("fill", fill)),
      ...switches.map(({ element }) => element),
    ),
    update() {
      reflect(border, settings["filter-border"]);
      reflect(fill, settings["filter-fill"]);
      fill.hidden = settings["filter-border"] !== "constant";
      switches.forEach(({ name, box }) => (box.checked = settings[name] === "1"));
    },
  };
}

export const filterPanel = { id: "filter", title: "Filter", create };
