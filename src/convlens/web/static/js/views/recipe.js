// Taking the result away: as files, as a command, or as Python.

import { post, Query } from "../api.js";
import { button, card, faint, h } from "../dom.js";
import { errorSlot, report } from "../errors.js";
import { waitFor } from "../waiting.js";

function snippet(id, title) {
  const code = h("pre", { id, tabindex: 0 });
  const copy = button(
    "Copy",
    async () => {
      try {
        await navigator.clipboard.writeText(code.textContent);
        copy.textContent = "Copied";
      } catch {
        getSelection().selectAllChildren(code);
        copy.textContent = "Selected: press Ctrl-C";
      }
      setTimeout(() => (copy.textContent = "Copy"), 1500);
    },
    { id: `copy-${id}`, "aria-live": "polite" },
  );
  const element = h("div", { class: "snippet" }, h("div", { class: "row" }, h("h3", {}, title), copy), code);
  return { code, copy, element };
}

async function save(response) {
  const [, encoded, plain] = response.headers.get("content-disposition").match(/filename(?:\*=utf-8''(.*)|="(.*)")/);
  const href = URL.createObjectURL(await response.blob());
  h("a", { href, download: plain ?? decodeURIComponent(encoded) }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** `request()` gives the settings that the file is made from. */
export function downloadButton(kind, label, request, attributes = {}) {
  async function download() {
    report("download", null);
    const body = JSON.stringify({ ...request(), download: kind });
    const refused = (error) => report("download", { ...error, field: "download" });
    await post("download", body, { read: save }).catch(refused);
  }

  const start = () => waitFor("Making the file…", null, download);
  return button(`↓ ${label}`, start, { id: `download-${kind}`, ...attributes });
}

/** `downloads` has a label for each kind of file. Its buttons, Copy and any other `controls` need valid settings. */
export function createRecipe(name, request, { downloads, controls = [], onAnswer }) {
  const buttons = Object.entries(downloads).map(([kind, label]) => downloadButton(kind, label, request));
  const [command, python, note] = [snippet("command", "Command"), snippet("python", "Python"), faint()];
  const snippets = h("div", { class: "snippets" }, command.element, python.element);
  const body = h("div", { class: "stack" }, errorSlot("download"), snippets, note);
  const beside = [faint("at full size"), h("div", { class: "row end" }, ...buttons)];

  function draw(recipe) {
    report("download", null);
    command.code.textContent = recipe.command;
    python.code.textContent = recipe.python;
    note.textContent = recipe.kernelFile
      ? `The kernel is too large to write out: download it as ${recipe.kernelFile}, and run these in its folder.`
      : "Run these in the folder that holds your files.";
    onAnswer?.(recipe);
  }

  const query = new Query(name, snippets, draw, { controls: [...buttons, command.copy, python.copy, ...controls] });
  return {
    element: card("recipe", "Take it with you", beside, body),
    update: () => query.ask(request()),
    withdraw: () => query.withdraw(),
  };
}
