// A bank's maps as thumbnails, each with its kernel.

import { Query } from "../api.js";
import { button, card, faint, h, resized } from "../dom.js";
import { kernelPicture } from "../grids.js";
import { short } from "../numbers.js";
import { Plane } from "../planes.js";
import { change, picked, settings } from "../settings.js";

/** `enlarged` is where the chosen map is shown. */
export function createSheet(names, perPage, enlarged) {
  const tiles = [];
  const grid = h("div", { class: "sheet" });
  const note = faint();
  const first = () => Math.floor((Number(settings.map) || 0) / perPage) * perPage;
  const turn = (pages) => change({ map: String(tiles[0].index + pages * perPage) });
  const [back, on] = [button("Previous", () => turn(-1)), button("Next", () => turn(1))];
  const pager = h("div", { class: "row end" }, back, on);
  const element = card("sheet", "The bank", [note, pager], grid);
  element.hidden = true;

  function newTile() {
    const tile = { map: new Plane(), kernel: new Plane(), label: h("span") };
    tile.element = button(tile.map.element, () => {
      change({ map: String(tile.index) });
      enlarged.scrollIntoView({ block: "nearest" });
    });
    tile.element.append(h("div", { class: "row" }, tile.kernel.element, tile.label));
    return tile;
  }

  function markChosen() {
    tiles.forEach(({ element, index }) => element.setAttribute("aria-pressed", String(index) === settings.map));
  }

  const query = new Query("sheet", element, draw);

  function draw({ maps, count, name }) {
    element.hidden = !maps.length;
    query.urgent = !element.hidden;
    resized(tiles, maps.length, grid, newTile);
    if (!maps.length) return;
    maps.forEach((map, place) => {
      const tile = Object.assign(tiles[place], { index: map.index });
      tile.map.show(map);
      tile.kernel.show(kernelPicture(map.weights));
      tile.label.textContent = map.short;
      tile.element.title = `${map.label}: ${map.range.map((end) => short(end)).join(" to ")}`;
    });
    const [start, stop] = [maps[0].index, maps.at(-1).index];
    pager.hidden = count === maps.length;
    back.disabled = start === 0;
    on.disabled = stop === count - 1;
    const which = pager.hidden ? `${count} maps` : `maps ${start} to ${stop} of ${count}`;
    note.textContent = `${name}: ${which}, each on its own scale. Pick one to enlarge it.`;
    markChosen();
    element.dispatchEvent(new Event("drawn", { bubbles: true }));
  }

  return {
    element,
    update() {
      markChosen();
      query.ask({ ...picked(names), map: String(first()) });
    },
  };
}
