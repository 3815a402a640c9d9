// A drawing or the photo on its way through a network: one that convlens trained, or an ONNX model.

import { Query } from "../api.js";
import { button, card, faint, h } from "../dom.js";
import { aboutNetwork, askAboutNetwork } from "../network.js";
import { counted } from "../numbers.js";
import { drawing, drawingPanel, showSource } from "../panels/drawing.js";
import { layerPanel } from "../panels/layer.js";
import { modelPanel } from "../panels/model.js";
import { picturePanel } from "../panels/picture.js";
import { picked } from "../settings.js";
import { putAway } from "../uploads.js";
import { createLayers } from "./layers.js";
import { createOnnx } from "./onnx.js";
import { createVerdict } from "./verdict.js";

function withoutNetwork() {
  const choose = button("Choose a model", () => document.getElementById("model-file").click());
  const shipped = button("Use the built-in LeNet-5", () => putAway("model"), { class: "primary", id: "use-lenet" });
  const needs = h("p", {}, "This view runs an ONNX model, or one that convlens train wrote.");
  const body = h("div", { class: "stack" }, needs, h("div", { class: "row" }, shipped, choose));
  return card("welcome", "No network to run", [], body);
}

function createTrained() {
  const [verdict, layers, facts] = [createVerdict(), createLayers(), faint()];
  const answerCard = card("answer", "Answer", [facts], verdict.element);
  answerCard.classList.add("lead");
  const element = h(
    "div",
    { class: "view", hidden: true },
    answerCard,
    card("layers", "Layer by layer", [faint("Each layer's maps share one scale.")], layers.element),
  );
  let shown; // the model whose pass is on screen

  const pass = new Query("pass", element, (answer) => {
    const { model, name, parameters, classes, readsDrawings } = aboutNetwork();
    if (answer.model !== model) return;
    shown = model;
    element.hidden = false;
    const what = `of ${name}, with ${counted(parameters, "parameter")} for ${counted(classes, "class", "es")}`;
    facts.textContent = what + (readsDrawings ? "" : ". It reads whole pictures like its training data, not drawings.");
    showSource(answer.source);
    verdict.show(answer);
    layers.show(answer);
    element.dispatchEvent(new Event("drawn", { bubbles: true }));
  });

  return {
    element,
    update() {
      element.hidden = shown !== aboutNetwork().model;
      pass.ask({ ...picked(["model", "picture", "source", "layer", "unit"]), drawing: drawing() });
    },
    withdraw: () => pass.withdraw(),
  };
}

function create(choices) {
  const kinds = { refused: { element: withoutNetwork() }, trained: createTrained(), onnx: createOnnx(choices) };
  const element = h("div", { class: "view" });
  return {
    element,
    update() {
      askAboutNetwork();
      const wanted = kinds[aboutNetwork().kind];
      Object.values(kinds).forEach((each) => each !== wanted && each.withdraw?.());
      if (!wanted) element.replaceChildren();
      else if (element.firstChild !== wanted.element) element.replaceChildren(wanted.element);
      wanted?.update?.();
    },
  };
}

export const networkView = {
  id: "network",
  title: "Network",
  panels: [modelPanel, drawingPanel, layerPanel, picturePanel],
  create,
};
