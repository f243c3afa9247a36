// One batch or DAG: its progress, what holds it up, and its jobs.

import { link } from "../core/address.js";
import { html, nothing } from "../core/html.js";
import { watch } from "../core/live.js";
import { duration, jobId, moment, number, sentence, sum } from "../core/words.js";
import { choice, chosen } from "../parts/filters.js";
import { bar, legend } from "../parts/marks.js";
import { PAGE_ROWS, cursor, cursorPager } from "../parts/paging.js";
import { answered, callout, card, empty, heading, prose } from "../parts/panels.js";
import { table } from "../parts/table.js";
import { jobButtons } from "./job-actions.js";
import { batchName, batchNumber, jobBadge, jobParts, progress, timeLeft } from "./job-states.js";

const stateOptions = ({ jobs, total }) => [{ value: "", label: "All", count: total }, ...jobParts(jobs)];

export function batchView(reader, id) {
  const state = chosen("state", stateOptions({ jobs: {} })).value;
  const after = cursor()?.length === 2 ? cursor() : null;
  const answer = watch("overview/batch", { batch: Number(id), state: state || null, after, limit: PAGE_ROWS });
  const above = html`<a href=${link("jobs")}>Jobs</a>`;
  const draw = (found) => html`${progressCard(found)}${jobsCard(found, state)}`;
  const top = answer.value ? title(answer.value, above) : heading(`Cluster ${id}`, { above });
  return html`${top}${answered(answer, draw)}`;
}

function title({ batch, clusters }, above) {
  const below = `${batchNumber(batch)}, submitted by ${batch.owner} on ${moment(batch.queued_at)}`;
  const has = (...states) => states.some((state) => batch.jobs[state] || batch.dag_state === state);
  const verbs = [
    has("idle", "running", "suspended") && "hold",
    has("held") && "release",
    has("idle", "running", "suspended", "held") && "remove",
  ];
  const patterns = clusters.map((cluster) => [cluster, null]);
  const tools = batch.may_manage ? jobButtons(verbs.filter(Boolean), `all of ${batchName(batch)}`, patterns) : nothing;
  return heading(html`${batchName(batch)} ${batch.dag_state ? jobBadge(batch.dag_state) : nothing}`, {
    above,
    below,
    tools,
  });
}

function progressCard({ batch, notes }) {
  const { parts, all, share, words } = progress(batch);
  const [label, time, basis] = batch.ended_at
    ? ["Took", duration(batch.ended_at - batch.queued_at), `It ended on ${moment(batch.ended_at)}.`]
    : ["Time left", timeLeft(batch.left), sentence(batch.left?.basis)];
  return html`<section class="card" aria-label="Progress">
    <div class="beside even">
      <div>
        <h2 class="quiet">Done</h2>
        <p class="figure">${share}</p>
        <p class="quiet">${words}</p>
      </div>
      <div>
        <h2 class="quiet">${label}</h2>
        <p class="figure">${time}</p>
        <p class="quiet">${prose(basis)}</p>
      </div>
    </div>
    ${bar(parts, all)}${legend(parts)}${notes.map((note) => callout("amber", note))}
  </section>`;
}

function jobsCard({ batch, rows, next }, state) {
  const id = (job) =>
    batch.may_manage ? html`<a href=${link(`jobs/${jobId(job.id)}`)}>${jobId(job.id)}</a>` : jobId(job.id);
  const columns = [
    { label: "Job", kind: "state", cell: id },
    batch.dag && { label: "Node", kind: "name", cell: ({ node }) => node },
    { label: "State", kind: "state", cell: ({ state }) => jobBadge(state) },
    { label: "Since", cell: ({ since }) => moment(since) },
    { label: "Machine", cell: ({ machine }) => machine || nothing },
    { label: "Starts", kind: "number", cell: ({ starts }) => number(starts) },
    { label: "Run time", kind: "number", cell: ({ seconds_run }) => (seconds_run ? duration(seconds_run) : nothing) },
    rows.some(({ note }) => note) && {
      label: "Note",
      kind: "words",
      cell: ({ note }) => (note ? prose(sentence(note)) : nothing),
    },
  ];
  const options = stateOptions(batch).filter(({ value, count }) => count || value === state || !value);
  const none = next
    ? empty("None on this page", "Go on to the next.")
    : empty(
        "No jobs to list",
        sum(Object.values(batch.jobs))
          ? "Choose another state, or the first page."
          : "They appear as they are submitted.",
      );
  const list = html`${rows.length ? table(columns, rows, (job) => jobId(job.id)) : none}${cursorPager(next)}`;
  return card(batch.dag ? "Its nodes' jobs" : "Its jobs", list, choice("State", "state", options));
}
