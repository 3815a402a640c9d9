// Messages beside the fields that caused them. While that place is out of view, they also float over the page.

import { button, h } from "./dom.js";

const slots = [];
const reports = new Map();
const dismissed = new Set();
const floating = new Map();
let marked = [];
const watcher = new IntersectionObserver(() => redrawMessages(), { threshold: [0, 0.99, 1] });

function messageBox(field, attributes, ...actions) {
  const text = h("span");
  const close = button("", () => dismiss(field), { class: "dismiss", "aria-label": "Dismiss this message" });
  return { text, element: h("div", { class: "error", role: "alert", ...attributes }, text, ...actions, close) };
}

/** The place for a field's messages, to be put beside its `control`. Several panels may have one for a field. */
export function errorSlot(field, control) {
  const slot = { field, control, ...messageBox(field, { id: `${field}-error`, hidden: true }) };
  slots.push(slot);
  watcher.observe(slot.element);
  return slot.element;
}

/**
 * For a field with several controls: its messages go after `place`, and are about `control`. With `locate(error)`,
 * which may return { controls, message }, the error itself decides.
 */
export function moveSlot(field, control, place, locate) {
  const slot = slots.find((each) => each.field === field);
  if (slot.control !== control) place.after(slot.element);
  Object.assign(slot, { control, locate });
}

/** What `source` has to say now: a { field, message }, or nothing. A source that is text reports one-off failures. */
export function report(source, error) {
  if (error) reports.set(source, error);
  else if (!reports.delete(source)) return;
  draw();
}

export function clearReports() {
  reports.clear();
  draw();
}

/** A message that was dismissed comes back if the settings are still wrong after the next change. */
export const forgetDismissals = () => dismissed.clear();

export const redrawMessages = () => reports.size && draw();

/** Whether the server has said that it lacks the field's file. */
export const isLost = (field) => [...reports.values()].some((error) => error.field === field && error.lost);

function dismiss(field) {
  const sources = [...reports].filter(([source, error]) => error.field === field && typeof source === "string");
  sources.forEach(([source]) => reports.delete(source));
  if (!sources.length) dismissed.add(field);
  draw();
}

const isOnPage = ({ element }) => element.isConnected && !element.parentElement.closest("[hidden]");

const slotOf = (field) => slots.find((slot) => slot.field === field && isOnPage(slot));

function draw() {
  // A one-off failure is the latest thing that the user did, so it comes before a standing one.
  const ordered = [...reports].sort(([one], [other]) => (typeof one === "string") - (typeof other === "string"));
  const shown = new Map();
  const controls = [];
  for (const [source, error] of new Map(ordered.map((each) => [each[1].field, each])).values()) {
    const slot = slotOf(error.field);
    const { message = error.message, controls: own = [slot?.control] } = slot?.locate?.(error) ?? {};
    const all = [...own, ...(error.also ?? []).map((field) => slotOf(field)?.control)].filter(Boolean);
    controls.push(...all.map((control) => [control, slot?.element.id]));
    if (typeof source === "string" || !dismissed.has(error.field)) shown.set(error.field, { message, control: own[0] });
  }
  mark(controls);
  for (const slot of slots) {
    const message = slot === slotOf(slot.field) && shown.get(slot.field)?.message;
    slot.element.hidden = !message;
    say(slot, message || "");
  }
  float([...shown].filter(([field]) => !isInView(slotOf(field)?.element)));
}

function mark(controls) {
  for (const [control] of marked) ["aria-invalid", "aria-describedby"].forEach((name) => control.removeAttribute(name));
  for (const [control, id] of (marked = controls)) {
    control.setAttribute("aria-invalid", true);
    if (id) control.setAttribute("aria-describedby", id);
  }
}

function isInView(element) {
  if (!element || element.closest("details:not([open])")) return false;
  const { top, bottom } = element.getBoundingClientRect();
  return top >= Math.max(0, element.closest("aside, main").getBoundingClientRect().top) && bottom <= innerHeight;
}

function float(messages) {
  for (const [field, { element }] of floating) {
    if (messages.some(([other]) => other === field)) continue;
    element.remove();
    floating.delete(field);
  }
  for (const [field, { message, control }] of messages) {
    if (!floating.has(field)) {
      const find = button("Show", () => goTo(floating.get(field).control, slotOf(field).element), { class: "find" });
      floating.set(field, { find, ...messageBox(field, {}, find) });
      document.getElementById("notice").append(floating.get(field).element);
    }
    const box = Object.assign(floating.get(field), { control });
    box.find.hidden = !control;
    say(box, message);
  }
}

function goTo(control, message) {
  while (control.closest("details:not([open])")) control.closest("details:not([open])").open = true;
  control.focus();
  message.scrollIntoView({ block: "nearest" });
}

function say({ text }, message) {
  if (text.textContent !== message) text.textContent = message;
}
