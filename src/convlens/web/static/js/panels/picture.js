import { Query } from "../api.js";
import { paint } from "../colours.js";
import { button, faint, h } from "../dom.js";
import { errorSlot } from "../errors.js";
import { sizeText } from "../numbers.js";
import { adjust, declare, picked, settings } from "../settings.js";
import { fileChooser, putAway } from "../uploads.js";

declare({ picture: "", "picture-name": "" });

function create(choices) {
  const [thumbnail, name, facts] = [h("canvas"), h("b", { id: "picture-name" }), faint()];
  const [choose, input] = fileChooser("picture", "Choose", choices);
  const back = button("✕", () => putAway("picture"), { "aria-label": "Back to the first picture" });

  function draw(photo, isCurrent) {
    paint(thumbnail, photo.levels, photo.scale);
    thumbnail.classList.toggle("bottom-up", photo.bottomUp);
    name.textContent = name.title = photo.name;
    facts.textContent = sizeText(photo.size) + (photo.pages > 1 ? `, first of ${photo.pages} pages` : "");
    // An address of 0.1.0 has no name.
    if (isCurrent && settings.picture && !settings["picture-name"]) adjust({ "picture-name": photo.name });
  }

  function showMissing() {
    name.textContent = name.title = settings["picture-name"];
    facts.textContent = "is missing";
  }

  const query = new Query("photo", thumbnail, draw, { onRefusal: showMissing });
  const file = h("div", { class: "file" }, thumbnail, h("div", {}, name, facts), choose, back, input);
  const hint = faint("Or drop a photo anywhere on the page.");
  return {
    element: h("div", { class: "stack" }, file, errorSlot("picture", choose), hint),
    update() {
      back.hidden = !settings.picture;
      hint.hidden = !back.hidden;
      query.ask(picked(["picture"]));
    },
  };
}

export const picturePanel = { id: "picture", title: "Photo", create };
