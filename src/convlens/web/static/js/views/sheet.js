// Many maps as thumbnails, each with its kernel if it has one, a page at a time.

import { button, card, faint, h, resized } from "../dom.js";
import { kernelPicture } from "../grids.js";
import { short } from "../numbers.js";
import { Plane } from "../planes.js";

export class Sheet {
  #tiles = [];
  #chosen = "0";
  #grid = h("div", { class: "sheet" });
  #note = faint();
  #turns = [-1, 1].map((pages) =>
    button(pages < 0 ? "Previous" : "Next", () => this.choose(String(this.#tiles[0].index + pages * this.perPage))),
  );
  #pager = h("div", { class: "row end" }, ...this.#turns);

  /** `choose(index)` hears the index as text. After a click on a map, `reveal()` follows. */
  constructor(title, perPage, choose, reveal) {
    Object.assign(this, { perPage, choose, reveal });
    this.element = card("sheet", title, [this.#note, this.#pager], this.#grid);
    this.element.hidden = true;
  }

  /** Mark the map at that index. Returns the index of the first on its page. */
  mark(chosen = this.#chosen) {
    this.#chosen = chosen;
    this.#tiles.forEach(({ element, index }) => element.setAttribute("aria-pressed", String(index) === chosen));
    return String(Math.floor((Number(chosen) || 0) / this.perPage) * this.perPage);
  }

  show({ maps, count, name }) {
    this.element.hidden = !maps.length;
    resized(this.#tiles, maps.length, this.#grid, () => this.#tile());
    if (!maps.length) return;
    maps.forEach((map, place) => {
      const tile = Object.assign(this.#tiles[place], { index: map.index });
      tile.map.show(map);
      tile.kernel.element.hidden = !map.weights;
      if (map.weights) tile.kernel.show(kernelPicture(map.weights));
      tile.label.textContent = map.short;
      tile.element.title = `${map.label}: ${map.range.map((end) => short(end)).join(" to ")}`;
    });
    const [start, stop] = [maps[0].index, maps.at(-1).index];
    this.#pager.hidden = count === maps.length;
    this.#turns[0].disabled = start === 0;
    this.#turns[1].disabled = stop === count - 1;
    const which = this.#pager.hidden ? `${count} maps` : `maps ${start} to ${stop} of ${count}`;
    this.#note.textContent = `${name}: ${which}, each on its own scale. Pick one to enlarge it.`;
    this.mark();
    this.element.dispatchEvent(new Event("drawn", { bubbles: true }));
  }

  #tile() {
    const tile = { map: new Plane(), kernel: new Plane(), label: h("span") };
    tile.element = button(tile.map.element, () => {
      this.choose(String(tile.index));
      this.reveal();
    });
    tile.element.append(h("div", { class: "row" }, tile.kernel.element, tile.label));
    return tile;
  }
}
