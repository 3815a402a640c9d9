// What a network that reads marks, such as digits, is shown: a drawing, or the photo.

import { button, faint, h } from "../dom.js";
import { errorSlot } from "../errors.js";
import { aboutNetwork } from "../network.js";
import { Pad } from "../pad.js";
import { change, declare, settings } from "../settings.js";

const A_THREE =
  "80.66.92.55.108.48.128.46.147.50.161.61.166.77.162.94.149.108.132.117.114.121.134.122.153.128.168.140." +
  "175.158.173.177.162.195.144.207.122.212.101.209.84.201.73.190";
declare({ source: "", strokes: A_THREE });

let pad;
let sources;

/** The drawing that the settings hold, as the server takes it. */
export function drawing() {
  pad.show(settings.strokes);
  return pad.levels;
}

/** Mark the source that the answer on screen is for. */
export function showSource(source) {
  for (const [name, control] of Object.entries(sources)) control.setAttribute("aria-pressed", name === source);
  pad.element.classList.toggle("unused", source === "photo");
}

function create(choices) {
  pad = new Pad(choices.pad, A_THREE, (strokes) => change({ strokes, source: "drawing" }));
  const choice = (source, label) => button(label, () => change({ source }), { id: `use-${source}` });
  sources = { drawing: choice("drawing", "Your drawing"), photo: choice("photo", "The photo") };
  const element = h(
    "div",
    { class: "stack drawing" },
    h("div", { class: "switch", role: "group", "aria-label": "Input" }, ...Object.values(sources)),
    pad.element,
    errorSlot("drawing"),
    h(
      "div",
      { class: "switch apart" },
      button("Undo", () => pad.undo(), { id: "undo" }),
      button("Clear", () => pad.clear(), { id: "clear" }),
    ),
    h("p", { class: "keys" }, faint("By keyboard: arrows move the pen, and Space lowers and lifts it.")),
  );
  return {
    element,
    update() {
      element.closest("details").hidden = !aboutNetwork().readsDrawings;
      pad.show(settings.strokes);
    },
  };
}

export const drawingPanel = { id: "drawing", title: "Input", essential: true, create };
