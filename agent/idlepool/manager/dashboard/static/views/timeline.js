// A job's life: a lane for the queue and one for each machine, and the same in words.

import { html, nothing } from "../core/html.js";
import { capital, countOf, duration, moment, preciseMoment } from "../core/words.js";

const QUEUE = "In the queue";
const LATEST_SHOWN = 8;
const PHASES = {
  waiting: { tone: "pale", label: "Waiting" },
  held: { tone: "violet", label: "Held" },
  running: { tone: "green", label: "Running" },
  suspended: { tone: "amber", label: "Suspended" },
};
/** A moment begins a `phase`, or ends the last with null, or leaves it be. One with a `mark` is drawn itself. */
const MOMENTS = {
  submitted: { tone: "pale", phase: "waiting" },
  started: { tone: "green", phase: "running" },
  suspended: { tone: "amber", phase: "suspended" },
  resumed: { tone: "green", phase: "running" },
  checkpointed: { tone: "blue", mark: "Checkpoint" },
  disconnected: { tone: "slate" },
  reconnected: { tone: "slate" },
  evicted: { tone: "red", phase: "waiting", mark: "Eviction" },
  retried: { tone: "pink", phase: "waiting", mark: "Retry" },
  held: { tone: "violet", phase: "held" },
  released: { tone: "pale", phase: "waiting" },
  completed: { tone: "blue", phase: null },
  failed: { tone: "red", phase: null },
  removed: { tone: "slate", phase: null },
};

/** A piece is `{lane, tone, label, from}`, with `to` unless it is an instant. */
function pieces(moments, now) {
  const found = [];
  let open;
  for (const { at, kind, machine } of moments) {
    const { tone, phase, mark } = MOMENTS[kind];
    if (mark) found.push({ lane: machine || open?.lane || QUEUE, tone, label: mark, from: at });
    if (phase === undefined) continue;
    if (open) open.to = Math.max(at, open.from);
    const lane = ["running", "suspended"].includes(phase) ? machine || open?.lane : QUEUE;
    open = phase && { lane, ...PHASES[phase], from: at, to: Math.max(now, at) };
    if (open) found.push(open);
  }
  return found;
}

export function timeline({ moments, moments_dropped, now }) {
  const drawn = pieces(moments, now);
  const dropped = `${countOf(moments_dropped, "older event")} can be found only in the job's log.`;
  const told = ({ at, kind, machine, detail }) =>
    html`<li>
      <time>${preciseMoment(at)}</time><span class="toned ${MOMENTS[kind].tone}"></span>
      <span
        ><b>${capital(kind)}</b>${machine ? ` on ${machine}` : ""}
        <span class="quiet">${detail && `· ${detail}`}</span></span
      >
    </li>`;
  const list = (some) =>
    html`<ol class="story" aria-label="What has happened, newest first">
      ${some.toReversed().map(told)}
    </ol>`;
  const earlier = moments.slice(0, -LATEST_SHOWN);
  const folded = html`<details>
    <summary>${countOf(earlier.length, "earlier event")}</summary>
    ${list(earlier)}
  </details>`;
  return html`${drawn.length ? lanes(drawn) : nothing}
    <div>${list(moments.slice(-LATEST_SHOWN))}${earlier.length ? folded : nothing}</div>
    ${moments_dropped ? html`<small>${dropped}</small>` : nothing}`;
}

function lanes(drawn) {
  const [start, end] = [
    Math.min(...drawn.map(({ from }) => from)),
    Math.max(...drawn.map(({ from, to }) => to ?? from)),
  ];
  const share = (seconds) => `${(100 * seconds) / (end - start || 1)}%`;
  const piece = ({ tone, label, from, to }) =>
    to === undefined
      ? html`<span
          class="instant ${tone}"
          title="${label} at ${preciseMoment(from)}"
          .style=${`left: ${share(from - start)}`}
        ></span>`
      : html`<span
          class=${tone}
          title="${label} for ${duration(to - from)}"
          .style=${`left: ${share(from - start)}; width: ${share(to - from)}`}
        ></span>`;
  const lane = (name) =>
    html`<span title=${name}>${name}</span>
      <div class="lane">${drawn.filter((each) => each.lane === name).map(piece)}</div>`;
  const looks = new Map(drawn.map(({ label, tone }) => [label, tone]));
  return html`<div class="lanes" role="img" aria-label="The job's runs on each machine. The list below says the same.">
      ${[...new Set(drawn.map((each) => each.lane))].map(lane)}
      <div class="pair"><span>${moment(start)}</span><span>${duration(end - start)} later</span></div>
    </div>
    <ul class="legend">
      ${[...looks].map(([label, tone]) => html`<li class=${tone}>${label}</li>`)}
    </ul>`;
}
