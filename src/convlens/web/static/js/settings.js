// The settings, all text, which live in the address after the #. Each step that the user takes is an entry in the
// browser's history, so Back undoes it.

const SAVING_MILLISECONDS = 350; // browsers limit how often a page may rewrite its address
const PAUSE_MILLISECONDS = 1200; // in typing, after which the next key starts a step
const defaults = {};
const listeners = [];
export const settings = {};
let saving;
let isStepOpen = false; // one drag, or one burst of typing, is one step
let isKeyHeld = false;
let lastInput = 0;
let place = history.state?.place ?? 0; // of this entry, among those of the explorer
let lastPlace = place;
history.replaceState({ place }, "");

/** Each panel and view declares its own settings. A list stands for a setting that repeats. */
export function declare(values) {
  Object.assign(defaults, values);
  load();
}

/** A step that Back undoes. */
export function change(values) {
  const isNew = Object.entries(values).some(([name, value]) => !isSame(value, settings[name]));
  if (isNew && !isStepOpen) {
    if (saving) save();
    Object.assign(settings, values);
    lastPlace = ++place;
    history.pushState({ place }, "", address());
    isStepOpen = true;
  }
  adjust(values);
}

/** A change that is no step of its own: one that the page makes, or a look at another place. */
export function adjust(values) {
  Object.assign(settings, values);
  refresh();
  saving ??= setTimeout(save, SAVING_MILLISECONDS);
}

export const refresh = () => listeners.forEach((listener) => listener());

export const onChange = (listener) => listeners.push(listener);

export const picked = (names) => Object.fromEntries(names.map((name) => [name, settings[name]]));

export const endStep = () => (isStepOpen = false);

/** Whether there is a step to undo (-1) or to redo (1). */
export const canGo = (steps) => place + steps >= 0 && place + steps <= lastPlace;

export function go(steps) {
  if (!canGo(steps)) return;
  if (saving) save();
  place += steps; // at once, so that a quick second press cannot leave the page
  history.go(steps);
}

const isSame = (one, other) => JSON.stringify(one) === JSON.stringify(other);

function load() {
  const given = new URLSearchParams(location.hash.slice(1));
  for (const [name, usual] of Object.entries(defaults)) {
    settings[name] = !given.has(name) ? usual : Array.isArray(usual) ? given.getAll(name) : given.get(name);
  }
}

function address() {
  const changed = Object.keys(defaults).filter((name) => !isSame(settings[name], defaults[name]));
  const pairs = changed.flatMap((name) => [settings[name]].flat().map((value) => [name, value]));
  const hash = String(new URLSearchParams(pairs)).replaceAll("%3A", ":").replaceAll("%2C", ",");
  return hash ? `#${hash}` : location.pathname;
}

function save() {
  saving = clearTimeout(saving);
  history.replaceState(history.state, "", address());
}

addEventListener("popstate", ({ state }) => {
  saving = clearTimeout(saving);
  place = state?.place ?? place + 1; // an address that was typed in has no state yet
  lastPlace = state ? Math.max(lastPlace, place) : place;
  history.replaceState({ place }, "");
  endStep();
  load();
  if (document.activeElement.matches("input, textarea")) document.activeElement.blur(); // it would keep what was typed
  refresh();
});
for (const name of ["pointerdown", "click", "paste"]) addEventListener(name, endStep, true);
// Browsers keep few entries, and a step for each notch of a slider, or each repeat of a held key,
// would push all earlier steps out.
for (const name of ["keydown", "keyup"]) addEventListener(name, ({ repeat }) => (isKeyHeld = repeat), true);
addEventListener("change", ({ target }) => isKeyHeld || target.type === "range" || endStep(), true);
addEventListener("focusin", ({ target }) => target.matches("input, textarea") && endStep(), true);
addEventListener(
  "input",
  ({ timeStamp }) => {
    if (timeStamp - lastInput > PAUSE_MILLISECONDS) endStep();
    lastInput = timeStamp;
  },
  true,
);
// The user may be about to copy the address, or to press Back.
addEventListener("blur", () => saving && save());
document.documentElement.addEventListener("pointerleave", () => saving && save());
