// Kernels one after another, the one kernel that does the same, and how much of the input an output sees.

import { Query } from "../api.js";
import { button, card, faint, h, svg } from "../dom.js";
import { Grid } from "../grids.js";
import { counted, short, sizeText } from "../numbers.js";
import { linksPanel } from "../panels/links.js";
import { picturePanel } from "../panels/picture.js";
import { Figure } from "../planes.js";
import { change, picked } from "../settings.js";

const MOST_RULED = 41; // cells a side

function term(sign, name, { weights, fractions }, room) {
  const grid = new Grid();
  grid.show(weights, { fractions, room, cell: 44, heat: 170, font: 13 });
  const caption = h("figcaption", {}, h("b", {}, name), faint(sizeText(weights.shape)));
  return h(
    "div",
    { class: "term" },
    sign && h("span", { class: "sign" }, sign),
    h("figure", {}, caption, grid.element),
  );
}

/** Each link's receptive field, around the one output. */
function rings(fields) {
  const [rows, columns] = fields.at(-1);
  const box = ([height, width], attributes) =>
    svg("rect", { y: (rows - height) >> 1, x: (columns - width) >> 1, height, width, ...attributes });
  const lines = (count, line) => Array.from({ length: count - 1 }, (_, place) => line(place + 1)).join("");
  const ruling = lines(rows, (y) => `M0 ${y}H${columns}`) + lines(columns, (x) => `M${x} 0V${rows}`);
  return svg(
    "svg",
    { class: "rings", viewBox: `-0.1 -0.1 ${columns + 0.2} ${rows + 0.2}`, "aria-hidden": "true" },
    ...fields.toReversed().map((field) => box(field)),
    svg("path", { d: Math.max(rows, columns) <= MOST_RULED ? ruling : "" }),
    box([1, 1], { class: "output" }),
  );
}

function create() {
  let equivalentText;
  const links = h("div", { class: "links" });
  const verdict = h("p", { class: "verdict", id: "verdict" });
  const field = h("div");
  const [chained, atOnce] = [new Figure(), new Figure()];
  const difference = h("p", { class: "status faint", id: "difference" });
  const explore = button(
    "Open it in Maps",
    () => change({ view: "maps", kernel: equivalentText, tensor: "", map: "0" }),
    {
      class: "end",
      id: "explore",
    },
  );
  const element = h(
    "div",
    { class: "view" },
    card(
      "equivalent",
      "A chain is one kernel",
      [faint("as long as nothing, such as a ReLU, comes between"), explore],
      links,
      verdict,
    ),
    h(
      "div",
      { class: "field-and-stage" },
      card("field", "Receptive field", [faint("what one output sees")], field),
      card(
        "both-ways",
        "Both ways, on the photo",
        [faint("with valid padding")],
        h("div", { class: "stage" }, chained.element, atOnce.element),
        difference,
      ),
    ),
  );

  element.firstChild.classList.add("lead");
  const query = new Query("chain", element, draw, { controls: [explore] });

  function draw(chain) {
    equivalentText = chain.text;
    const room = Math.min(330, links.clientWidth - 40);
    links.replaceChildren(
      ...chain.links.map((link, place) => term(place ? "∗" : "", link.name, link, Math.min(room, 240))),
      term("=", "the equivalent", chain.equivalent, room),
    );
    const size = sizeText(chain.equivalent.weights.shape);
    verdict.textContent =
      `The chain has ${counted(chain.weights.chain, "weight")}. ` +
      `One ${size} kernel sees as far, and has ${counted(chain.weights.equivalent, "weight")}.`;
    const growth = chain.links.map((link, place) =>
      h("li", {}, faint(`after kernel ${place + 1}: `), h("b", {}, sizeText(link.field))),
    );
    field.replaceChildren(rings(chain.links.map((link) => link.field)), h("ol", { class: "growth" }, ...growth));
    chained.show("One after another", chain.chained);
    atOnce.show(`One ${size}`, chain.atOnce);
    difference.textContent = chain.difference
      ? `The two differ by at most ${short(chain.difference, 3)}, which is rounding.`
      : "The two are the same, to the last bit.";
  }

  return { element, update: () => query.ask(picked(["picture", "link"])) };
}

export const chainView = { id: "chain", title: "Chain", panels: [picturePanel, linksPanel], create };
