// A drawing or the photo on its way through a trained network.

import { Query } from "../api.js";
import { button, card, faint, h } from "../dom.js";
import { counted } from "../numbers.js";
import { drawing, drawingPanel, showSource } from "../panels/drawing.js";
import { modelPanel } from "../panels/model.js";
import { picturePanel } from "../panels/picture.js";
import { picked, settings } from "../settings.js";
import { createLayers } from "./layers.js";
import { createVerdict } from "./verdict.js";

function welcome() {
  const choose = () => document.getElementById("model-file").click();
  return card(
    "welcome",
    "Draw a digit, and watch a network read it",
    [],
    h(
      "div",
      { class: "stack snippet" },
      h("p", {}, "This view needs a model that convlens trained. LeNet-5 learns the digits in a few minutes:"),
      h("pre", {}, "convlens train lenet5 DATA -o digits.safetensors"),
      faint("DATA is a folder with MNIST's IDX files, or with one folder of pictures for each class."),
      h("div", { class: "row" }, button("Choose a model", choose, { class: "primary" }), faint("or drop it here.")),
    ),
  );
}

function create() {
  const [start, verdict, layers, facts] = [welcome(), createVerdict(), createLayers(), faint()];
  const results = h(
    "div",
    { class: "view", hidden: true },
    card("answer", "Answer", [facts], verdict.element),
    card("layers", "Layer by layer", [faint("Each layer's maps share one scale.")], layers.element),
  );
  let shown; // the model whose pass is on screen

  function reveal() {
    results.hidden = !settings.model || shown !== settings.model;
    start.hidden = !results.hidden;
    start.classList.toggle("waiting", Boolean(settings.model));
  }

  const about = new Query("network", null, ({ name, parameters, classes }) => {
    facts.textContent = `of ${name}, with ${counted(parameters, "parameter")} for ${counted(classes, "class", "es")}`;
  });
  const pass = new Query("pass", results, (answer) => {
    shown = answer.model;
    reveal();
    showSource(answer.source);
    verdict.show(answer);
    layers.show(answer);
    results.dispatchEvent(new Event("drawn", { bubbles: true }));
  });

  return {
    element: [start, results],
    update() {
      reveal();
      if (!settings.model) return [pass, about].forEach((query) => query.withdraw());
      pass.ask({ ...picked(["model", "picture", "source", "layer", "unit"]), drawing: drawing() });
      about.ask(picked(["model"]));
    },
  };
}

export const networkView = {
  id: "network",
  title: "Network",
  panels: [modelPanel, drawingPanel, picturePanel],
  create,
};
