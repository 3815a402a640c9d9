// One output worked through: window × weights = products, and their sum.

import { signedScale } from "./colours.js";
import { h, resized } from "./dom.js";
import { channelOf, Grid, LEAST_CELL } from "./grids.js";
import { counted, short } from "./numbers.js";
import { makePointable } from "./pointing.js";

const COLOURS = ["red", "green", "blue"];
const ROUNDING = 1e-6; // of the largest product: what float32 leaves when products cancel

export class Arithmetic {
  #answer;
  #tap = null;
  #terms = ["values", "weights", "products"].map((name) => ({
    name,
    grids: [],
    caption: h("figcaption"),
    stack: h("div", { class: `stack ${name}` }),
  }));
  #sum = h("output", { class: "sum" });
  #readout = h("p", { class: "readout faint", "aria-live": "polite" });

  constructor(sizes) {
    this.sizes = sizes;
    const term = (sign, ...parts) =>
      h("div", { class: "term" }, sign && h("span", { class: "sign" }, sign), h("figure", {}, ...parts));
    const terms = this.#terms.map(({ caption, stack }, place) => term(["", "×", "="][place], caption, stack));
    const sum = term("→", h("figcaption", {}, "Sum"), this.#sum);
    this.element = h("div", { class: "worked" }, h("div", { class: "arithmetic" }, ...terms, sum), this.#readout);
  }

  /** `answer` is from window.py. The window's cells are shaded on `scale`. */
  show(answer, scale) {
    if (String(answer.weights.shape) !== String(this.#answer?.weights.shape)) this.#tap = null;
    this.#answer = answer;
    const channels = answer.weights.shape[0];
    const sizes = this.#fitted(channels);
    this.element.classList.toggle("colours", channels > 1);
    const captions = [
      channels > 1 ? "Window: R, G, B" : "Window",
      answer.flipped ? "Weights, flipped" : "Weights",
      "Products",
    ];
    this.#terms.forEach(({ name, grids, caption, stack }, place) => {
      caption.textContent = captions[place];
      resized(grids, channels, stack, (channel) => this.#grid(name, channel));
      const look = name === "values" ? { scale, padded: answer.padded } : { scale: signedScale(answer[name].data) };
      if (name === "weights") look.fractions = answer.fractions;
      grids.forEach((grid, channel) => grid.show(channelOf(answer[name], channel), { ...sizes, ...look }));
    });
    const [sum] = answer.sum.data;
    const isRounding = sum !== 0 && Math.abs(sum) < ROUNDING * signedScale(answer.products.data, 1).high;
    this.#sum.textContent = isRounding && answer.products.data.some(Boolean) ? "≈ 0" : short(sum, 5);
    this.#sum.title = short(sum, 8);
    this.#explain();
  }

  /** The three terms share a row, with their channels side by side. On a phone, each channel has a row. */
  #fitted(channels) {
    const width = this.element.closest(".card")?.clientWidth ?? Infinity;
    const share = Math.floor(channels > 1 ? Math.max(62, (width - 280) / 9) : (width - 66) / 3);
    const [room, heat] = [this.sizes.room, this.sizes.heat ?? 150].map((most) => Math.min(most, share));
    return { ...this.sizes, room: channels > 1 ? Math.max(room, 3 * (LEAST_CELL + 2)) : room, heat };
  }

  #grid(name, channel) {
    const grid = new Grid();
    makePointable(grid.element, `The ${name === "values" ? "window" : name}`, {
      size: () => grid.size,
      at: () => this.#tap?.slice(1) ?? [0, 0],
      move: (cell) => this.#explain([channel, ...cell]),
    });
    for (const event of ["pointerleave", "blur"]) grid.element.addEventListener(event, () => this.#explain(null));
    return grid;
  }

  /** Spell out the product at one [channel, row, column] of the kernel. */
  #explain(tap = this.#tap) {
    this.#tap = tap;
    const { values, weights, products, padded, rows, columns } = this.#answer;
    for (const { grids } of this.#terms) {
      grids.forEach((grid, channel) => (tap?.[0] === channel ? grid.mark([tap[1]], [tap[2]]) : grid.mark()));
    }
    if (!tap) {
      const outside = padded.data.reduce((count, each) => count + each, 0);
      const padding = outside ? ` Padding, in violet: ${counted(outside, "cell")}.` : "";
      this.#readout.textContent = `${counted(products.data.length, "product")}; point at one to read it.${padding}`;
      return;
    }
    const [channel, row, column] = tap;
    const cell = row * columns.length + column;
    const [value, weight, product] = [values, weights, products].map((all) =>
      short(channelOf(all, channel).data[cell], 5),
    );
    const what = `${padded.data[cell] ? "Padding" : "Input"}${weights.shape[0] > 1 ? `, ${COLOURS[channel]},` : ""}`;
    const where = `${what} at row ${rows[row]}, column ${columns[column]}`;
    this.#readout.textContent = `${where}: ${value} × ${weight} = ${product}`;
  }
}
