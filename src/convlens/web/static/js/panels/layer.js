// The layer of an ONNX model, and how the photo is prepared for it.

import { Query } from "../api.js";
import { button, faint, h, isNarrow, option, reflect, textBox } from "../dom.js";
import { errorSlot } from "../errors.js";
import { aboutNetwork } from "../network.js";
import { change, declare, picked, settings } from "../settings.js";
import { field } from "./field.js";

const DEFAULTS = { mean: "", std: "", input: "" };
declare(DEFAULTS);
export const LAYER = ["model", "picture", "layer", ...Object.keys(DEFAULTS)];

function create() {
  const pick = (name) => change({ layer: name, unit: "0" });
  const list = h("select", { id: "layer", "aria-label": "Layer", onchange: () => pick(list.value) });
  const steppers = [-1, 1].map((step) =>
    button(step < 0 ? "← Earlier" : "Later →", () => pick(list.options[list.selectedIndex + step].value), {
      id: step < 0 ? "earlier-layer" : "later-layer",
    }),
  );
  const box = (name, placeholder) =>
    textBox({ placeholder, oninput: ({ target }) => change({ [name]: target.value }) });
  const boxes = { mean: box("mean", "0, or R,G,B"), std: box("std", "1, or R,G,B"), input: box("input", "") };
  const imagenet = h("input", { type: "checkbox" });
  imagenet.addEventListener("change", () => {
    const value = imagenet.checked ? "imagenet" : "";
    change({ mean: value, std: value });
  });
  const boxField = (name, label) => field(name, label, [boxes[name]], errorSlot(name, boxes[name]));
  const sizeField = boxField("input", "Input size");
  const preparation = h(
    "div",
    { class: "stack" },
    field("imagenet", "Pixels", [imagenet, h("label", { for: "imagenet", class: "faint" }, "as for ImageNet")]),
    boxField("mean", "Mean"),
    boxField("std", "Std"),
    sizeField,
    faint("The model gets (pixel − mean) / std, for pixels from 0 to 1."),
  );
  const element = h(
    "div",
    { class: "stack" },
    list,
    errorSlot("layer", list),
    h("div", { class: "switch apart" }, ...steppers),
    h("details", { class: "part", open: !isNarrow }, h("summary", {}, "What the model is given"), preparation),
  );
  let usual = ""; // the layer that the server shows if none is named

  function select() {
    list.value = settings.layer || usual;
    steppers[0].disabled = list.selectedIndex < 1;
    steppers[1].disabled = list.selectedIndex < 0 || list.selectedIndex === list.length - 1;
  }

  const query = new Query("layers", null, (answer) => {
    const label = ({ name, does, shape }) => `${name}: ${does}${shape ? `, ${shape.join("×")}` : ""}`;
    list.replaceChildren(...answer.layers.map((each) => option(each.name, label(each))));
    usual = answer.usual;
    boxes.input.placeholder = answer.size.slice(0, 2).join("x");
    sizeField.hidden = answer.fixed && !settings.input;
    select();
  });
  return {
    element,
    update() {
      const isUsed = aboutNetwork().kind === "onnx";
      element.closest("details").hidden = !isUsed;
      if (!isUsed) return query.withdraw();
      Object.entries(boxes).forEach(([name, control]) => reflect(control, settings[name]));
      imagenet.checked = settings.mean === "imagenet" && settings.std === "imagenet";
      select();
      query.ask(picked(["model", "picture", "input"]));
    },
  };
}

export const layerPanel = { id: "layer", title: "Layer", essential: true, create };
