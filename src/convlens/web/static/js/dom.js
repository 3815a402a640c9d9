// Building elements. Text only ever becomes text nodes, so no name or pasted kernel can become markup.

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...children);
  return element;
}

export const h = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const button = (label, onclick, attributes = {}) =>
  h("button", { type: "button", onclick, ...attributes }, label);

export const option = (value, label = value) => h("option", { value }, label);

export const textBox = (attributes) =>
  h("input", { type: "text", autocomplete: "off", autocapitalize: "off", spellcheck: "false", ...attributes });

export const isNarrow = matchMedia("(max-width: 820px)").matches;

export const faint = (...children) => h("span", { class: "faint" }, ...children);

/** A titled section. `beside` follows the title. */
export const card = (id, title, beside, ...body) =>
  h("section", { class: "card", id }, h("header", {}, h("h2", {}, title), ...beside), ...body);

/** Set a control's value, unless the user is typing in it. */
export function reflect(control, value) {
  const isTyping = control === document.activeElement && control.matches("textarea, [type=text], [type=number]");
  if (!isTyping && control.value !== String(value)) control.value = value;
}

/** Keep `count` items, reusing those that exist, so that focus stays where it is. */
export function resized(items, count, parent, make) {
  while (items.length > count) items.pop().element.remove();
  while (items.length < count) {
    items.push(make(items.length));
    parent.append(items.at(-1).element);
  }
}
