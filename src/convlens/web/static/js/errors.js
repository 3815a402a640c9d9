// Messages beside the fields that caused them. One whose field is not on screen goes above the view.

import { h } from "./dom.js";

const slots = new Map();
const reports = new Map();

/** The place for a field's messages, to be put beside its `control`. */
export function errorSlot(field, control) {
  const element = h("p", { class: "error", role: "alert", id: `${field}-error` });
  slots.set(field, { element, control });
  control?.setAttribute("aria-describedby", element.id);
  return element;
}

/** For a field with several controls: its messages go after `place`, and are about `control`. */
export function moveSlot(field, control, place) {
  const slot = slots.get(field);
  if (slot.control === control) return;
  slot.control?.removeAttribute("aria-invalid");
  slot.control?.removeAttribute("aria-describedby");
  slot.control = control;
  control.setAttribute("aria-describedby", slot.element.id);
  place.after(slot.element);
}

/** What `source` has to say now: a { field, message }, or nothing. */
export function report(source, error) {
  if (error) reports.set(source, error);
  else if (!reports.delete(source)) return;
  draw();
}

export function clearReports() {
  reports.clear();
  draw();
}

function draw() {
  const messages = new Map([...reports.values()].map(({ field, message }) => [field, message]));
  const homeless = new Map(messages);
  for (const [field, { element, control }] of slots) {
    const message = messages.get(field) ?? "";
    if (message && element.isConnected && !element.closest("[hidden]")) {
      homeless.delete(field);
      element.closest("details")?.setAttribute("open", "");
    }
    say(element, message);
    control?.setAttribute("aria-invalid", Boolean(message));
  }
  say(document.getElementById("notice"), [...homeless.values()].join(" "));
}

function say(element, message) {
  if (element.textContent !== message) element.textContent = message;
}
