// Pictures of levels: bare, or with a caption and a legend.

import { paint } from "./colours.js";
import { faint, h } from "./dom.js";
import { short, sizeText } from "./numbers.js";

const LARGEST_SHARP = 200;
const EVERY_LEVEL = { shape: [1, 255], data: Uint8Array.from({ length: 255 }, (_, level) => level) };

export class Plane {
  size = [1, 1];
  canvas = h("canvas", { width: 1, height: 1 });
  #marked = [];
  #mark = h("span", { class: "mark", hidden: true });
  element = h("div", { class: "plane" }, this.canvas, this.#mark);

  /** `size` is that of the map which the levels stand for. With `bottomUp`, its first row is shown lowest. */
  show({ levels, scale, padded, bottomUp = false, size = levels.shape.slice(-2) }) {
    this.size = size;
    paint(this.canvas, levels, scale, padded);
    this.element.style.aspectRatio = Math.min(size[1] / size[0], 16);
    this.element.classList.toggle("sharp", Math.max(...size) <= LARGEST_SHARP);
    this.element.classList.toggle("bottom-up", bottomUp);
    this.mark(...this.#marked); // it may have been set while the size was another
  }

  /** Outline the cells from the first to the last of `rows` and `columns`, or without them nothing. */
  mark(rows, columns) {
    this.#marked = [rows, columns];
    this.#mark.hidden = !rows;
    if (!rows) return;
    const [[top, height], [left, width]] = [rows, columns].map((cells, axis) => {
      const [start, stop] = [cells[0], cells.at(-1) + 1].map((x) => Math.max(0, Math.min(1, x / this.size[axis])));
      return [`${50 * (start + stop)}%`, `${100 * (stop - start)}%`];
    });
    Object.assign(this.#mark.style, { top, left, height, width });
  }
}

export class Legend {
  #low = h("span");
  #bar = h("canvas");
  #high = h("span");
  element = h("div", { class: "legend" }, this.#low, this.#bar, this.#high);

  show(scale) {
    paint(this.#bar, EVERY_LEVEL, scale);
    this.#low.textContent = short(scale.low);
    this.#high.textContent = short(scale.high);
  }
}

export class Figure {
  plane = new Plane();
  #legend = new Legend();
  #title = h("b");
  #facts = faint();
  element = h("figure", {}, h("figcaption", {}, this.#title, this.#facts), this.plane.element, this.#legend.element);

  show(title, shaded) {
    const range = shaded.range ? `, ${shaded.range.map((end) => short(end)).join(" to ")}` : "";
    this.#title.textContent = this.#title.title = title;
    this.#facts.textContent = sizeText(shaded.size) + range;
    this.element.style.setProperty("--aspect", shaded.size[1] / shaded.size[0]);
    this.plane.show(shaded);
    this.#legend.show(shaded.scale);
  }
}
