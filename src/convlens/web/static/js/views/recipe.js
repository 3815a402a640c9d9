// Taking the result away: as files, as a command, or as Python.

import { busyWith, post, Query } from "../api.js";
import { button, card, faint, h } from "../dom.js";
import { errorSlot, report } from "../errors.js";
import { picked } from "../settings.js";

const DOWNLOADS = { npy: "All maps, .npy", tif: "All maps, .tif", png: "This map, .png", kernel: "Kernel, .npy" };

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
  return { code, element: h("div", { class: "snippet" }, h("div", { class: "row" }, h("h3", {}, title), copy), code) };
}

async function save(response) {
  const [, encoded, plain] = response.headers.get("content-disposition").match(/filename(?:\*=utf-8''(.*)|="(.*)")/);
  const href = URL.createObjectURL(await response.blob());
  h("a", { href, download: plain ?? decodeURIComponent(encoded) }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export function createRecipe(names) {
  async function download(kind) {
    report("download", null);
    const request = JSON.stringify({ ...picked([...names, "map"]), download: kind });
    await post("download", request, save).catch((error) => report("download", { ...error, field: "download" }));
  }

  const buttons = Object.entries(DOWNLOADS).map(([kind, label]) =>
    button(`↓ ${label}`, () => busyWith(() => download(kind)), { id: `download-${kind}` }),
  );
  const [command, python, note] = [snippet("command", "Command"), snippet("python", "Python"), faint()];
  const snippets = h("div", { class: "snippets" }, command.element, python.element);
  const body = h("div", { class: "stack" }, errorSlot("download"), snippets, note);
  const element = card(
    "recipe",
    "Take it with you",
    [faint("at full size"), h("div", { class: "row end" }, ...buttons)],
    body,
  );
  const query = new Query("recipe", snippets, (recipe) => {
    report("download", null);
    command.code.textContent = recipe.command;
    python.code.textContent = recipe.python;
    note.textContent = recipe.kernelFile
      ? `The kernel is too large to write out: download it as ${recipe.kernelFile}, and run these in its folder.`
      : "Run these in the folder that holds your files.";
  });
  return { element, update: () => query.ask(picked(names)) };
}
