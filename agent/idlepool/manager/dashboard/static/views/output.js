// The last of what a running job has written.

import { html } from "../core/html.js";
import { watch } from "../core/live.js";
import { jobId, sentence } from "../core/words.js";
import { choice, chosen } from "../parts/filters.js";
import { answered, card } from "../parts/panels.js";

const STREAMS = [
  { value: "stdout", label: "Standard output" },
  { value: "stderr", label: "Standard error" },
];
const COLOURS = /\x1b\[[0-9;]*m/g;
const UNPRINTABLE = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

export function outputCard(job) {
  const stream = chosen("stream", STREAMS).value;
  const tail = watch("jobs/tail", { job, stream });
  return card(
    "Output",
    answered(tail, (answer) => output(job, answer)),
    choice("Stream", "stream", STREAMS),
  );
}

function output(job, { state, situation, path, data }) {
  if (state === "running" && data) {
    return html`<div class="output" tabindex="0" role="region" aria-label="Its last lines">
      <pre>${readable(data)}</pre>
    </div>`;
  }
  const where =
    state === "running"
      ? "It has written nothing here yet."
      : state === "waiting"
        ? "Its last lines appear here while it runs."
        : path
          ? html`The whole is delivered to <code>${path}</code>, on the computer that submitted it.`
          : "";
  return html`<p class="quiet">${sentence(`Job ${jobId(job)} ${situation}`)} ${where}</p>`;
}

/** As a terminal would leave it: a progress meter shows only its last state. */
function readable(base64) {
  const text = new TextDecoder().decode(Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0)));
  const lastState = (line) => line.split("\r").findLast(Boolean) ?? "";
  return text.replace(COLOURS, "").split("\n").map(lastState).join("\n").replace(UNPRINTABLE, "\ufffd");
}
