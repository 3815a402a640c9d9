// The photo in colour, before and after `convlens filter`, and the file that the command would write.

import { Query } from "../api.js";
import { Comparison } from "../compare.js";
import { button, card, faint, h, option } from "../dom.js";
import { filtering, filterPanel } from "../panels/filter.js";
import { kernelPanel } from "../panels/kernel.js";
import { picturePanel } from "../panels/picture.js";
import { adjust, declare, picked, settings } from "../settings.js";
import { createRecipe, downloadButton } from "./recipe.js";

declare({ format: "" });

function create() {
  const comparison = new Comparison(update);
  const [label, notes] = [faint(), h("p", { class: "status faint" })];
  const zooms = [
    button("Fit", () => adjust({ zoom: "" }), { id: "fit" }),
    button("1:1", () => adjust({ zoom: "1" }), { id: "zoom", title: "Pixel for pixel; drag the photo to move it" }),
  ];
  const format = h("select", { id: "format", "aria-label": "Format" });
  format.addEventListener("change", () => adjust({ format: format.value }));
  const request = () => ({ ...filtering(), ...picked(["format", "strip"]) });
  const download = downloadButton("picture", "Download", request, { class: "primary" });
  const tools = h(
    "div",
    { class: "row end" },
    h("div", { class: "switch", role: "group", "aria-label": "Zoom" }, ...zooms),
    format,
    download,
  );
  const results = h("div", {}, comparison.element, notes);
  const element = card("filtered", "The filtered photo", [label, tools], results);
  element.classList.add("lead");

  const before = new Query("before", null, (answer) => comparison.show("before", answer));
  const after = new Query("after", results, draw, { urgent: true });
  const recipe = createRecipe("filter-recipe", request, {
    downloads: { kernel: "Kernel, .npy" },
    controls: [download],
    onAnswer(answer) {
      format.replaceChildren(...answer.formats.map((each) => option(each, `.${each}`)));
      format.value = answer.format;
      download.title = answer.name;
    },
  });

  function draw(answer) {
    comparison.show("after", answer);
    label.textContent = label.title = `under ${answer.label}`;
    notes.textContent = answer.notes.join(" ");
    element.dispatchEvent(new Event("drawn", { bubbles: true }));
  }

  function update() {
    zooms.forEach((each, place) => each.setAttribute("aria-pressed", Boolean(settings.zoom) === Boolean(place)));
    comparison.arrange();
    before.ask({ ...picked(["picture"]), ...comparison.request });
    after.ask({ ...filtering(), ...comparison.request });
    recipe.update();
  }

  return { element: [element, recipe.element], update };
}

export const pictureView = {
  id: "picture",
  title: "Picture",
  panels: [picturePanel, kernelPanel, filterPanel],
  create,
};
