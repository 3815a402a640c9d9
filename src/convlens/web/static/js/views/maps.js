// The photo beside its maps, with the cards that look closer.

import { Query } from "../api.js";
import { h, resized } from "../dom.js";
import { short } from "../numbers.js";
import { KERNEL, kernelPanel } from "../panels/kernel.js";
import { modelPanel } from "../panels/model.js";
import { picturePanel } from "../panels/picture.js";
import { SLIDING, slidingPanel } from "../panels/sliding.js";
import { Figure } from "../planes.js";
import { change, picked, settings } from "../settings.js";
import { createDesign } from "./design.js";
import { createProbe, isPinned } from "./probe.js";
import { createRecipe } from "./recipe.js";
import { Sheet } from "./sheet.js";

const SETTINGS = ["picture", ...KERNEL, ...SLIDING];
const DOWNLOADS = { npy: "All maps, .npy", tif: "All maps, .tif", png: "This map, .png", kernel: "Kernel, .npy" };

function create(choices) {
  const input = new Figure();
  const figures = [];
  const stage = h("div", { class: "stage" }, input.element);
  const status = h("p", { class: "status faint" });
  const attributes = { class: "card lead", id: "maps", "aria-label": "The photo and its maps" };
  const element = h("section", attributes, stage, status);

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
    markChosen();
    const done = newLoop ? "Set up a new loop, and computed" : "Computed";
    status.textContent = `${done} at full size in ${short(1000 * seconds, 2)} ms. Method ${method}: ${why}.`;
    element.dispatchEvent(new Event("drawn", { bubbles: true }));
  }

  /** Of a pair, the one that is edited and downloaded. */
  function markChosen() {
    const chosen = Math.min(Number(settings.map) || 0, 1);
    figures.forEach((each) => each.element.classList.toggle("chosen", figures.length > 1 && each.index === chosen));
  }

  function revealPicked() {
    element.scrollIntoView({ block: "nearest" });
    probe.reveal();
  }

  const sheet = new Sheet("The bank", choices.limits.sheet, (map) => change({ map }), revealPicked);
  sheet.element.classList.add("lead");
  const sheetQuery = new Query("sheet", sheet.element, (answer) => {
    sheet.show(answer);
    sheetQuery.urgent = !sheet.element.hidden;
    arrange();
  });
  const arrange = () => probe.element.classList.toggle("lead", isPinned() || !sheet.element.hidden);
  const recipe = createRecipe("recipe", () => picked([...SETTINGS, "map"]), { downloads: DOWNLOADS });
  const others = [probe, createDesign(), recipe];
  return {
    element: [sheet.element, element, ...others.map((part) => part.element)],
    update() {
      query.ask(picked([...SETTINGS, "map"]));
      sheetQuery.ask({ ...picked(SETTINGS), map: sheet.mark(settings.map) });
      markChosen();
      arrange();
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
