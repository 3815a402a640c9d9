// Each layer's maps, and the kernels behind the one that is picked.

import { levelsOf, signedScale } from "../colours.js";
import { button, faint, h, resized } from "../dom.js";
import { channelOf } from "../grids.js";
import { counted, short, sizeText } from "../numbers.js";
import { Legend, Plane } from "../planes.js";
import { makePointable } from "../pointing.js";
import { change, declare, settings } from "../settings.js";

declare({ layer: "", unit: "0" });
const MOST_IN_HALF_A_ROW = 8;

/** Small tiles are easier to tell apart in colour than in grey. */
const coloured = (scale) => (scale.signed ? scale : { ...scale, palette: "gain" });

/** Maps in a grid, each over its kernel if there are any. With `pick`, they are buttons. */
class Tiles {
  #tiles = [];
  element = h("div", { class: "tiles" });

  constructor(pick) {
    this.pick = pick;
  }

  show({ levels, scale, kernels, reads }, chosen) {
    resized(this.#tiles, levels.shape[0], this.element, (place) => this.#tile(place));
    const kernelScale = kernels && signedScale(kernels.data, 1.2);
    this.#tiles.forEach(({ element, map, kernel, label }, place) => {
      map.show({ levels: channelOf(levels, place), scale: coloured(scale) });
      label.textContent = reads?.[place] ?? place;
      kernel.element.hidden = !kernels;
      if (kernels) kernel.show({ levels: levelsOf(channelOf(kernels, place), kernelScale), scale: kernelScale });
      if (this.pick) element.setAttribute("aria-pressed", place === chosen);
    });
  }

  #tile(place) {
    const [map, kernel, label] = [new Plane(), new Plane(), faint()];
    const element = this.pick ? button("", () => this.pick(place)) : h("div");
    kernel.element.classList.add("kernel");
    element.append(map.element, h("div", { class: "row" }, kernel.element, label));
    return { element, map, kernel, label };
  }
}

/** A layer of single numbers, as rows of cells. */
export class Strip {
  #plane = new Plane();
  #at = [0, 0];
  element = h("div", { class: "strip" }, this.#plane.element);

  constructor(pick) {
    if (!pick) return;
    makePointable(this.#plane.element, "The value whose kernels to show", {
      size: () => this.#plane.size,
      at: () => this.#at,
      move: (cell, how) => how !== "hover" && pick((this.#at = cell)[0] * this.#plane.size[1] + cell[1]),
    });
  }

  show({ levels, scale }, chosen) {
    const count = levels.data.length;
    let rows = Math.ceil(Math.sqrt(count / 14));
    while (count % rows) rows--;
    const columns = count / rows;
    this.#plane.show({ levels: { data: levels.data, shape: [rows, columns] }, scale: coloured(scale) });
    if (chosen === undefined) return this.#plane.mark();
    this.#at = [Math.floor(chosen / columns), chosen % columns];
    this.#plane.mark([this.#at[0]], [this.#at[1]]);
  }
}

function newLayer(onPick) {
  const [name, facts, legend, body] = [h("h3"), faint(), new Legend(), h("div")];
  const element = h("section", { class: "layer" }, h("header", {}, name, facts, legend.element), body);
  let kind, maps;

  function show(layer, chosen) {
    const [height, width, count] = layer.shape;
    const [isList, shown] = [height * width === 1, layer.levels.shape[0]];
    if (kind !== (kind = `${isList} ${layer.opens}`)) {
      const pick = (unit) => onPick({ layer: name.textContent, unit: String(unit) });
      maps = new (isList ? Strip : Tiles)(layer.opens && pick);
      body.replaceChildren(maps.element);
    }
    element.classList.toggle("half", isList || shown <= MOST_IN_HALF_A_ROW);
    element.style.setProperty("--count", Math.max(4, shown));
    name.textContent = layer.name;
    const what = isList ? counted(count, "value") : `${counted(count, "map")} of ${sizeText([height, width])}`;
    const hint = layer.opens ? ". Pick one for its kernels" : layer.kernels ? ", and kernels" : "";
    facts.textContent = `${layer.does}: ${shown < count ? `the first ${shown} of ` : ""}${what}${hint}`;
    element.title = layer.range.map((end) => short(end, 4)).join(" to ");
    legend.show(coloured(layer.scale));
    maps.show(layer, chosen);
  }

  return { element, show };
}

export function createLayers() {
  const [layers, element] = [[], h("div", { class: "layers" })];
  const [title, facts, reads] = [h("h3"), faint(), new Tiles()];
  const close = button("✕", () => change({ layer: "" }), { "aria-label": "Put these kernels away" });
  const detail = h("section", { class: "layer", id: "unit" }, h("header", {}, title, facts, close), reads.element);
  let shown; // the layer that those kernels are of
  let isAwaited = false; // the user has picked a map, and its kernels are on their way

  function pick(values) {
    isAwaited = !detail.isConnected || shown !== values.layer;
    change(values);
    if (!isAwaited) detail.scrollIntoView({ block: "nearest" });
  }

  function show({ layers: answers, unit }) {
    resized(layers, answers.length, element, () => newLayer(pick));
    answers.forEach((layer, place) => layers[place].show(layer, layer.name === unit?.layer ? unit.index : undefined));
    if (!unit || !settings.layer) return detail.remove();
    const place = answers.findIndex(({ name }) => name === unit.layer);
    // It has a row of its own, so it must not part two layers that share one.
    const last = layers.slice(place, place + 2).findLast((_, step, both) => !step || isSameRow(...both));
    if (last.element.nextElementSibling !== detail) last.element.after(detail);
    title.textContent = `${unit.layer}, map ${unit.index}`;
    const which = unit.reads.length < unit.count ? `; these are the first ${unit.reads.length}` : "";
    facts.textContent = `sums ${counted(unit.count, "map")} of ${unit.from}, each through the kernel under it${which}`;
    reads.show(unit);
    shown = unit.layer;
    if (!isAwaited || unit.layer !== settings.layer) return;
    isAwaited = false;
    detail.scrollIntoView({ block: "nearest" });
  }

  return { element, show };
}

const isSameRow = (one, other) => one.element.offsetTop === other.element.offsetTop;
