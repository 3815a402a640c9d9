// The output under the pointer: where its window lies, and its arithmetic.

import { Query } from "../api.js";
import { Arithmetic } from "../arithmetic.js";
import { card, faint, h, reflect } from "../dom.js";
import { Plane } from "../planes.js";
import { makePointable } from "../pointing.js";
import { change, declare, picked } from "../settings.js";

declare({ row: "", column: "" });

/** `onAnswer` hears where the window lies. */
export function createProbe(names, onAnswer) {
  let at = [0, 0];
  let isPinned = false;
  const hint = faint();
  const arithmetic = new Arithmetic({ cell: 46, room: 175, heat: 142 });
  const [input, output] = [new Plane(), new Plane()];
  const places = ["row", "column"].map((name) =>
    h("input", { type: "number", id: name, min: 0, oninput: ({ target }) => change({ [name]: target.value }) }),
  );
  const closeUps = h(
    "div",
    { class: "close-ups" },
    h("figure", {}, h("figcaption", {}, "Input, close up"), input.element),
    h("figure", {}, h("figcaption", {}, "Map, close up"), output.element),
  );
  const where = h(
    "div",
    { class: "row end" },
    ...places.map((box) => h("label", { class: "faint" }, `${box.id} `, box)),
  );
  const title = faint();
  const element = card(
    "probe",
    "One output",
    [title, hint, where],
    h("div", { class: "probe" }, closeUps, arithmetic.element),
  );

  function pin(pinned) {
    isPinned = pinned;
    hint.textContent = isPinned ? "Pinned: click the map to let go." : "Point at a map; a click pins the place.";
  }
  pin(false);

  const query = new Query("probe", element, (answer, isCurrent) => {
    if (isCurrent) at = answer.at;
    const shifted = (part, ...cells) => cells.map((each, axis) => each.map((place) => place - part.corner[axis]));
    input.show({ ...answer.input, scale: answer.brightness });
    input.mark(...shifted(answer.input, answer.rows, answer.columns));
    output.show(answer.output);
    output.mark(...shifted(answer.output, [answer.at[0]], [answer.at[1]]));
    title.textContent = `of ${answer.label}.`;
    places.forEach((box, axis) => reflect(box, answer.at[axis]));
    arithmetic.show(answer, answer.brightness);
    onAnswer(answer);
  });

  return {
    element,
    update: () => query.ask(picked([...names, "map", "row", "column"])),
    /** Let the pointer and the keys move over `plane`, which shows the map at `index()` of the bank. */
    follow(plane, index) {
      makePointable(plane.element, "The output to work through", {
        size: () => plane.size,
        at: () => at,
        move(cell, how) {
          if (how === "hover" && isPinned) return;
          if (how !== "hover") pin(how === "key" || !isPinned);
          at = cell;
          change({ row: String(cell[0]), column: String(cell[1]), map: String(index()) });
        },
      });
    },
  };
}
