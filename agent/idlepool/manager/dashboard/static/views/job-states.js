// How jobs' states and a batch's progress are shown.

import { html } from "../core/html.js";
import { duration, number, percent } from "../core/words.js";
import { badge } from "../parts/marks.js";

export const JOB_STATES = {
  completed: { tone: "blue", label: "Done" },
  failed: { tone: "red", label: "Failed" },
  removed: { tone: "slate", label: "Removed" },
  running: { tone: "green", label: "Running", isUnderWay: true },
  suspended: { tone: "amber", label: "Suspended", isUnderWay: true },
  held: { tone: "violet", label: "Held" },
  idle: { tone: "pale", label: "Waiting" },
};

export const jobBadge = (state) => badge(JOB_STATES[state].tone, JOB_STATES[state].label);

export const jobParts = (counts) =>
  Object.entries(JOB_STATES).map(([value, look]) => ({ value, ...look, count: counts[value] ?? 0 }));

export const batchName = ({ id, name, dag }) => name || dag?.file || `Cluster ${id}`;

export const batchNumber = ({ id, dag }) => `${dag ? "DAG" : "Batch"} ${id}`;

/** A DAG counts nodes, most of which have no job yet. */
export function progress({ jobs, total, dag }) {
  const { running, suspended, held, idle } = jobs;
  const counts = dag ? { completed: dag.done, failed: dag.failed, running, suspended, held, idle } : jobs;
  const futile = dag ? [{ tone: "slate", label: "Cannot run", count: dag.futile }] : [];
  const [done, all] = [counts.completed ?? 0, dag ? dag.total : total];
  return {
    parts: [...jobParts(counts), ...futile],
    all,
    share: percent(done, all),
    words: `${number(done)} of ${number(all)} ${dag ? "node" : "job"}${all === 1 ? "" : "s"}`,
  };
}

export function timeLeft(left) {
  if (!left) return "–";
  const words =
    left.seconds === null ? "Not known" : left.seconds < 120 ? "Under 2 minutes" : `About ${duration(left.seconds)}`;
  return html`<span title=${left.basis}>${words}</span>`;
}
