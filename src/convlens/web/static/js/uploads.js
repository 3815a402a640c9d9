// Files from the user: chosen, dropped anywhere on the page, or pasted.

import { busyWith, forgetAnswers, post } from "./api.js";
import { button, h } from "./dom.js";
import { report } from "./errors.js";
import { change, settings } from "./settings.js";

// Only to send a dropped file to the right place. The server goes by the content.
const LIKE_A_MODEL = /\.(safetensors|npz|onnx|pt|pth|ckpt|bin|pkl)$/i;
const latest = {};

function upload(field, file, { limits }) {
  latest[field] = file;
  if (file.size > limits[field]) {
    return report(field, { field, message: `${file.name} is over the limit of ${limits[field] / 1e6} MB` });
  }
  busyWith(async () => {
    try {
      const { key, ...rest } = await post(`upload/${field}?name=${encodeURIComponent(file.name)}`, file);
      if (latest[field] !== file) return;
      report(field, null);
      forgetAnswers(); // the key may be the one that the server had lost
      const fresh = field === "model" ? { map: "0", layer: "" } : settings.view === "network" && { source: "photo" };
      // A file that is dropped on a view with no use for it would seem to be lost.
      const view = document.getElementById(`${field}-panel`) ? settings.view : "maps";
      change({ [field]: key, row: "", column: "", view, ...fresh, ...rest });
    } catch (error) {
      if (latest[field] === file) report(field, error);
    }
  });
}

/** Go without the field's file, and without any that is still on its way or was refused. */
export function putAway(field, others = {}) {
  delete latest[field];
  report(field, null);
  change({ [field]: "", ...others });
}

/** A button that opens the system's file dialogue, and the input behind it. */
export function fileChooser(field, label, choices) {
  const input = h("input", { type: "file", id: `${field}-file`, hidden: true });
  input.addEventListener("change", () => {
    if (input.files.length) upload(field, input.files[0], choices);
    input.value = "";
  });
  return [button(label, () => input.click(), { "aria-label": `${label} a ${field}` }), input];
}

export function acceptDrops(choices) {
  // The last of each kind: the server keeps few, and the others could push out the one that is shown.
  const take = (files) =>
    new Map([...files].map((file) => [LIKE_A_MODEL.test(file.name) ? "model" : "picture", file])).forEach(
      (file, field) => upload(field, file, choices),
    );
  addEventListener("dragover", (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.add("dropping");
  });
  addEventListener("dragleave", (event) => event.relatedTarget || document.body.classList.remove("dropping"));
  addEventListener("drop", (event) => {
    document.body.classList.remove("dropping");
    if (event.dataTransfer.files.length) event.preventDefault();
    take(event.dataTransfer.files);
  });
  // A spreadsheet copies its cells both as text and as a picture.
  addEventListener("paste", ({ clipboardData }) => clipboardData.getData("text") || take(clipboardData.files));
}
