// The server sends levels from 0 to 254 along a scale, and 255 for no data. These are their colours.

export const darkScheme = matchMedia("(prefers-color-scheme: dark)");
const TOP = 254;
const MISSING = [143, 209, 158];
const STOPS = {
  grey: ["000000", "ffffff"],
  // Zero has the colour of the page, in either scheme.
  signed: ["0b3d78", "2a71b2", "6bacd1", "c2ddec", "f9f9f9", "fbccb4", "e48066", "ba2832", "7a0622"],
  signedDark: ["cfeaff", "6db6f7", "2f7cc9", "1f4370", "15171d", "6b2a2a", "c8483c", "f78c6b", "ffdcc4"],
  quiet: ["1f4370", "f9f9f9", "343b4a"],
  quietDark: ["9cc8f0", "15171d", "c5ccdb"],
  gain: ["000004", "2c115f", "721f81", "b73779", "f1605d", "feb078", "fcfdbf"],
};

function ramp(stops) {
  const points = stops.map((hex) => hex.match(/../g).map((pair) => parseInt(pair, 16)));
  const bytes = new Uint8ClampedArray(4 * 256).fill(255);
  for (let level = 0; level <= TOP; level++) {
    const place = (level / TOP) * (points.length - 1);
    const [from, to] = [points[Math.floor(place)], points[Math.ceil(place)]];
    bytes.set(
      from.map((start, channel) => start + (to[channel] - start) * (place % 1)),
      4 * level,
    );
  }
  bytes.set(MISSING, 4 * (TOP + 1));
  return bytes;
}

const RAMPS = Object.fromEntries(Object.entries(STOPS).map(([name, stops]) => [name, ramp(stops)]));

function paletteOf(scale) {
  const name = scale.palette ?? (scale.signed ? "signed" : "grey");
  return (darkScheme.matches && RAMPS[`${name}Dark`]) || RAMPS[name];
}

function levelOf(value, { low, high }) {
  return Number.isFinite(value) ? Math.round(TOP * Math.min(1, Math.max(0, (value - low) / (high - low)))) : TOP + 1;
}

export const levelsOf = ({ data, shape }, scale) => ({ shape, data: Uint8Array.from(data, (x) => levelOf(x, scale)) });

/** A scale around zero for these values. `slack` keeps its ends, which are too strong to print on, out of use. */
export function signedScale(values, slack = 1.5) {
  const reach = slack * (values.reduce((most, x) => (Number.isFinite(x) ? Math.max(most, Math.abs(x)) : most), 0) || 1);
  return { low: -reach, high: reach, signed: true };
}

/** Give a cell its value's colour, and text that can be read on it. */
export function tint(cell, value, scale) {
  const start = 4 * levelOf(value, scale);
  const [red, green, blue] = paletteOf(scale).subarray(start, start + 3);
  cell.style.backgroundColor = `rgb(${red} ${green} ${blue})`;
  cell.style.color = 0.3 * red + 0.6 * green + 0.1 * blue < 125 ? "#fff" : "#000";
}

/** Levels (H, W) or (1, H, W) through the scale's palette, or (3, H, W) as red, green and blue. */
export function paint(canvas, { data, shape }, scale, padded) {
  const [height, width] = shape.slice(-2);
  const count = height * width;
  const picture = new ImageData(width, height);
  if (data.length === count) {
    const [pixels, palette] = [picture.data, paletteOf(scale)].map((bytes) => new Uint32Array(bytes.buffer));
    for (let place = 0; place < count; place++) pixels[place] = palette[data[place]];
  } else {
    picture.data.fill(255);
    for (let channel = 0; channel < 3; channel++) {
      for (let place = 0; place < count; place++) picture.data[4 * place + channel] = data[channel * count + place];
    }
  }
  padded?.data.forEach((isPadding, place) => isPadding && markPadding(picture.data, place, width));
  put(canvas, picture);
}

/** Bytes (H, W, 3) as red, green and blue, or (H, W, 1) as grey. */
export function paintColours(canvas, { data, shape: [height, width, channels] }) {
  const picture = new ImageData(width, height);
  const pixels = new Uint32Array(picture.data.buffer);
  const [green, blue] = channels === 3 ? [1, 2] : [0, 0];
  for (let place = 0, at = 0; place < pixels.length; place++, at += channels) {
    pixels[place] = data[at] | (data[at + green] << 8) | (data[at + blue] << 16) | 0xff000000;
  }
  put(canvas, picture);
}

function put(canvas, picture) {
  const { width, height } = picture;
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  canvas.getContext("2d", { alpha: false }).putImageData(picture, 0, 0);
}

function markPadding(bytes, place, width) {
  const share = (place + Math.floor(place / width) * (1 - (width % 2))) % 2 ? 0.55 : 0.35; // a chequerboard
  [179, 107, 255].forEach((violet, channel) => {
    bytes[4 * place + channel] += share * (violet - bytes[4 * place + channel]);
  });
}
