// A small matrix, with the window stepping across it.

import { Query } from "../api.js";
import { Arithmetic } from "../arithmetic.js";
import { signedScale } from "../colours.js";
import { button, card, faint, h, reflect } from "../dom.js";
import { errorSlot } from "../errors.js";
import { Grid, LEAST_CELL } from "../grids.js";
import { sizeText } from "../numbers.js";
import { KERNEL, kernelPanel } from "../panels/kernel.js";
import { SLIDING, slidingPanel } from "../panels/sliding.js";
import { makePointable } from "../pointing.js";
import { adjust, change, declare, picked, settings } from "../settings.js";

declare({ matrix: "", step: "0" });
const MILLISECONDS_A_STEP = 700;

/** The server's numbers, written into the formula. */
function formulas([rows, columns]) {
  const line = (name, ...parts) => [h("dt", {}, name), h("dd", {}, ...parts)];
  const filled = (name, { size, before, after, span, stride, out }) =>
    line(name, `⌊(${size} + ${before} + ${after} − ${span}) / ${stride}⌋ + 1 = `, h("b", {}, out));
  const span = ({ taps, dilation, span }) => `(${taps} − 1) × ${dilation} + 1 = ${span}`;
  return [
    ...line("Outputs", faint("⌊(n + pad + pad − span) / stride⌋ + 1")),
    ...filled("Rows", rows),
    ...filled("Columns", columns),
    ...line("Span", faint("(kernel − 1) × dilation + 1")),
    ...line("Down", span(rows)),
    ...line("Across", span(columns)),
  ];
}

/** The largest cells at which both grids fit: side by side over the arithmetic, or one above the other. */
function cellFor([rows, columns], [outRows, outColumns], width) {
  const beside = Math.min((width - 110) / (columns + outColumns), Math.max(280, innerHeight - 450) / rows);
  const above = Math.min((width - 10) / columns, (innerHeight - 300) / (rows + outRows));
  return Math.max(LEAST_CELL, Math.min(50, Math.floor(Math.max(beside, above)) - 2));
}

/** A grid that is too large for the screen scrolls inside its figure. */
function keepMarkInView(grid) {
  const [marked, figure] = [grid.element.querySelectorAll(".marked"), grid.element.parentElement];
  if (!marked.length) return;
  const [first, last, box] = [marked[0], marked[marked.length - 1], figure].map((each) => each.getBoundingClientRect());
  const shift = (start, end) => Math.min(first[start] - box[start] - 30, Math.max(0, last[end] - box[end] + 20));
  figure.scrollBy(shift("left", "right"), shift("top", "bottom"));
}

function createPlayer() {
  let timer;
  const slider = h("input", { type: "range", id: "step", min: 0, value: 0, "aria-label": "Step" });
  const count = faint();
  const go = (step) => adjust({ step: String((step + Number(slider.max) + 1) % (Number(slider.max) + 1)) });
  const move = (steps) => go(Math.min(Number(settings.step) || 0, slider.max) + steps);
  const play = button("Play", () => (timer ? pause() : start()), { class: "primary", id: "play" });

  function start() {
    move(1);
    timer = setInterval(() => move(1), MILLISECONDS_A_STEP);
    play.textContent = "Pause";
  }

  function pause() {
    timer = clearInterval(timer);
    play.textContent = "Play";
  }

  function jump(step) {
    pause();
    go(step);
  }

  slider.addEventListener("input", () => jump(slider.valueAsNumber));
  const stepper = (label, steps) => button(label, () => (pause(), move(steps)), { id: label.toLowerCase() });
  return {
    element: h("div", { class: "row player end" }, play, stepper("Back", -1), stepper("Next", 1), slider, count),
    pause,
    jump,
    show(step, total, isCurrent) {
      slider.max = total - 1;
      if (isCurrent) slider.value = step;
      count.textContent = `${step + 1} of ${total}`;
    },
  };
}

function create() {
  let at = [0, 0];
  const [input, output, player] = [new Grid(), new Grid(), createPlayer()];
  const [inputSize, outputSize, label, place] = [faint(), faint(), faint(), faint()];
  const arithmetic = new Arithmetic({ cell: 46, room: 240, font: 14 });
  const formula = h("dl", { class: "formulas", id: "formula" });
  const matrix = h("textarea", {
    id: "matrix",
    rows: 6,
    spellcheck: "false",
    "aria-label": "The input matrix",
    oninput: () => change({ matrix: matrix.value }),
  });
  makePointable(output.element, "The output to work through", {
    size: () => output.size,
    at: () => at,
    move: (cell, how) => how !== "hover" && player.jump((at = cell)[0] * output.size[1] + cell[1]),
  });

  const figure = (id, name, size, grid) =>
    h("figure", { id }, h("figcaption", {}, h("b", {}, `${name} `), size), grid.element);
  const board = h(
    "div",
    { class: "board" },
    figure("small-input", "Input", inputSize, input),
    h("span", { class: "sign" }, "→"),
    figure("small-output", "Output", outputSize, output),
  );
  const results = h(
    "div",
    { class: "view" },
    card("board", "The window, step by step", [label, player.element], board),
    h(
      "div",
      { class: "side-by-side" },
      card("step-sum", "This output", [place], arithmetic.element),
      card("size", "Size of the output", [], formula),
    ),
  );

  results.firstChild.classList.add("lead");

  const query = new Query("steps", results, (answer, isCurrent) => {
    const [rows, columns] = answer.axes;
    const cell = cellFor(answer.input.values.shape, answer.output.shape, board.clientWidth);
    const sizes = { cell, font: 16, room: Infinity };
    const scale = { ...signedScale(answer.input.values.data, 2.4), palette: "quiet" };
    const isPadded = answer.input.padded.data.includes(1);
    if (isCurrent) at = answer.at;
    input.show(answer.input.values, { ...sizes, scale, padded: answer.input.padded });
    input.mark(
      answer.rows.map((row) => row + rows.before),
      answer.columns.map((column) => column + columns.before),
    );
    output.show(answer.output, sizes);
    output.mark([answer.at[0]], [answer.at[1]]);
    output.cells.forEach(({ element }, step) => element.classList.toggle("ahead", step > answer.step));
    [input, output].forEach(keepMarkInView);
    inputSize.textContent =
      sizeText([rows.size, columns.size]) + (isPadded ? `, padded to ${sizeText(input.size)}` : "");
    outputSize.textContent = sizeText(output.size);
    label.textContent = `with ${answer.label}`;
    place.textContent = `row ${answer.at[0]}, column ${answer.at[1]}`;
    player.show(answer.step, answer.output.data.length, isCurrent);
    arithmetic.show(answer, scale);
    formula.replaceChildren(...formulas(answer.axes));
    if (!settings.matrix) reflect(matrix, answer.cells.map((row) => row.join(" ")).join("\n"));
  });

  const own = h("div", { class: "stack" }, matrix, errorSlot("matrix", matrix));
  return {
    element: [results, card("small-matrix", "Your own input", [faint("type or paste a matrix")], own)],
    leave: player.pause,
    update() {
      if (settings.matrix) reflect(matrix, settings.matrix);
      query.ask(picked([...KERNEL, ...SLIDING, "map", "matrix", "step"]));
    },
  };
}

export const stepsView = { id: "steps", title: "Step by step", panels: [kernelPanel, slidingPanel], create };
