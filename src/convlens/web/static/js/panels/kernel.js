// The kernel: from the catalogue, cell by cell, or as text. Each way writes the one `kernel` setting.

import { Query } from "../api.js";
import { faint, h, option, reflect } from "../dom.js";
import { errorSlot, moveSlot } from "../errors.js";
import { change, declare, picked, settings } from "../settings.js";
import { Editor } from "./editor.js";
import { field } from "./field.js";
import { Parameters } from "./parameters.js";

declare({ kernel: "edges", map: "0" });
export const KERNEL = ["kernel", "model", "tensor", "order"];

function create({ catalogue, limits }) {
  /** A mistake is shown after `place`, beside the control that made it. */
  function set(kernel, control, place, { locate, ...others } = {}) {
    moveSlot("kernel", control, place, locate);
    change({ kernel, tensor: "", ...others });
  }

  const own = h("option", { value: "", disabled: true });
  const names = h("select", {}, own, ...catalogue.map(({ name }) => option(name)));
  const summary = faint();
  const parameters = new Parameters(set);
  const member = h("select", { onchange: () => change({ map: member.value }) });
  const memberField = field("member", "Showing", [member]);
  const editor = new Editor(set, limits.side);
  const text = h("textarea", {
    id: "kernel-text",
    rows: 2,
    spellcheck: "false",
    placeholder: "1 2 1; 2 4 2; 1 2 1",
    oninput: () => set(text.value, text, text),
  });
  names.addEventListener("change", () => set(names.value, names, summary, { map: "0" }));

  let listed;
  const query = new Query("kernel", null, draw, { onRefusal: refused });

  function showEntry(entry) {
    own.textContent = settings.tensor ? "from the model" : "your own";
    own.hidden = Boolean(entry);
    summary.hidden = !entry;
    names.value = entry?.name ?? "";
    summary.textContent = entry?.summary ?? "";
  }

  function refused(error) {
    // A list that still showed the entry would not let it be picked again.
    if (settings.kernel.split(":")[0] !== names.value) showEntry(null);
    editor.refused(error);
  }

  function draw(kernel, isCurrent) {
    if (!isCurrent) return; // it would undo a later edit
    const entry = catalogue.find(({ name }) => name === kernel.entry);
    showEntry(entry);
    parameters.show(entry, kernel.values, kernel.weights.shape[1]);
    if (listed !== String(kernel.labels))
      member.replaceChildren(...kernel.labels.map((label, place) => option(place, label)));
    listed = String(kernel.labels);
    member.value = kernel.chosen;
    memberField.hidden = kernel.labels.length === 1;
    editor.show(kernel);
  }

  return {
    element: h(
      "div",
      { class: "stack" },
      field("kernel-name", "Catalogue", [names]),
      summary,
      parameters.element,
      memberField,
      editor.element,
      h("label", { for: text.id, class: "faint" }, "As text: type or paste any size"),
      text,
      errorSlot("kernel", text),
    ),
    update() {
      reflect(text, settings.tensor ? "" : settings.kernel);
      query.ask(picked([...KERNEL, "map"]));
    },
  };
}

export const kernelPanel = { id: "kernel", title: "Kernel", essential: true, create };
