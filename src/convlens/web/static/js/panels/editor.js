// The kernel's weights, cell by cell. A small kernel is a grid of boxes; a large one is a picture with one box.

import { signedScale, tint } from "../colours.js";
import { h, reflect, resized, textBox } from "../dom.js";
import { moveSlot, report } from "../errors.js";
import { kernelPicture } from "../grids.js";
import { fitted } from "../numbers.js";
import { Plane } from "../planes.js";
import { ARROWS, makePointable } from "../pointing.js";
import { field } from "./field.js";

const MOST_BOXES = 9; // a side
const SEVERAL_CELLS = /\S[\s;]+\S|,.*,|[[\]]/;
const NOT_ONE_CELL = /[\s,;#[\]؛【】]/;
const COMMAS = /[,，﹐、､﹑،]/g;
const DECIMAL_COMMA = /^([^,.\/]*),([^,.\s\/]*)$/;
const THOUSANDS = /^\D?[1-9]\d{0,2},\d{3}$/;

/** A box's text as one cell of a matrix, or the slip in it. Only the server normalises: NFKC makes 2² into 22. */
function readCell(typed) {
  const commas = typed.trim().replace(COMMAS, ",") || "0";
  if (THOUSANDS.test(commas.normalize("NFKC")))
    return { slip: `${commas} may hold decimals or thousands; write a point, or leave out the comma` };
  const text = commas.replace(DECIMAL_COMMA, "$1.$2");
  if (NOT_ONE_CELL.test(text.normalize("NFKC"))) return { slip: "a cell holds one number, such as -1, 0.25 or 1/9" };
  return { text };
}

export class Editor {
  #cells = null; // the exact text of every weight, for each kernel of the bank
  #chosen = 0; // the kernel on show, by its place in the bank
  #member = 0; // and by its place in the cells
  #size = [1, 1];
  #at = [0, 0];
  #boxes = [];
  #grid = h("div", { class: "cells", role: "group", "aria-label": "Weights" });
  #heat = new Plane();
  #weight = this.#box(() => this.#at[0] * this.#size[1] + this.#at[1]);
  #weightField = field("weight", "", [this.#weight]);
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
        "aria-label": name,
      }),
    );
    // Not on input: on the way to 15, a 1 would crop the kernel.
    this.sides.forEach((side) => side.addEventListener("change", () => this.#resize(side)));
    this.sizeField = field("rows", "Grid", [this.sides[0], "×", this.sides[1]]);
    this.element = h("div", { class: "stack" }, this.sizeField, this.#weights);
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

  show({ weights, cells, chosen }) {
    const [rows, columns] = weights.shape.slice(1);
    const isNewSize = String(this.#size) !== String([rows, columns]);
    const hasBoxes = cells !== null && Math.max(rows, columns) <= MOST_BOXES;
    if (chosen !== this.#chosen && this.#weights.contains(document.activeElement)) document.activeElement.blur();
    this.#chosen = chosen;
    this.#cells = cells;
    this.#member = cells?.length > 1 ? chosen : 0;
    this.#size = [rows, columns];
    if (!this.#weights.contains(document.activeElement)) report(this, null); // a box in use keeps its slip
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

  #fillBoxes(values) {
    const [columns, scale] = [this.#size[1], signedScale(values)];
    const letters = columns > 7 ? 4 : columns > 5 ? 6 : 7;
    this.#grid.style.gridTemplateColumns = `repeat(${columns}, minmax(0, 64px))`;
    this.#grid.classList.toggle("dense", columns > 5);
    this.#boxes.forEach(({ element }, place) => {
      const exact = this.#cells[this.#member][place];
      element.dataset.short = exact.length <= letters ? exact : fitted(values[place], letters);
      element.title = exact;
      element.setAttribute("aria-label", `Weight at row ${Math.floor(place / columns)}, column ${place % columns}`);
      reflect(element, element.dataset.short);
      tint(element, values[place], scale);
    });
  }

  #point(cell) {
    this.#at = cell;
    this.#heat.mark([cell[0]], [cell[1]]);
    this.#weightField.querySelector("label").textContent = `At ${cell.join(", ")}`;
    reflect(this.#weight, this.#cells[this.#member][cell[0] * this.#size[1] + cell[1]]);
  }

  #gridBox(place) {
    const box = this.#box(() => place);
    box.addEventListener("focus", () => {
      box.value = this.#cells[this.#member][place];
      box.select();
    });
    box.addEventListener("blur", () => box.value === box.title && (box.value = box.dataset.short));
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
    let before = null; // the weight that this edit began from
    box.addEventListener("blur", () => (before = null));
    box.addEventListener("input", () => {
      const cells = this.#cells[this.#member];
      if (before?.place !== place()) before = { place: place(), text: cells[place()] };
      // After a slip the weight is the old one again, and not the part that was typed before the slip.
      const { text = before.text, slip } = readCell(box.value);
      if (!slip || text !== cells[place()]) {
        cells[place()] = text;
        this.#send(box, this.#weights);
      }
      if (slip) moveSlot("kernel", box, this.#weights);
      report(this, slip ? { field: "kernel", message: slip } : null);
    });
    box.addEventListener("paste", (event) => {
      const text = event.clipboardData.getData("text");
      if (!SEVERAL_CELLS.test(text.replace(COMMAS, ",").normalize("NFKC"))) return;
      event.preventDefault();
      box.blur();
      this.set(text, box, this.#weights);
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
    this.set(`[${(kernels.length > 1 ? kernels : kernels[0]).map(listed).join(",\n ")}]`, control, place);
  }
}
