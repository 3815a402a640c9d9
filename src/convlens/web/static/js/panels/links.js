// The kernels of a chain, one line each.

import { busyWith, post } from "../api.js";
import { button, faint, h, option, reflect, resized, textBox } from "../dom.js";
import { errorSlot, report } from "../errors.js";
import { change, declare, picked, settings } from "../settings.js";
import { field } from "./field.js";
import { KERNEL } from "./kernel.js";

declare({ link: ["box", "box"] });

const EXAMPLES = {
  "Two 3×3 boxes": ["box", "box"],
  "Three 3×3": ["box", "box", "box"],
  "Column, then row": ["1; 2; 1", "-1 0 1"],
  "Blur, then Laplacian": ["gaussian:sigma=2", "laplacian"],
};

function create({ catalogue }) {
  const rows = [];
  const list = h("div", { class: "stack" });
  const add = (text) => change({ link: [...settings.link, text] });

  function newRow(place) {
    const box = textBox({ list: "catalogue", oninput: () => change({ link: settings.link.with(place, box.value) }) });
    const remove = button("✕", () => change({ link: settings.link.toSpliced(place, 1) }), {
      "aria-label": `Remove kernel ${place + 1}`,
    });
    return { box, remove, element: field(`link${place}`, `Kernel ${place + 1}`, [box, remove], errorSlot(`link${place}`, box)) };
  }

  async function addCurrent() {
    try {
      add((await post("ask/link", JSON.stringify(picked([...KERNEL, "map"])))).text);
      report("link", null);
    } catch (error) {
      report("link", { ...error, field: "chain" });
    }
  }

  const examples = Object.entries(EXAMPLES).map(([label, link]) => button(label, () => change({ link })));
  return {
    element: h(
      "div",
      { class: "stack" },
      faint("A catalogue name, or rows such as 1 2 1; 2 4 2; 1 2 1."),
      list,
      h("datalist", { id: "catalogue" }, ...catalogue.map(({ name, summary }) => option(name, summary))),
      h(
        "div",
        { class: "row" },
        button("Add a 3×3", () => add("box"), { id: "add-link" }),
        button("Add the one from Maps", () => busyWith(addCurrent), { id: "add-current" }),
      ),
      errorSlot("chain"),
      faint("Examples"),
      h("div", { class: "row" }, ...examples),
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
