// A square of paper to draw on, with a mouse, a finger or the keys.

import { h } from "./dom.js";
import { ARROWS } from "./pointing.js";

const PEN = 18; // pixels wide
const KEY_STEP = 12;
const LEAST_MOVE = 3;
const MOST_POINTS = 4000;

/** Strokes as text, for the address: "x.y.x.y" for each, with "_" between them. */
const asText = (strokes) => strokes.map((points) => points.flat().join(".")).join("_");

function fromText(text) {
  const pairs = (stroke) => [...stroke.matchAll(/(\d{1,3})\.(\d{1,3})/g)].map(([, x, y]) => [Number(x), Number(y)]);
  return text.slice(0, 8 * MOST_POINTS).split("_").map(pairs).filter((points) => points.length);
}

export class Pad {
  #text = null;
  #strokes = [];
  #holder = null; // what holds the pen down: a pointer's id, or "keys"
  #pen = h("span", { class: "pen" });
  #status = h("span", { class: "unseen", "aria-live": "polite" });

  /** `onDraw` hears the strokes as text. The first stroke on the `example` replaces it. */
  constructor(side, example, onDraw) {
    Object.assign(this, { side, example, onDraw });
    this.canvas = h("canvas", { width: side, height: side });
    this.context = this.canvas.getContext("2d", { alpha: false, willReadFrequently: true });
    const label = "Drawing pad. Arrow keys move the pen, Space lowers and lifts it, and Backspace undoes a stroke.";
    const attributes = { class: "pad", id: "pad", tabindex: 0, role: "application", "aria-label": label };
    this.element = h("div", attributes, this.canvas, this.#pen, this.#status);
    this.#moveTo([side / 2, side / 4]);
    this.#followPointer();
    this.element.addEventListener("keydown", (event) => this.#onKey(event));
    this.element.addEventListener("blur", () => this.#holder === "keys" && this.#hold(null));
  }

  show(text) {
    if (text === this.#text) return;
    this.#hold(null);
    this.#text = text;
    this.#strokes = fromText(text);
    this.#paint();
  }

  undo() {
    this.#hold(null);
    this.#strokes.pop();
    this.#changed();
  }

  clear() {
    this.#strokes = [];
    this.undo();
  }

  /** The grey levels, row by row, in base 64. */
  get levels() {
    const { data } = this.context.getImageData(0, 0, this.side, this.side);
    const grey = new Uint8Array(this.side ** 2).map((_, place) => data[4 * place]);
    const row = (_, y) => String.fromCharCode.apply(null, grey.subarray(y * this.side, (y + 1) * this.side));
    return btoa(Array.from({ length: this.side }, row).join(""));
  }

  #followPointer() {
    const under = ({ clientX, clientY }) => {
      const { left, top, width, height } = this.canvas.getBoundingClientRect();
      return [((clientX - left) / width) * this.side, ((clientY - top) / height) * this.side];
    };
    this.element.addEventListener("pointerdown", (event) => {
      if (event.button !== 0 || !event.isPrimary) return;
      this.element.setPointerCapture(event.pointerId);
      this.#moveTo(under(event));
      this.#begin(event.pointerId);
    });
    this.element.addEventListener("pointermove", (event) => {
      if (event.pointerId !== this.#holder) return;
      this.#moveTo(under(event));
      this.#extend();
    });
    for (const end of ["pointerup", "pointercancel"]) {
      this.element.addEventListener(end, (event) => event.pointerId === this.#holder && this.#hold(null));
    }
  }

  #onKey(event) {
    if (event.altKey || event.metaKey || event.ctrlKey) return;
    if (ARROWS[event.key]) {
      const [down, across] = ARROWS[event.key].map((step) => step * KEY_STEP * (event.shiftKey ? 4 : 1));
      this.#moveTo([this.at[0] + across, this.at[1] + down]);
      if (this.#holder === "keys") this.#extend();
    } else if (event.key === " " || event.key === "Enter") {
      if (!event.repeat) this.#holder === "keys" ? this.#hold(null) : this.#begin("keys");
    } else if (event.key === "Backspace") this.undo();
    else if (event.key === "Delete") this.clear();
    else return;
    event.preventDefault();
  }

  #moveTo(point) {
    this.at = point.map((place) => Math.round(Math.max(0, Math.min(this.side - 1, place))));
    const [left, top, width] = [...this.at, PEN].map((pixels) => `${(100 * pixels) / this.side}%`);
    Object.assign(this.#pen.style, { left, top, width });
  }

  #hold(holder) {
    if ([holder, this.#holder].includes("keys")) this.#status.textContent = holder ? "Pen down" : "Pen up";
    this.#holder = holder;
    this.#pen.classList.toggle("down", holder !== null);
  }

  #begin(holder) {
    if (this.#text === this.example) this.#strokes = [];
    if (this.#isFull) return;
    this.#hold(holder);
    this.#strokes.push([this.at]);
    this.#changed();
  }

  #extend() {
    const points = this.#strokes.at(-1);
    if (this.#isFull || Math.hypot(...points.at(-1).map((place, axis) => place - this.at[axis])) < LEAST_MOVE) return;
    points.push(this.at);
    this.#changed();
  }

  get #isFull() {
    return this.#strokes.flat().length >= MOST_POINTS;
  }

  #changed() {
    this.#paint();
    this.onDraw((this.#text = asText(this.#strokes)));
  }

  #paint() {
    const { context, side } = this;
    Object.assign(context, { fillStyle: "#fff", lineWidth: PEN, lineCap: "round", lineJoin: "round" });
    context.fillRect(0, 0, side, side);
    context.beginPath();
    for (const points of this.#strokes) {
      context.moveTo(points[0][0] + 0.01, points[0][1]); // a line of no length would leave no dot
      points.forEach((point) => context.lineTo(...point));
    }
    context.stroke();
  }
}
