// Hold, release and remove, for one job or a whole batch.

import { html, nothing } from "../core/html.js";
import { call } from "../core/manager.js";
import { capital, countOf } from "../core/words.js";
import { act, ask } from "../parts/dialog.js";

const DONE = { hold: "Held", release: "Released", remove: "Removed" };
const WARNINGS = {
  hold: "What is running stops, and loses the work since its last checkpoint. Nothing starts until you release it.",
  remove: "What has not finished stops, leaves the queue and delivers no result. This cannot be undone.",
};

/** `what` follows the verb in a question, as in "Hold job 12.0?". */
export function jobButtons(verbs, what, patterns) {
  // To the manager, no patterns means all of the caller's jobs.
  if (!patterns.length) return nothing;

  function begin(verb) {
    const deed = async () => {
      const jobs = await call("jobs/act", { verb, selection: { patterns } });
      return jobs.length ? `${DONE[verb]} ${countOf(jobs.length, "job")}.` : `No job was left to ${verb}.`;
    };
    if (verb === "release") return act(deed);
    const title = `${capital(verb)} ${what}?`;
    return ask({ title, body: html`<p>${WARNINGS[verb]}</p>`, verb: capital(verb), isDestructive: true, deed });
  }
  return verbs.map(
    (verb) =>
      html`<button class=${verb === "remove" ? "risky" : ""} @click=${() => begin(verb)}>${capital(verb)}</button>`,
  );
}
