// Talking to the server, which does all the computing.

import { report } from "./errors.js";
import { refresh, settings } from "./settings.js";
import { busyWith, startWaiting } from "./waiting.js";

const ARRAYS = { u1: Uint8Array, f8: Float64Array };
// With two, one slow answer holds nothing up, and a drag cannot queue work for settings that it has left behind.
const MOST_IN_FLIGHT = 2;
// It names this page's own host, since localhost and 127.0.0.1 do not share cookies.
const LOCKED =
  `This browser does not have the explorer's secret. In another tab, open ${location.origin}/?token=… ` +
  "with the token that convlens serve printed in its terminal. Then reload this page.";
const queries = [];
let run; // of the server

/** The reverse of wire.py: an array becomes { data, shape }. */
function unpacked(buffer) {
  const length = new DataView(buffer).getUint32(0, true);
  return JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 4, length)), (_, value) => {
    if (!ARRAYS[value?.array]) return value;
    const count = value.shape.reduce((product, side) => product * side, 1);
    return { shape: value.shape, data: new ARRAYS[value.array](buffer, 4 + length + value.at, count) };
  });
}

const answerOf = async (response) => unpacked(await response.arrayBuffer());

/** What `read` makes of the response. Any failure is thrown as { field, message }. */
export async function post(path, body, { read = answerOf, signal } = {}) {
  let refusal;
  try {
    const response = await fetch(`api/${path}`, { method: "POST", body, signal });
    noteRun(response.headers.get("convlens-run"));
    if (response.ok) return await read(response);
    if (response.status === 422) refusal = await answerOf(response);
    else if (response.status === 403) refusal = { field: "page", message: LOCKED };
    else refusal = { field: "page", message: `The server failed (${response.status}); its terminal says why.` };
  } catch {
    refusal = { field: "page", message: "The server does not answer. Is convlens serve still running?" };
  }
  const name = refusal.lost && settings[`${refusal.field}-name`];
  if (name) refusal.message = `This address needs the ${refusal.field} ${name}. Drop it in again, or choose it.`;
  throw refusal;
}

/** After a restart the server may have other files, so nothing on screen can be trusted. */
function noteRun(heard) {
  const isRestart = heard && run && heard !== run;
  run = heard ?? run;
  if (!isRestart) return;
  forgetAnswers();
  refresh();
}

const painted = () => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));

/** One of the server's queries, asked again whenever what it depends on changes. */
export class Query {
  #wanted = null;
  #asked = null;
  #inFlight = 0;
  #sent = 0;
  #shown = 0;
  #isValid = false; // the last answer was no refusal
  #stopWaiting = null;

  /**
   * `draw(answer, isCurrent)` never gets an answer older than its last. After a refusal, or in a long wait, `element`
   * fades and `controls` are off. Other queries wait until an `urgent` one's answer is on screen.
   */
  constructor(name, element, draw, { urgent = false, controls = [], onRefusal } = {}) {
    Object.assign(this, { name, element, draw, urgent, controls, onRefusal });
    this.#enable(false);
    queries.push(this);
  }

  ask(request) {
    const body = JSON.stringify(request);
    if (body !== this.#wanted && !this.#stopWaiting) this.#wait(true);
    this.#wanted = body;
    if (body === this.#asked && !this.#inFlight) this.#wait(false);
    if (this.urgent || !queries.some((each) => each.urgent && each.#inFlight)) this.#catchUp();
  }

  /** Drop the answers that are on their way and any message, and take the next request as new. */
  withdraw() {
    this.#wanted = this.#asked = null;
    this.#shown = this.#sent;
    this.#wait(false);
    report(this, null);
  }

  #enable(isOn) {
    this.controls.forEach((control) => (control.disabled = !isOn));
  }

  /** End the wait for an answer, and perhaps start the next. */
  #wait(isOn) {
    this.#stopWaiting?.();
    const onLate = (isLate) => this.#enable(this.#isValid && !isLate);
    this.#stopWaiting = isOn ? startWaiting({ element: this.element, onLate }) : null;
  }

  #catchUp() {
    if (this.#wanted === this.#asked || this.#inFlight >= MOST_IN_FLIGHT) return;
    busyWith(async () => {
      const { urgent } = this;
      await this.#send(this.#wanted);
      if (!urgent) return;
      await painted();
      queries.forEach((each) => each.#catchUp());
    });
  }

  async #send(body) {
    const ticket = ++this.#sent;
    this.#asked = body;
    this.#inFlight++;
    const { answer, error } = await post(`ask/${this.name}`, body).then(
      (answer) => ({ answer }),
      (error) => ({ error }),
    );
    this.#inFlight--;
    const isCurrent = body === this.#wanted;
    this.#catchUp();
    const isOver = this.#wanted === this.#asked && !this.#inFlight;
    if (ticket <= this.#shown || (error && !isCurrent)) return isOver && this.#wait(false);
    this.#wait(!isCurrent);
    this.#enable((this.#isValid = !error));
    if (error?.field === "page") this.#wanted = this.#asked = null; // the same request is worth another try
    this.#shown = ticket;
    report(this, error);
    this.element?.classList.toggle("stale", Boolean(error));
    if (answer) this.draw(answer, isCurrent);
    else if (error.field !== "page") this.onRefusal?.(error);
  }
}

export const forgetAnswers = () => queries.forEach((query) => query.withdraw());
