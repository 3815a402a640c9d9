// Files from the user: chosen, dropped anywhere on the page, or pasted.

import { forgetAnswers, post } from "./api.js";
import { button, h } from "./dom.js";
import { isLost, report } from "./errors.js";
import { adjust, change, endStep, settings } from "./settings.js";
import { waitFor } from "./waiting.js";

// Only to send a dropped file to the right place. The server goes by the content.
const LIKE_A_MODEL = /\.(safetensors|npz|onnx|pt|pth|ckpt|bin|pkl|pickle|h5|keras|tflite)$/i;
// The settings that mean nothing for another file.
const FRESH = {
  picture: { picture: "", "picture-name": "", row: "", column: "", x: "", y: "" },
  model: { model: "", "model-name": "", tensor: "", order: "", layer: "", unit: "0", mean: "", std: "", input: "" },
};
const uploading = {}; // each field's AbortController

function upload(field, file, { limits }) {
  const wasLost = isLost(field); // now, since another file's arrival clears the messages
  uploading[field]?.abort();
  const { signal } = (uploading[field] = new AbortController());
  report(field, null);
  if (file.size > limits[field]) {
    return report(field, { field, message: `${file.name} is over the limit of ${limits[field] / 1e6} MB` });
  }
  waitFor(`Reading ${file.name}…`, document.querySelector("main"), async () => {
    try {
      take(field, await post(`upload/${field}?name=${encodeURIComponent(file.name)}`, file, { signal }), wasLost);
    } catch (error) {
      if (!signal.aborted) report(field, error);
    }
  });
}

function take(field, found, wasLost) {
  // The file that an address was waiting for changes none of its settings. In 0.1.0, "first" named a model.
  const isAwaited = wasLost && [found[field], "first"].includes(settings[field]);
  forgetAnswers();
  if (isAwaited) return adjust({ [field]: found[field], [`${field}-name`]: found[`${field}-name`] });
  endStep();
  // A file that is dropped on a view with no use for it would seem to be lost.
  const view = document.getElementById(`${field}-panel`) ? settings.view : "maps";
  const place = { view, ...(field === "picture" && view === "network" && { source: "photo" }) };
  if (found[field] === settings[field]) change(place);
  else useFile(field, { ...place, ...found });
}

/** Switch to a file that the server holds. `values` are the settings that it gave for it. */
export function useFile(field, values) {
  change({ ...FRESH[field], ...(field === "model" && { map: "0" }), ...values });
}

/** Go without the field's file, and without any that is still on its way or was refused. */
export function putAway(field) {
  uploading[field]?.abort();
  report(field, null);
  change(FRESH[field]);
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
  const send = (files) =>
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
    send(event.dataTransfer.files);
  });
  // A spreadsheet copies its cells both as text and as a picture.
  addEventListener("paste", ({ clipboardData }) => clipboardData.getData("text") || send(clipboardData.files));
}
