// Numbers as short text.

/** `value` to so many significant digits, with a true minus. */
export function short(value, digits = 3) {
  if (!Number.isFinite(value)) return String(value).replace("Infinity", "∞").replace("-", "−");
  const size = Math.abs(value);
  const rounded = size >= 10 ** digits && size < 1e6 ? Math.round(value) : Number(value.toPrecision(digits));
  const isEveryday = size === 0 || (size >= 1e-4 && size < 1e6);
  const text = isEveryday ? String(rounded) : Number(value.toPrecision(Math.max(1, digits - 2))).toExponential();
  return text.replaceAll("-", "−").replace("e+", "e");
}

/** As many digits as fit in `letters`. */
export function fitted(value, letters) {
  for (const digits of [3, 2, 1]) {
    const text = short(value, digits);
    if (text.length <= letters) return text;
    if (text.replace(/^(−?)0\./, "$1.").length <= letters) return text.replace(/^(−?)0\./, "$1.");
  }
  return Number(value.toPrecision(1)).toExponential().replaceAll("-", "−").replace("e+", "e");
}

export const sizeText = (size) => size.join(" × ");

export const counted = (count, noun, ending = "s") =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : ending}`;
