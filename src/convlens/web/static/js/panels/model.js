// A trained network's file, and the tensor of it that serves as the bank in Maps.

import { Query } from "../api.js";
import { button, faint, h, option, reflect } from "../dom.js";
import { errorSlot } from "../errors.js";
import { change, declare, picked, settings } from "../settings.js";
import { fileChooser, putAway } from "../uploads.js";
import { field } from "./field.js";

declare({ model: "", tensor: "", order: "" });

function create(choices) {
  const name = h("b", { id: "model-name" });
  const formats = faint();
  const [choose, input] = fileChooser("model", "Choose", choices);
  const remove = button("✕", () => putAway("model", { tensor: "", order: "" }), {
    "aria-label": "Put the model away",
  });
  const tensor = h("select", { onchange: () => change({ tensor: tensor.value, map: "0" }) });
  const orders = Object.entries(choices.orders).map(([value, label]) => option(value, label));
  const order = h("select", { onchange: () => change({ order: order.value }) }, ...orders);
  const run = button("See every layer in Network", () => change({ view: "network" }), { id: "run", hidden: true });
  const fields = [field("tensor", "Tensor", [tensor]), field("order", "Axes", [order])];
  const details = h("div", { class: "stack" }, ...fields, run);

  const query = new Query("model", null, (model, isCurrent) => {
    name.textContent = name.title = model.name;
    run.hidden = !model.trained;
    const options = model.tensors.map((each) => option(each.name, `${each.name} ${each.shape.join("×")}`));
    tensor.replaceChildren(option("", "None: use the kernel above"), ...options);
    tensor.value = settings.tensor;
    if (model.name) element.closest("details").open = true;
    // Another order of axes has other tensors that fit.
    if (isCurrent && tensor.selectedIndex < 0 && options.length) change({ tensor: options[0].value, map: "0" });
  });
  const file = h("div", { class: "file" }, h("div", {}, name, formats), choose, remove, input);
  const element = h("div", { class: "stack" }, file, details, errorSlot("model", choose));
  return {
    element,
    update() {
      const isWhole = settings.view === "network";
      remove.hidden = !settings.model;
      details.hidden = remove.hidden || isWhole;
      formats.hidden = !remove.hidden;
      formats.textContent = isWhole ? "from convlens train" : ".safetensors, .npz or .onnx";
      reflect(tensor, settings.tensor);
      reflect(order, settings.order);
      query.ask(picked(["model", "order"]));
    },
  };
}

export const modelPanel = { id: "model", title: "Trained model", create };
