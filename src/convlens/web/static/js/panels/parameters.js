// A slider and a box for each parameter of a catalogue entry.

import { h, reflect, textBox } from "../dom.js";
import { field } from "./field.js";

export class Parameters {
  element = h("div", { class: "stack", hidden: true });
  #entry;
  #rows = [];

  constructor(set) {
    this.set = set;
  }

  /** `values` are those that the kernel's text gives. A size that is left to follow the others has become `side`. */
  show(entry, values, side) {
    if (entry !== this.#entry) {
      this.#entry = entry;
      this.#rows = (entry?.parameters ?? []).map((parameter) => this.#row(parameter));
      // The kernel's message may have been moved among the old rows.
      this.element.after(...this.element.querySelectorAll(".error"));
      this.element.replaceChildren(...this.#rows.map(({ element }) => element));
      this.element.hidden = !this.#rows.length;
    }
    for (const { parameter, slider, box } of this.#rows) {
      const value = values[parameter.name] ?? parameter.default;
      const byAxis = Array.isArray(value);
      reflect(box, byAxis ? value.map((each) => each ?? "auto").join("x") : (value ?? ""));
      reflect(slider, (byAxis ? value.at(-1) : value) ?? side);
    }
  }

  #row(parameter) {
    const [min, max, step] = parameter.slider;
    const id = parameter.name === "order" ? "derivative" : parameter.name; // the model's panel has an "order" too
    const slider = h("input", { type: "range", min, max, step });
    const box = textBox({
      class: "number",
      id: `${id}-text`,
      placeholder: parameter.default ?? "auto",
      "aria-label": `${parameter.name}, exactly`,
    });
    const element = field(id, parameter.name, [slider, box]);
    slider.addEventListener("input", () => {
      box.value = slider.value;
      this.set(this.#text(), box, element);
    });
    box.addEventListener("input", () => this.set(this.#text(), box, element));
    return { parameter, slider, box, element };
  }

  #text() {
    const changed = this.#rows.filter(
      ({ parameter, box }) => !["", String(parameter.default)].includes(box.value.trim()),
    );
    const values = changed.map(({ parameter, box }) => `${parameter.name}=${box.value.trim()}`);
    return values.length ? `${this.#entry.name}:${values}` : this.#entry.name;
  }
}
