// Puts the panels and views on the page, and keeps those on screen up to date.

import { forgetAnswers, post } from "./api.js";
import { darkScheme } from "./colours.js";
import { button, h, isNarrow } from "./dom.js";
import { clearReports, forgetDismissals, report } from "./errors.js";
import { change, declare, onChange, refresh, settings } from "./settings.js";
import { undoButtons } from "./undo.js";
import { acceptDrops } from "./uploads.js";
import { VIEWS } from "./views/index.js";

const [nav, aside, main] = ["nav", "aside", "main"].map((tag) => document.querySelector(tag));

function start(choices) {
  declare({ view: VIEWS[0].id });
  const panels = [...new Set(VIEWS.flatMap((view) => view.panels))].map((panel) => {
    const { element, update } = panel.create(choices);
    const open = !isNarrow || Boolean(panel.essential);
    const frame = h(
      "details",
      { class: "panel", id: `${panel.id}-panel`, open },
      h("summary", {}, panel.title),
      element,
    );
    return { panel, frame, update };
  });
  const views = VIEWS.map((view) => {
    const { element, update, leave } = view.create(choices);
    const tab = button(view.title, () => change({ view: view.id }));
    return { view, tab, frame: h("div", { class: "view", id: `${view.id}-view` }, ...[element].flat()), update, leave };
  });
  nav.append(...views.map(({ tab }) => tab));
  document.getElementById("history").append(...undoButtons());

  let current;
  function update() {
    const wanted = views.find(({ view }) => view.id === settings.view) ?? views[0];
    const used = wanted.view.panels.map((panel) => panels.find((each) => each.panel === panel));
    if (wanted !== current) {
      current?.leave?.();
      current = wanted;
      views.forEach(({ tab }) => tab.setAttribute("aria-current", tab === current.tab));
      main.replaceChildren(current.frame);
      aside.replaceChildren(...used.map(({ frame }) => frame));
      [main, aside, document.documentElement].forEach((each) => (each.scrollTop = 0));
      forgetAnswers();
      clearReports();
    }
    forgetDismissals();
    // The server answers in turn, and the view is what the user is waiting for.
    [current, ...used].forEach((part) => part.update());
  }

  onChange(update);
  darkScheme.addEventListener("change", () => {
    forgetAnswers();
    update();
  });
  document.getElementById("skip").addEventListener("click", () => main.focus());
  acceptDrops(choices);
  refresh();
}

post("ask/choices", "{}").then(start, (error) => report("start", error));
