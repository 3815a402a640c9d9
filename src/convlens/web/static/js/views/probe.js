// The output under the pointer: where its window lies, and its arithmetic.

import { Query } from "../api.js";
import { Arithmetic } from "../arithmetic.js";
import { card, faint, h, reflect } from "../dom.js";
import { Plane } from "../planes.js";
import { makePointable } from "../pointing.js";
import { change, declare, picked, settings } from "../settings.js";

declare({ row: "", column: "" }); // the pinned place

const BOTTOM_UP = " Row 0 is the picture's lowest, so the window is upside down.";

export const isPinned = () => Boolean(settings.row || settings.column);

/** `onAnswer` hears where the window lies. */
export function createProbe(names, onAnswer) {
  let at = [0, 0];
  let hovered; // pointing changes no setting, so it never switches the kernel that is edited
  const hint = h("span", { class: "faint hint" });
  const arithmetic = new Arithmetic({ cell: 44, room: 175, heat: 142 });
  const [input, output] = [new Plane(), new Plane()];
  const typed = () => change(Object.fromEntries(places.map((box) => [box.id, box.value])));
  const places = ["row", "column"].map((name) =>
    h("input", { type: "number", id: name, min: 0, oninput: typed }),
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

  const query = new Query("probe", element, (answer, isCurrent) => {
    if (isCurrent) at = answer.at;
    const shifted = (part, ...cells) => cells.map((each, axis) => each.map((place) => place - part.corner[axis]));
    const { bottomUp } = answer;
    input.show({ ...answer.input, scale: answer.brightness, bottomUp });
    input.mark(...shifted(answer.input, answer.rows, answer.columns));
    output.show({ ...answer.output, bottomUp });
    output.mark(...shifted(answer.output, [answer.at[0]], [answer.at[1]]));
    title.textContent = `of ${answer.label}.${bottomUp ? BOTTOM_UP : ""}`;
    places.forEach((box, axis) => reflect(box, answer.at[axis]));
    arithmetic.show(answer, answer.brightness);
    onAnswer(answer);
  });

  /** `map` is the one under the pointer. After any change of the settings, it is the chosen one again. */
  function update(map = settings.map) {
    if (isPinned() || hovered?.picture !== settings.picture) hovered = picked(["picture"]);
    hint.textContent = isPinned() ? "Pinned: click the map to let go." : "Point at a map; a click pins the place.";
    query.ask({ ...picked([...names, "row", "column"]), ...hovered.place, map });
  }

  const reveal = () => arithmetic.element.scrollIntoView({ block: "nearest" });

  function move(cell, map, how, isTouch) {
    if (how === "hover" && isPinned()) return;
    at = cell;
    const place = { row: String(cell[0]), column: String(cell[1]) };
    // A finger cannot point without a tap, so each tap pins.
    const letsGo = how === "click" && !isTouch && isPinned() && map === settings.map;
    if (letsGo) change({ row: "", column: "" });
    if (letsGo || how === "hover") {
      hovered.place = place;
      return update(map);
    }
    change({ ...place, map });
    if (how === "click") reveal();
  }

  return {
    element,
    update,
    reveal,
    /** Let the pointer and the keys move over `plane`, which shows the map at `index()` of the bank. */
    follow(plane, index) {
      makePointable(plane.element, "The output to work through", {
        size: () => plane.size,
        at: () => at,
        move: (cell, how, isTouch) => move(cell, String(index()), how, isTouch),
      });
    },
  };
}
