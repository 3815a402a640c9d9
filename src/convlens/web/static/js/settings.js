// The settings, all text, which live in the address after the #.

const defaults = {};
const listeners = [];
export const settings = {};
let saving;

/** Each panel and view declares its own settings. A list stands for a setting that repeats. */
export function declare(values) {
  Object.assign(defaults, values);
  load();
}

export function change(values) {
  Object.assign(settings, values);
  listeners.forEach((listener) => listener());
  // Browsers limit how often a page may rewrite its address.
  saving ??= setTimeout(save, 350);
}

export const onChange = (listener) => listeners.push(listener);

export const picked = (names) => Object.fromEntries(names.map((name) => [name, settings[name]]));

function load() {
  const given = new URLSearchParams(location.hash.slice(1));
  for (const [name, usual] of Object.entries(defaults)) {
    settings[name] = !given.has(name) ? usual : Array.isArray(usual) ? given.getAll(name) : given.get(name);
  }
}

function save() {
  clearTimeout(saving);
  saving = undefined;
  const changed = Object.keys(defaults).filter(
    (name) => JSON.stringify(settings[name]) !== JSON.stringify(defaults[name]),
  );
  const pairs = changed.flatMap((name) => [settings[name]].flat().map((value) => [name, value]));
  const hash = String(new URLSearchParams(pairs)).replaceAll("%3A", ":").replaceAll("%2C", ",");
  history.replaceState(null, "", hash ? `#${hash}` : location.pathname);
}

addEventListener("hashchange", () => {
  load();
  document.activeElement.blur(); // a field that has the focus keeps what was typed
  change({});
});
addEventListener("blur", () => saving && save()); // the user may be about to copy the address
