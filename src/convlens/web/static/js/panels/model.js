// A model's file, and the tensor of it that serves as the bank in Maps.

import { Query } from "../api.js";
import { button, faint, h, option, reflect } from "../dom.js";
import { errorSlot } from "../errors.js";
import { adjust, change, declare, picked, settings } from "../settings.js";
import { fileChooser, putAway, useFile } from "../uploads.js";
import { field } from "./field.js";

// With no `model`, Network runs the LeNet-5 that comes with convlens.
declare({ model: "", "model-name": "", tensor: "", order: "" });

function create(choices) {
  const name = h("b", { id: "model-name" });
  const formats = faint();
  const [choose, input] = fileChooser("model", "Choose", choices);
  const remove = button("✕", () => putAway("model"), { "aria-label": "Put the model away" });
  const tensor = h("select", { onchange: () => change({ tensor: tensor.value, map: "0" }) });
  const order = h("select", { onchange: () => change({ order: order.value }) });
  const run = button("See any layer in Network", () => change({ view: "network" }), { id: "run", class: "primary" });
  const orderField = field("order", "Axes", [order]);
  const details = h("div", { class: "stack", hidden: true }, field("tensor", "Tensor", [tensor]), orderField, run);
  let held = null; // the key of the model that the lists are of
  let first = {};
  const useFirst = button("", () => useFile("model", first), { id: "first-model", class: "wrapping", hidden: true });

  function arrange() {
    details.hidden = !settings.model || held !== settings.model || settings.view === "network";
    useFirst.hidden = !first.model || first.model === settings.model;
  }

  function draw(model, isCurrent) {
    if (!isCurrent) return;
    held = model.key;
    run.hidden = model.kind === "weights";
    const options = model.tensors.map((each) => option(each.name, `${each.name} ${each.shape.join("×")}`));
    tensor.replaceChildren(option("", "None: use the Kernel panel"), ...options);
    tensor.value = settings.tensor;
    order.replaceChildren(...Object.entries(model.orders).map(([value, label]) => option(value, label)));
    order.value = settings.order;
    orderField.hidden = order.length < 2 && !settings.order;
    arrange();
    // Another order of axes has other tensors that fit.
    if (tensor.selectedIndex < 0 && options.length) adjust({ tensor: options[0].value, map: "0" });
    // An address of 0.1.0 has no name, and may have no key.
    if (model.key !== settings.model || model.name !== settings["model-name"]) {
      adjust({ model: model.key, "model-name": model.name });
    }
  }

  const query = new Query("model", null, draw, { onRefusal: () => ((held = null), arrange()) });
  const firstQuery = new Query("first-model", null, (answer) => {
    first = answer;
    useFirst.textContent = `Use ${first["model-name"]}`;
    arrange();
  });
  const file = h("div", { class: "file" }, h("div", {}, name, formats), choose, remove, input);
  const element = h("div", { class: "stack" }, file, errorSlot("model", choose), useFirst, details);
  let last = "";
  return {
    element,
    update() {
      const [panel, isShipped] = [element.closest("details"), !settings.model && settings.view === "network"];
      panel.classList.toggle("loaded", Boolean(settings.model));
      if (settings.model && settings.model !== last) {
        panel.open = true;
        panel.parentElement.scrollTop = 0;
      }
      last = settings.model;
      name.textContent = name.title = isShipped ? "lenet5" : settings["model-name"];
      remove.hidden = !settings.model;
      formats.hidden = !remove.hidden;
      formats.textContent = isShipped ? "built in; reads digits" : ".onnx, .safetensors or .npz";
      reflect(tensor, settings.tensor);
      reflect(order, settings.order);
      arrange();
      if (settings.model) query.ask(picked(["model", "order"]));
      else query.withdraw();
      firstQuery.ask({});
    },
  };
}

export const modelPanel = { id: "model", title: "Trained model", create };
