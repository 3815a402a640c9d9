// The kernel's weights, cell by cell. A small kernel is a grid of boxes; a large one is a picture with one box.

import { signedScale, tint } from "../colours.js";
import { faint, h, reflect, resized, textBox } from "../dom.js";
import { redrawMessages } from "../errors.js";
import { kernelPicture } from "../grids.js";
import { fitted } from "../numbers.js";
import { Plane } from "../planes.js";
import { ARROWS, makePointable } from "../pointing.js";
import { settings } from "../settings.js";
import { field } from "./field.js";

const MOST_BOXES = 9; // a side
const LONGEST_FRACTION = 8; // letters
const NO_NUMBER = "?"; // in place of a slip that would read as other cells
const SEVERAL_CELLS = /\S[\s;]+\S|,.*,|[[\]]/;
const NOT_ONE_CELL = /[\s,;#[\](){}؛【】]/;
const ONE_NUMBER = "a cell holds one number, such as -1, 0.25 or 1/9";
const COMMAS = /[,，﹐、､﹑،]/g;
const DECIMAL_COMMA = /^([^,.\/]*),([^,.\s\/]*)$/;
const THOUSANDS = /^\D?[1-9]\d{0,2},\d{3}$/;

/** A box's text as one cell of a matrix, or the slip in it. Only the server normalises: NFKC makes 2² into 22. */
function readCell(typed) {
  const commas = typed.trim().replace(COMMAS, ",") || "0";
  if (THOUSANDS.test(commas.normalize("NFKC")))
    return { slip: `${commas} may hold decimals or thousands; write a point, or leave out the comma` };
  const text = commas.replace(DECIMAL_COMMA, "$1.$2");
  if (NOT_ONE_CELL.test(text.normalize("NFKC"))) return { slip: ONE_NUMBER };
  return { text };
}

const ruler = h("canvas").getContext("2d");

/** Let the style sheet shrink a long number until it fits its box. */
function fitText(box) {
  ruler.font = `100px ${(ruler.family ??= getComputedStyle(document.body).fontFamily)}`;
  box.style.setProperty("--ems", Math.max(1, ruler.measureText(box.value.replace(/\d/g, "0")).width / 100));
}

export class Editor {
  #cells = null; // the text of every weight, for each kernel that an edit keeps
  #slips = new Map(); // what was typed in the cells that hold NO_NUMBER, by their place in the whole bank
  #sent = null; // the kernel's text, as it was last made from the cells
  #chosen = 0; // the kernel on show, by its place in the bank
  #member = 0; // and by its place in the cells
  #size = [1, 1];
  #at = [0, 0];
  #boxes = [];
  #grid = h("div", { class: "cells", role: "group", "aria-label": "Weights" });
  #heat = new Plane();
  #weight = this.#box(() => this.#at[0] * this.#size[1] + this.#at[1]);
  #weightField = field("weight", "", [this.#weight]);
  #alone = faint("An edit keeps this kernel alone.");
  #weights = h("div", { class: "stack" }, this.#grid, this.#heat.element, this.#weightField);

  constructor(set, longest) {
    this.set = set;
    this.sides = ["Rows", "Columns"].map((name) =>
      h("input", {
        type: "number",
        class: "number",
        id: name.toLowerCase(),
        min: 1,
        max: longest,
        required: true,
        disabled: true,
        "aria-label": name,
      }),
    );
    // Not on input: on the way to 15, a 1 would crop the kernel.
    this.sides.forEach((side) => side.addEventListener("change", () => this.#resize(side)));
    this.sizeField = field("rows", "Grid", [this.sides[0], "×", this.sides[1]]);
    this.element = h("div", { class: "stack" }, this.sizeField, this.#weights, this.#alone);
    this.#heat.element.classList.add("heat");
    makePointable(this.#heat.element, "The weight to edit", {
      size: () => this.#size,
      at: () => this.#at,
      move: (cell, how) => {
        if (how === "hover" || !this.#cells) return;
        this.#point(cell);
        if (how === "click") this.#weight.select();
      },
    });
  }

  show({ weights, cells, chosen, labels }) {
    const [rows, columns] = weights.shape.slice(1);
    const isNewSize = String(this.#size) !== String([rows, columns]);
    const hasBoxes = cells !== null && Math.max(rows, columns) <= MOST_BOXES;
    if (chosen !== this.#chosen && this.#weights.contains(document.activeElement)) document.activeElement.blur();
    this.#chosen = chosen;
    this.#cells = cells;
    this.#member = cells?.length > 1 ? chosen : 0;
    this.#size = [rows, columns];
    this.#slips.clear();
    this.#alone.hidden = !cells || cells.length === labels.length;
    this.sides.forEach((side, axis) => {
      reflect(side, this.#size[axis]);
      side.disabled = !cells;
    });
    this.#grid.hidden = !hasBoxes;
    this.#heat.element.hidden = hasBoxes;
    this.#weightField.hidden = hasBoxes || !cells;
    resized(this.#boxes, hasBoxes ? rows * columns : 0, this.#grid, (place) => ({ element: this.#gridBox(place) }));
    if (hasBoxes) return this.#fillBoxes(weights.data);
    this.#heat.show(kernelPicture(weights));
    this.#heat.element.style.width = `${Math.max(12, (170 * columns) / Math.max(rows, columns))}px`;
    if (cells) this.#point(isNewSize ? [rows >> 1, columns >> 1] : this.#at);
    else this.#heat.mark();
  }

  /** With a bad cell the grid keeps its size, since the server sends no new one. */
  refused({ cells: bad }) {
    if (settings.kernel === this.#sent) this.sides.forEach((side) => (side.disabled = Boolean(bad?.length)));
  }

  get #count() {
    return this.#size[0] * this.#size[1];
  }

  #typed(place) {
    return this.#slips.get(this.#member * this.#count + place)?.typed ?? this.#cells[this.#member][place];
  }

  /** The boxes that the server's refusal is about, which need not be the one that was edited last. */
  #locate({ cells: bad = [] }) {
    if (settings.kernel !== this.#sent) return { controls: [document.getElementById("kernel-text")] };
    if (!bad.length) return undefined;
    const places = bad.map((at) => at - this.#member * this.#count);
    const isPointed = places.includes(this.#at[0] * this.#size[1] + this.#at[1]);
    const large = isPointed ? this.#weight : this.#heat.element;
    const [member, place] = [Math.floor(bad[0] / this.#count), bad[0] % this.#count];
    const where = `Row ${Math.floor(place / this.#size[1])}, column ${place % this.#size[1]}`;
    const slip = this.#slips.get(bad[0])?.slip ?? `'${this.#cells[member]?.[place]}' is no number; ${ONE_NUMBER}`;
    return {
      controls: this.#boxes.length ? places.map((each) => this.#boxes[each]?.element) : [large],
      message: `${where}${member === this.#member ? "" : ` of kernel ${member}`}: ${slip}`,
    };
  }

  #fillBoxes(values) {
    const [columns, scale] = [this.#size[1], signedScale(values)];
    const letters = columns > 5 ? 6 : 9;
    this.#grid.style.setProperty("--columns", columns);
    this.#grid.classList.toggle("dense", columns > 5);
    this.#boxes.forEach(({ element }, place) => {
      const exact = this.#cells[this.#member][place];
      const fits = exact.length <= (exact.includes("/") ? LONGEST_FRACTION : letters);
      element.dataset.short = fits ? exact : fitted(values[place], letters - 1).replaceAll("−", "-");
      element.title = exact;
      element.setAttribute("aria-label", `Weight at row ${Math.floor(place / columns)}, column ${place % columns}`);
      reflect(element, element.dataset.short);
      fitText(element);
      tint(element, values[place], scale);
    });
  }

  #point(cell) {
    this.#at = cell;
    this.#heat.mark([cell[0]], [cell[1]]);
    this.#weightField.querySelector("label").textContent = `At ${cell.join(", ")}`;
    reflect(this.#weight, this.#typed(cell[0] * this.#size[1] + cell[1]));
    redrawMessages();
  }

  #gridBox(place) {
    const box = this.#box(() => place);
    box.addEventListener("focus", () => {
      box.value = this.#typed(place);
      box.select();
    });
    box.addEventListener("blur", () => {
      if (box.value === box.title) box.value = box.dataset.short;
      fitText(box);
    });
    box.addEventListener("keydown", (event) => {
      const [down, across] = ARROWS[event.key] ?? [0, 0];
      const isAtEnd = across < 0 ? box.selectionStart === 0 : box.selectionEnd === box.value.length;
      if (event.shiftKey || !(down || (across && isAtEnd))) return;
      event.preventDefault();
      this.#boxes[place + down * this.#size[1] + across]?.element.focus();
    });
    return box;
  }

  #box(place) {
    const box = textBox();
    box.addEventListener("input", () => {
      const { text = NO_NUMBER, slip } = readCell(box.value);
      const at = this.#member * this.#count + place();
      this.#cells[this.#member][place()] = text;
      if (slip) this.#slips.set(at, { typed: box.value, slip });
      else this.#slips.delete(at);
      fitText(box);
      this.#send(box, this.#weights);
      redrawMessages(); // two slips give the server the same text
    });
    box.addEventListener("paste", (event) => {
      const text = event.clipboardData.getData("text");
      if (!SEVERAL_CELLS.test(text.replace(COMMAS, ",").normalize("NFKC"))) return;
      event.preventDefault();
      box.blur();
      this.set(text, box, this.#weights, { map: "0" });
    });
    return box;
  }

  /** Crop, or add zeros, about the centre. */
  #resize(side) {
    if (!this.sides.every((each) => each.reportValidity())) return;
    const [from, to] = [this.#size, this.sides.map((each) => each.valueAsNumber)];
    const [down, across] = to.map((length, axis) => ((length - 1) >> 1) - ((from[axis] - 1) >> 1));
    this.#cells = this.#cells.map((cells) =>
      Array.from({ length: to[0] * to[1] }, (_, place) => {
        const [row, column] = [Math.floor(place / to[1]) - down, (place % to[1]) - across];
        return row >= 0 && row < from[0] && column >= 0 && column < from[1] ? cells[row * from[1] + column] : "0";
      }),
    );
    this.#size = to;
    this.#at = to.map((length) => length >> 1);
    this.#send(side, this.sizeField);
  }

  #send(control, place) {
    const [rows, columns] = this.#size;
    const kernels = this.#cells.map((cells) =>
      Array.from({ length: rows }, (_, row) => cells.slice(row * columns, (row + 1) * columns)),
    );
    const listed = (items) => (Array.isArray(items) ? `[${items.map(listed).join(", ")}]` : items);
    // In brackets, a first row with a slip in it cannot pass for a title.
    this.#sent = `[${(kernels.length > 1 ? kernels : kernels[0]).map(listed).join(",\n ")}]`;
    this.#chosen = this.#member;
    this.set(this.#sent, control, place, { map: String(this.#member), locate: (error) => this.#locate(error) });
  }
}
