// The kernels of a chain, one line each.

import { post } from "../api.js";
import { button, faint, h, option, reflect, resized } from "../dom.js";
import { errorSlot, report } from "../errors.js";
import { change, declare, picked, settings } from "../settings.js";
import { busyWith } from "../waiting.js";
import { field } from "./field.js";
import { KERNEL } from "./kernel.js";

declare({ link: ["box", "box"] });

const EXAMPLES = {
  "Two 3×3 boxes": ["box", "box"],
  "Three boxes": ["box", "box", "box"],
  "Column, then row": ["1; 2; 1", "-1 0 1"],
  "Blur, Laplacian": ["gaussian:sigma=2", "laplacian"],
};

function create({ links }) {
  const rows = [];
  const list = h("div", { class: "stack" });
  const add = (text) => change({ link: [...settings.link, text] });

  function newRow(place) {
    // A one-line box would run a pasted matrix's rows together.
    const box = h("textarea", { rows: 1, spellcheck: "false" });
    box.addEventListener("input", () => change({ link: settings.link.with(place, box.value) }));
    const remove = button("✕", () => change({ link: settings.link.toSpliced(place, 1) }), {
      "aria-label": `Remove kernel ${place + 1}`,
    });
    return {
      box,
      remove,
      element: field(`link${place}`, `Kernel ${place + 1}`, [box, remove], errorSlot(`link${place}`, box)),
    };
  }

  async function addCurrent() {
    try {
      add((await post("ask/link", JSON.stringify(picked([...KERNEL, "map"])))).text);
      report("link", null);
    } catch (error) {
      report("link", { ...error, field: "chain" });
    }
  }

  const next = h("select", {}, ...links.map((text) => option(text)));
  next.value = "box";
  const examples = Object.entries(EXAMPLES).map(([label, link]) => button(label, () => change({ link })));
  return {
    element: h(
      "div",
      { class: "stack" },
      faint("Each is a catalogue name or a matrix."),
      list,
      field("next-link", "Then", [next, button("Add", () => add(next.value), { id: "add-link" })]),
      button("Add the kernel that Maps shows", () => busyWith(addCurrent), { id: "add-current" }),
      errorSlot("chain"),
      faint("Examples"),
      h("div", { class: "examples" }, ...examples),
    ),
    update() {
      resized(rows, settings.link.length, list, newRow);
      rows.forEach(({ box, remove }, place) => {
        reflect(box, settings.link[place]);
        remove.disabled = rows.length === 1;
      });
    },
  };
}

export const linksPanel = { id: "links", title: "The chain", essential: true, create };
