// One layer of an ONNX model: the photo as the model gets it, the picked map with its kernels, and all the maps.

import { Query } from "../api.js";
import { levelsOf, signedScale } from "../colours.js";
import { card, faint, h, resized } from "../dom.js";
import { channelOf } from "../grids.js";
import { counted, short, sizeText } from "../numbers.js";
import { LAYER } from "../panels/layer.js";
import { Figure, Plane } from "../planes.js";
import { change, picked, settings } from "../settings.js";
import { Strip } from "./layers.js";
import { createRecipe } from "./recipe.js";
import { Sheet } from "./sheet.js";

function newKernel() {
  const [plane, label] = [new Plane(), faint()];
  return { plane, label, element: h("div", {}, plane.element, label) };
}

export function createOnnx(choices) {
  const pick = (unit) => change({ unit: String(unit) });
  const [input, map, facts, strip, kernels] = [new Figure(), new Figure(), faint(), new Strip(pick), []];
  map.element.classList.add("map");
  const [kernelNote, kernelGrid] = [h("figcaption", { class: "faint" }), h("div", { class: "kernels" })];
  const kernelFigure = h("figure", { id: "unit" }, kernelNote, kernelGrid);
  const [ranking, value] = [h("p", { id: "ranking" }), h("p", { class: "faint", id: "value" })];
  const values = h("div", { class: "stack values", hidden: true }, strip.element, ranking, value);
  const stage = h("div", { class: "stage" }, input.element, map.element, values, kernelFigure);
  const layer = card("onnx-layer", "", [facts], stage);
  layer.classList.add("lead");
  const sheet = new Sheet("Its maps", choices.limits.sheet, pick, () => layer.scrollIntoView({ block: "nearest" }));
  sheet.element.classList.add("lead");
  const results = h("div", { class: "view" }, layer, sheet.element);
  const recipe = createRecipe("layer-recipe", () => picked(LAYER), { downloads: { layer: "All maps, .npy" } });
  let list = null; // the answer, while the layer is a list of numbers

  const query = new Query("layer", results, (answer) => {
    const [height, width, count] = answer.shape;
    list = answer.values;
    layer.querySelector("h2").textContent = answer.name;
    const what = list ? counted(count, "value") : `${counted(count, "map")} of ${sizeText([height, width])}`;
    facts.textContent = `${answer.does}: ${what}${answer.field ? `; each output sees ${sizeText(answer.field)}` : ""}`;
    input.show("Input", answer.input);
    values.hidden = !list;
    map.element.hidden = Boolean(list);
    if (list) {
      const ranks = answer.ranked.map((index, place) => `${index} (${short(answer.largest.data[place])})`);
      ranking.textContent = `The largest, by index: ${ranks.join(", ")}`;
      strip.show(list, Math.min(Number(settings.unit) || 0, count - 1));
    }
    sheet.show(answer);
  });

  const unitQuery = new Query("unit", stage, (answer) => {
    map.show(`Map ${answer.index}`, answer);
    value.textContent = `Value ${answer.index} is ${short(answer.value.data[0], 5)}.`;
    if (list) strip.show(list, answer.index);
    kernelFigure.hidden = !answer.kernels;
    if (!answer.kernels) return;
    const { weights, first, count } = answer.kernels;
    const [shown, scale] = [weights.shape[0], signedScale(weights.data, 1.2)];
    kernelNote.textContent = `Its kernel for each input map${shown < count ? `: the first ${shown} of ${count}` : ""}`;
    resized(kernels, shown, kernelGrid, newKernel);
    kernels.forEach(({ plane, label }, place) => {
      plane.show({ levels: levelsOf(channelOf(weights, place), scale), scale });
      label.textContent = first + place;
    });
  });

  return {
    element: h("div", { class: "view" }, results, recipe.element),
    update() {
      query.ask({ ...picked(LAYER), unit: sheet.mark(settings.unit) });
      unitQuery.ask(picked([...LAYER, "unit"]));
      recipe.update();
    },
    withdraw: () => [query, unitQuery, recipe].forEach((each) => each.withdraw()),
  };
}
