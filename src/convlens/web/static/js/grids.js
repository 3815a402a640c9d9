// A matrix on screen: as numbers where they fit, and else as colours alone.

import { levelsOf, signedScale, tint } from "./colours.js";
import { h, resized } from "./dom.js";
import { fitted, short } from "./numbers.js";
import { Plane } from "./planes.js";

export const LEAST_CELL = 26; // pixels that still hold a number

export class Grid {
  size = [1, 1];
  cells = [];
  #numbers = h("div", { class: "numbers" });
  #plane = new Plane();
  element = h("div", {}, this.#numbers, this.#plane.element);

  /** Cells are `cell` pixels wide, or less to stay within `room`. Colours alone take `heat` pixels. */
  show(
    values,
    { scale = signedScale(values.data), padded, fractions, cell = 46, room = 230, heat = 150, font = 12 } = {},
  ) {
    const [rows, columns] = (this.size = values.shape.slice(-2));
    const side = Math.min(cell, Math.floor(room / Math.max(rows, columns)) - 2);
    this.#numbers.hidden = side < LEAST_CELL;
    this.#plane.element.hidden = side >= LEAST_CELL;
    resized(this.cells, side < LEAST_CELL ? 0 : rows * columns, this.#numbers, () => ({ element: h("span") }));
    if (side < LEAST_CELL) {
      this.#plane.element.style.width = `${Math.max(8, (heat * columns) / Math.max(rows, columns))}px`;
      return this.#plane.show({ levels: levelsOf(values, scale), scale, padded });
    }
    const isWhole = values.data.every((value) => Number.isInteger(value) && Math.abs(value) < 100);
    const points = Math.min(font, Math.max(9, side / (isWhole ? 2.8 : 3.9)));
    const letters = Math.floor(side / (0.63 * points));
    const texts = fractions?.every((text) => text.length <= letters) ? fractions : null;
    this.#numbers.style.cssText = `--cell: ${side}px; font-size: ${points}px`;
    this.#numbers.style.gridTemplateColumns = `repeat(${columns}, auto)`;
    this.cells.forEach(({ element }, place) => {
      const [value, isPadding] = [values.data[place], Boolean(padded?.data[place])];
      element.textContent = texts?.[place].replace("-", "−") ?? fitted(value, letters);
      element.title = short(value, 7) + (isPadding ? " (padding)" : "");
      element.classList.toggle("padded", isPadding);
      tint(element, value, scale);
    });
  }

  /** Outline the cells where `rows` and `columns` cross, or without them none. */
  mark(rows, columns) {
    this.#plane.mark(rows, columns);
    this.cells.forEach(({ element }, place) => {
      const isMarked = rows?.includes(Math.floor(place / this.size[1])) && columns.includes(place % this.size[1]);
      element.classList.toggle("marked", Boolean(isMarked));
    });
  }
}

/** One channel of a (C, H, W) array. */
export function channelOf({ data, shape: [, rows, columns] }, channel) {
  return { shape: [rows, columns], data: data.subarray(channel * rows * columns, (channel + 1) * rows * columns) };
}

/** A kernel (C, kh, kw) as a small picture: over three channels, in its own colours around mid-grey. */
export function kernelPicture(weights) {
  const scale = signedScale(weights.data, weights.shape[0] === 3 ? 1 : 1.2);
  return { levels: levelsOf(weights, scale), scale };
}
