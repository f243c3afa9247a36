// What a view watches is asked for again and again, for as long as the view is drawn and the tab can be seen.

import { call } from "./manager.js";
import { redraw, redrawPolitely } from "./screen.js";

const USUAL_SECONDS = 3;
const PATIENCE_SECONDS = 15;
const SECONDS_AFTER = { silence: 3, refusal: 30 };
// A busy manager is asked less often: one question may take this share of the time.
const MOST_OF_THE_TIME = 0.1;

const watches = new Map();
let wanted = new Set();

class Watch {
  value;
  error;
  #question;
  #round = 0;
  #timer;

  /** The last answer stays until the next comes, so that a new filter or page does not blank the view. */
  follow(question, load, seconds) {
    Object.assign(this, { load, seconds });
    if (question === this.#question) return;
    this.#question = question;
    this.ask(redraw);
  }

  async ask(show) {
    this.stop();
    const [round, began, hadFailed] = [this.#round, performance.now(), Boolean(this.error)];
    const outcome = await this.load().then(
      (value) => ({ value, error: undefined }),
      (error) => ({ error }),
    );
    if (round !== this.#round) return;
    Object.assign(this, outcome);
    const seconds = this.error ? SECONDS_AFTER[this.error.isPassing ? "silence" : "refusal"] : this.seconds;
    const pause = Math.max(seconds * 1000, Math.min((performance.now() - began) / MOST_OF_THE_TIME, 30_000));
    this.#timer = setTimeout(() => document.hidden || this.ask(redrawPolitely), pause);
    (hadFailed === Boolean(this.error) ? show : redraw)();
  }

  stop() {
    this.#round += 1;
    clearTimeout(this.#timer);
  }
}

/** Gives `{value, error}`, both undefined until the manager has answered. A `name` tells two of one route apart. */
export function watch(route, body = null, { seconds = USUAL_SECONDS, name = route } = {}) {
  if (!watches.has(name)) watches.set(name, new Watch());
  wanted.add(name);
  watches.get(name).follow(JSON.stringify(body), () => call(route, body, PATIENCE_SECONDS), seconds);
  return watches.get(name);
}

/** Whatever `draw` does not watch is no longer asked for. */
export function watching(draw) {
  wanted = new Set();
  const drawn = draw();
  forget((name) => !wanted.has(name));
  return drawn;
}

export function forget(isMeant) {
  for (const name of [...watches.keys()].filter(isMeant)) {
    watches.get(name).stop();
    watches.delete(name);
  }
}

export function failures() {
  return [...wanted].map((name) => watches.get(name).error).filter(Boolean);
}

export function refresh(show = redraw) {
  for (const each of watches.values()) each.ask(show);
}

document.addEventListener("visibilitychange", () => document.hidden || refresh(redrawPolitely));
