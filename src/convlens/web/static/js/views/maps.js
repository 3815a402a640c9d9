// The photo beside its maps, with the cards that look closer.

import { Query } from "../api.js";
import { h, resized } from "../dom.js";
import { short } from "../numbers.js";
import { KERNEL, kernelPanel } from "../panels/kernel.js";
import { modelPanel } from "../panels/model.js";
import { picturePanel } from "../panels/picture.js";
import { SLIDING, slidingPanel } from "../panels/sliding.js";
import { Figure } from "../planes.js";
import { picked } from "../settings.js";
import { createDesign } from "./design.js";
import { createProbe } from "./probe.js";
import { createRecipe } from "./recipe.js";
import { createSheet } from "./sheet.js";

const SETTINGS = ["picture", ...KERNEL, ...SLIDING];

function create(choices) {
  const input = new Figure();
  const figures = [];
  const stage = h("div", { class: "stage" }, input.element);
  const status = h("p", { class: "status faint" });
  const element = h("section", { class: "card", id: "maps", "aria-label": "The photo and its maps" }, stage, status);

  const probe = createProbe(SETTINGS, markProbed);
  function markProbed({ rows, columns, at: [row, column] }) {
    input.plane.mark(rows, columns);
    figures.forEach(({ plane }) => plane.mark([row], [column]));
  }

  function newFigure() {
    const figure = new Figure();
    figure.element.classList.add("map");
    probe.follow(figure.plane, () => figure.index);
    return figure;
  }

  const inputQuery = new Query("input", null, (shown) =>
    input.show(shown.levels.shape[0] === 3 ? "Input, RGB" : "Input, grey", shown),
  );
  const query = new Query("maps", element, draw, { urgent: true });

  function draw({ maps, method, why, seconds, newLoop }) {
    resized(figures, maps.length, stage, newFigure);
    maps.forEach((map, place) => {
      figures[place].index = map.index;
      figures[place].show(map.label, map);
    });
    const done = newLoop ? "Set up a new loop, and computed" : "Computed";
    status.textContent = `${done} at full size in ${short(1000 * seconds, 2)} ms. Method ${method}: ${why}.`;
    element.dispatchEvent(new Event("drawn", { bubbles: true }));
  }

  const sheet = createSheet(SETTINGS, choices.limits.sheet, element);
  const others = [probe, createDesign(), createRecipe(SETTINGS)];
  return {
    element: [sheet.element, element, ...others.map((part) => part.element)],
    update() {
      query.ask(picked([...SETTINGS, "map"]));
      sheet.update();
      inputQuery.ask(picked(["picture", "model", "tensor", "order"]));
      others.forEach((part) => part.update());
    },
  };
}

export const mapsView = {
  id: "maps",
  title: "Maps",
  panels: [picturePanel, kernelPanel, slidingPanel, modelPanel],
  create,
};
