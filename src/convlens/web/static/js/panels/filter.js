// The options of `convlens filter` that keep a photo's size. Its border has another default than that of Maps.

import { h } from "../dom.js";
import { declare, picked, settings } from "../settings.js";
import { borderField, flipField, switchField } from "./field.js";
import { KERNEL } from "./kernel.js";

declare({ "filter-border": "reflect", "filter-fill": "0", linear: "", strip: "" });

/** The settings of a filtered picture, under the server's names. */
export const filtering = () => ({
  ...picked(["picture", ...KERNEL, "map", "flip", "linear"]),
  padding: "same",
  border: settings["filter-border"],
  fill: settings["filter-fill"],
});

function create({ borders }) {
  const fields = [
    borderField(borders, "filter-", "The border's value, in the photo's own numbers"),
    flipField(),
    switchField("linear", "Linear", "mix light, as a lens does"),
    switchField("strip", "Strip", "leave out date and place"),
  ];
  return {
    element: h("div", { class: "stack" }, ...fields.map(({ element }) => element)),
    update: () => fields.forEach((each) => each.update()),
  };
}

export const filterPanel = { id: "filter", title: "Filter", create };
