// Two pictures of one size in a frame, with a divider between them. At 1:1 the frame is a window that can be moved.

import { paintColours } from "./colours.js";
import { h } from "./dom.js";
import { ARROWS } from "./pointing.js";
import { adjust, declare, settings } from "./settings.js";

// `x` and `y` are the pixel in the middle of the frame, and `split` is the share of it that shows Before, in percent.
declare({ zoom: "", x: "", y: "", split: "50" });
const KEY_STEP = 40;
const MOST_DENSITY = 2; // screen pixels to a CSS pixel that are worth filling

const clamp = (value, least, most) => Math.max(least, Math.min(most, value));

function newSide(name, title) {
  const canvas = h("canvas", { width: 1, height: 1 });
  return { canvas, answer: null, element: h("div", { class: "side", id: name }, canvas, h("b", {}, title)) };
}

export class Comparison {
  #size = null; // of the pictures
  #sides = { before: newSide("before", "Before"), after: newSide("after", "After") };
  #divider = h("div", { class: "divider" });
  #window = h("div", { class: "window", tabindex: 0, role: "application" });
  #frame = h("div", { class: "frame" }, this.#window);
  #slider = h("input", { type: "range", id: "split", min: 0, max: 100, "aria-label": "How much of Before shows" });
  element = h("div", { class: "comparison" }, this.#frame, this.#slider);

  /** `onResize` hears that `request` has changed with the frame's size. */
  constructor(onResize) {
    this.#window.append(this.#sides.before.element, this.#sides.after.element, this.#divider);
    this.#window.ariaLabel = "The photo before and after. At 1:1, arrow keys move it.";
    this.#slider.addEventListener("input", () => adjust({ split: this.#slider.value }));
    new ResizeObserver(() => this.#frame.isConnected && onResize()).observe(this.#frame);
    this.#followPointer();
    this.#window.addEventListener("keydown", (event) => {
      if (!ARROWS[event.key] || event.altKey || event.metaKey || !settings.zoom) return;
      event.preventDefault();
      this.#pan(this.#corner.map((place, axis) => place + KEY_STEP * ARROWS[event.key][axis]));
    });
  }

  /** What the server needs to know of the frame. */
  get request() {
    const density = settings.zoom ? 1 : Math.min(devicePixelRatio, MOST_DENSITY);
    const [height, width] = this.#room.map((side) => String(Math.round(side * density)));
    if (!settings.zoom) return { height, width };
    return { height, width, zoom: "1", y: settings.y, x: settings.x };
  }

  show(name, answer) {
    this.#sides[name].answer = answer;
    paintColours(this.#sides[name].canvas, answer.colours);
    this.#size = answer.size;
    this.arrange();
  }

  /** Put the pictures where the settings want them, without waiting for the server's next part. */
  arrange() {
    const split = clamp(parseFloat(settings.split) || 0, 0, 100);
    this.#slider.value = split;
    this.element.style.setProperty("--split", `${split}%`);
    this.element.classList.toggle("zoomed", Boolean(settings.zoom));
    if (!this.#size) return;
    const [scale, corner, [height, width]] = [this.#scale, this.#corner, this.#shown];
    Object.assign(this.#window.style, { height: `${height}px`, width: `${width}px` });
    this.#slider.style.width = `${Math.max(width, 160)}px`;
    this.#window.classList.toggle("sharp", Boolean(settings.zoom) || scale >= 3);
    for (const { canvas, answer } of Object.values(this.#sides)) {
      if (!answer) continue;
      const [top, left] = answer.corner.map((place, axis) => `${(place - corner[axis]) * scale}px`);
      const [height, width] = [canvas.height, canvas.width].map((side) => `${side * answer.step * scale}px`);
      Object.assign(canvas.style, { top, left, height, width });
    }
  }

  get #room() {
    return [this.#frame.clientHeight, this.#frame.clientWidth];
  }

  get #scale() {
    return settings.zoom ? 1 : Math.min(...this.#room.map((side, axis) => side / this.#size[axis]));
  }

  /** The window's height and width. */
  get #shown() {
    return this.#room.map((side, axis) => Math.max(1, Math.min(side, Math.round(this.#size[axis] * this.#scale))));
  }

  /** The row and column of the picture at the window's top left. */
  get #corner() {
    if (!settings.zoom) return [0, 0];
    return [settings.y, settings.x].map((text, axis) => {
      const [side, shown] = [this.#size[axis], this.#shown[axis]];
      return clamp((/^\d+$/.test(text) ? Number(text) : side >> 1) - (shown >> 1), 0, side - shown);
    });
  }

  #pan(corner) {
    const [y, x] = corner.map((place, axis) => {
      const shown = this.#shown[axis];
      return String(clamp(Math.round(place), 0, this.#size[axis] - shown) + (shown >> 1));
    });
    adjust({ y, x });
  }

  /** A drag moves the divider. At 1:1, one that starts anywhere else moves the pictures. */
  #followPointer() {
    let move = null;
    const under = ({ clientY, clientX }) => {
      const { top, left } = this.#window.getBoundingClientRect();
      return [clientY - top, clientX - left];
    };
    const percent = (event) => Math.round((100 * under(event)[1]) / this.#shown[1]);
    const divide = (event) => adjust({ split: String(clamp(percent(event), 0, 100)) });
    this.#window.addEventListener("pointerdown", (event) => {
      if (event.button !== 0 || !this.#size) return;
      const [start, corner] = [under(event), this.#corner];
      const pan = (later) => this.#pan(under(later).map((place, axis) => corner[axis] + start[axis] - place));
      move = settings.zoom && event.target !== this.#divider ? pan : divide;
      this.#window.setPointerCapture(event.pointerId);
    });
    this.#window.addEventListener("pointermove", (event) => move?.(event));
    this.#window.addEventListener("lostpointercapture", () => (move = null));
    this.#window.addEventListener("dblclick", (event) => {
      if (!this.#size) return;
      const [y, x] = under(event).map((place) => String(Math.round(place / this.#scale)));
      adjust(settings.zoom ? { zoom: "" } : { zoom: "1", y, x });
    });
  }
}
