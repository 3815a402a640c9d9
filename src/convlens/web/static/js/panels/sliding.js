// Padding, border, stride, dilation and flip, typed as on the command line.

import { h, option, reflect, textBox } from "../dom.js";
import { errorSlot, moveSlot } from "../errors.js";
import { change, declare, settings } from "../settings.js";
import { borderField, field, flipField } from "./field.js";

const DEFAULTS = { padding: "valid", border: "constant", fill: "0", stride: "1", dilation: "1", flip: "" };
export const SLIDING = Object.keys(DEFAULTS);
declare(DEFAULTS);

const BY_HAND = "pixels";

function create({ paddings, borders }) {
  /** Arrow keys count a lone whole number up and down. */
  function countingBox(name, least, attributes) {
    const input = textBox({ oninput: () => change({ [name]: input.value }), ...attributes });
    input.addEventListener("keydown", (event) => {
      const step = { ArrowUp: 1, ArrowDown: -1 }[event.key];
      if (!step || !/^\d+$/.test(input.value)) return;
      event.preventDefault();
      change({ [name]: (input.value = String(Math.max(least, Number(input.value) + step))) });
    });
    return input;
  }

  const pixels = countingBox("padding", 0, {
    id: "pixels",
    "aria-label": "Padding in pixels",
    placeholder: "N or T,B,L,R",
  });
  const padding = h("select", {}, ...[...paddings, BY_HAND].map((name) => option(name)));
  padding.addEventListener("change", () => change({ padding: padding.value === BY_HAND ? "1" : padding.value }));
  const [border, flip] = [borderField(borders, "", "The border's value"), flipField()];
  const steps = ["stride", "dilation"].map((name) => {
    const input = countingBox(name, 1, {
      class: "number",
      id: `${name}-text`,
      "aria-label": `${name}, as N or R,C`,
      title: "N, or R,C",
    });
    const slider = h("input", { type: "range", min: 1, max: 8, oninput: () => change({ [name]: slider.value }) });
    const label = name[0].toUpperCase() + name.slice(1);
    return { name, input, slider, element: field(name, label, [slider, input], errorSlot(name, input)) };
  });

  const element = h(
    "div",
    { class: "stack" },
    field("padding", "Padding", [padding, pixels], errorSlot("padding", padding)),
    border.element,
    ...steps.map((step) => step.element),
    flip.element,
  );

  function update() {
    const isNamed = paddings.includes(settings.padding) && document.activeElement !== pixels;
    reflect(padding, isNamed ? settings.padding : BY_HAND);
    pixels.hidden = isNamed;
    moveSlot("padding", isNamed ? padding : pixels, padding.parentElement);
    reflect(pixels, isNamed ? "" : settings.padding);
    border.update();
    for (const { name, input, slider } of steps) {
      reflect(input, settings[name]);
      reflect(slider, parseInt(settings[name]) || 1);
    }
    flip.update();
  }

  return { element, update };
}

export const slidingPanel = { id: "sliding", title: "Sliding", create };
