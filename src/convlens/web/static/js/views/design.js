// The kernel's design rules and frequency response.

import { Query } from "../api.js";
import { card, faint, h, svg } from "../dom.js";
import { short } from "../numbers.js";
import { KERNEL } from "../panels/kernel.js";
import { Legend, Plane } from "../planes.js";
import { picked } from "../settings.js";

const [LEFT, RIGHT, TOP, BOTTOM] = [36, 250, 8, 160];

function curve(name, { data }, highest) {
  const points = Array.from(data, (gain, place) => [
    LEFT + ((RIGHT - LEFT) * place) / (data.length - 1),
    BOTTOM - ((BOTTOM - TOP) * gain) / highest,
  ]);
  return svg("polyline", { class: name, points: points.join(" ") });
}

function curves({ across, down, response: { scale } }) {
  const text = (x, y, anchor, words) => svg("text", { x, y, "text-anchor": anchor }, words);
  return [
    svg("path", { d: `M${LEFT} ${TOP}V${BOTTOM}H${RIGHT}` }),
    curve("across", across, scale.high),
    curve("down", down, scale.high),
    text(LEFT - 5, TOP + 4, "end", short(scale.high, 2)),
    text(LEFT - 5, BOTTOM, "end", "0"),
    text(LEFT, BOTTOM + 15, "start", "0: flat"),
    text(RIGHT, BOTTOM + 15, "end", "0.5: finest"),
    text((LEFT + RIGHT) / 2, BOTTOM + 30, "middle", "cycles a pixel"),
  ];
}

export function createDesign() {
  const [label, rules, response, legend] = [faint(), h("dl", { id: "rules" }), new Plane(), new Legend()];
  const chart = svg("svg", {
    viewBox: "0 0 260 195",
    role: "img",
    "aria-label": "Gain against frequency, across and down",
  });
  const caption = (...parts) => h("figcaption", { class: "faint" }, ...parts);
  const key = [h("b", { class: "across" }, "― across"), " and ", h("b", { class: "down" }, "╌ down")];
  const body = h(
    "div",
    { class: "design" },
    rules,
    h(
      "figure",
      { class: "response", title: "Flat areas are at the centre, and the finest detail at the edges" },
      caption("Frequency response"),
      response.element,
      legend.element,
    ),
    h("figure", { class: "curves" }, caption("Gain on waves ", ...key), chart),
  );
  const element = card("design", "Design", [label], body);
  const query = new Query("design", element, (design) => {
    const scale = { ...design.response.scale, palette: "gain" };
    label.textContent = `of ${design.label}`;
    rules.replaceChildren(
      ...Object.entries(design.rules).flatMap(([topic, rule]) => [h("dt", {}, topic), h("dd", {}, rule)]),
    );
    response.show({ levels: design.response.levels, scale });
    legend.show(scale);
    chart.replaceChildren(...curves(design));
  });
  return { element, update: () => query.ask(picked([...KERNEL, "map"])) };
}
