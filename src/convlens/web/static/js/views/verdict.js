// The two ends of a pass: what the network was given, and what it answers.

import { levelsOf } from "../colours.js";
import { faint, h, resized } from "../dom.js";
import { channelOf } from "../grids.js";
import { short, sizeText } from "../numbers.js";
import { Plane } from "../planes.js";

const PREPARED = { mark: "cut out and centred", picture: "resized", face: "resized and levelled" };
const TARGET_SCALE = { low: -1, high: 1, signed: false };
const LEAST_WRITTEN = 0.0005;
const LONGEST_IN_A_COLUMN = 3; // letters

function percent(score) {
  const digits = score >= 0.0995 && score < 0.99 ? 0 : 1;
  return score < LEAST_WRITTEN ? "<0.1%" : score > 1 - LEAST_WRITTEN ? ">99.9%" : `${(100 * score).toFixed(digits)}%`;
}

const showBitmap = (plane, values) => plane.show({ levels: levelsOf(values, TARGET_SCALE), scale: TARGET_SCALE });

function stage(id, content) {
  const [title, note] = [h("b"), faint()];
  const element = h("figure", { id }, h("figcaption", {}, title), content, note);
  return { element, say: (...texts) => ([title.textContent, note.textContent] = texts) };
}

function newScore() {
  const [name, bar, share, target] = [h("b"), h("i"), h("span", { class: "share" }), new Plane()];
  const distance = h("span", { class: "distance faint" });
  const element = h("li", {}, name, h("span", { class: "bar" }, bar), share, target.element, distance);
  return { element, name, bar, share, target, distance };
}

export function createVerdict() {
  const [input, hidden, rows, list] = [new Plane(), new Plane(), [], h("ol", { class: "scores" })];
  const winner = h("output", { id: "winner" });
  const stages = {
    input: stage("prepared", input.element),
    hidden: stage("bitmap", hidden.element),
    scores: stage("scores", list),
    winner: stage("result", winner),
  };

  function showScores({ classes, scores, distances, pictures, winner, blank }) {
    resized(rows, classes.length, list, newScore);
    list.classList.toggle("columns", classes.every((name) => name.length <= LONGEST_IN_A_COLUMN));
    rows.forEach(({ element, name, bar, share, target, distance }, place) => {
      element.classList.toggle("winner", place === winner && !blank);
      name.textContent = name.title = classes[place];
      bar.style.setProperty("--share", blank ? 0 : scores.data[place]);
      share.textContent = blank || scores.data[place] < LEAST_WRITTEN ? "" : percent(scores.data[place]);
      share.title = short(scores.data[place], 6);
      distance.textContent = distances ? short(distances.data[place], distances.data[place] < 10 ? 2 : 1) : "";
      target.element.hidden = !pictures;
      if (pictures) showBitmap(target, channelOf(pictures.targets, place));
    });
  }

  function show(answer) {
    const { classes, total, pictures, blank } = answer;
    input.show(answer.input);
    stages.input.say(`Input, ${sizeText(answer.input.size)}`, PREPARED[answer.form]);
    stages.hidden.element.hidden = !pictures;
    if (pictures) {
      showBitmap(hidden, pictures.values);
      stages.hidden.say(pictures.layer, `as ${sizeText(pictures.values.shape)}`);
    }
    showScores(answer);
    const which = total > classes.length ? `: the best ${classes.length} of ${total.toLocaleString("en")}` : "";
    const rule = pictures ? `Each class's target, and ${pictures.layer}'s distance from it. ` : "";
    stages.scores.say(`Scores${which}`, answer.distances ? `${rule}The nearest wins.` : "");
    stages.winner.element.classList.toggle("wide", classes.some((name) => name.length > LONGEST_IN_A_COLUMN));
    const name = blank ? "?" : classes[answer.winner];
    if (winner.textContent !== name) winner.textContent = name; // a screen reader says each change
    winner.classList.toggle("long", name.length > 2);
    stages.winner.say("Winner", blank ? "The input is blank." : percent(answer.scores.data[answer.winner]));
  }

  return { element: h("div", { class: "verdict-row" }, ...Object.values(stages).map(({ element }) => element)), show };
}
