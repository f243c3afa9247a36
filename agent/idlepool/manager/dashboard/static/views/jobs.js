// Batches and DAGs, with how far each has come.

import { link } from "../core/address.js";
import { html, nothing } from "../core/html.js";
import { watch } from "../core/live.js";
import { duration, moment } from "../core/words.js";
import { choice, chosen } from "../parts/filters.js";
import { bar, legend } from "../parts/marks.js";
import { PAGE_ROWS, cursor, cursorPager } from "../parts/paging.js";
import { answered, card, empty, heading, prose } from "../parts/panels.js";
import { table } from "../parts/table.js";
import { isAdmin } from "./frame.js";
import { batchName, batchNumber, progress, timeLeft } from "./job-states.js";

const WHOSE = [
  { value: "mine", label: "Mine" },
  { value: "all", label: "Everyone's" },
];
const STAGES = [
  { value: "queued", label: "In the queue" },
  { value: "finished", label: "Finished" },
];

export function jobsView(reader) {
  const whose = isAdmin(reader) ? WHOSE.toReversed() : WHOSE;
  const [everyone, finished] = [chosen("whose", whose).value === "all", chosen("stage", STAGES).value === "finished"];
  const batches = watch("overview/batches", { everyone, finished, after: cursor()?.[0] ?? null, limit: PAGE_ROWS });
  const columns = [
    { label: "Batch", kind: "name", cell: named },
    everyone && { label: "Owner", cell: ({ owner }) => owner },
    { label: "Progress", kind: "progress broad", cell: progressCell },
    finished
      ? { label: "Took", cell: ({ queued_at, ended_at }) => (ended_at ? duration(ended_at - queued_at) : nothing) }
      : { label: "Time left", cell: ({ left }) => timeLeft(left) },
    { label: "Submitted", cell: ({ queued_at }) => moment(queued_at) },
  ];
  const list = ({ rows, next }) =>
    html`${rows.length ? table(columns, rows, ({ id }) => id) : none(finished)}${cursorPager(next)}`;
  const filters = html`${choice("Stage", "stage", STAGES)}${choice("Whose", "whose", whose)}`;
  return html`${heading("Jobs", { tools: goToJob })}${card("Batches and DAGs", answered(batches, list), filters)}`;
}

const named = (batch) =>
  html`<a href=${link(`jobs/${batch.id}`)}>${batchName(batch)}</a
    >${batch.name || batch.dag ? html`<small>${batchNumber(batch)}</small>` : nothing}`;

function progressCell(batch) {
  const { parts, all, share, words } = progress(batch);
  return html`<span class="pair"><span>${words}</span><b>${share}</b></span>
    ${bar(parts, all)}${legend(parts.filter(({ value }) => value !== "completed"))}`;
}

const none = (finished) =>
  finished
    ? empty("Nothing has finished yet", "A batch comes here once its last job has left the queue.")
    : empty(
        "Nothing is in the queue",
        prose("Queue jobs with `idlepool submit FILE`, or a workflow with `idlepool dag submit FILE`."),
      );

function go(event) {
  event.preventDefault();
  location.hash = link(`jobs/${event.target.elements.job.value.trim()}`);
}

const goToJob = html`<form class="tools" @submit=${go}>
  <input
    name="job"
    aria-label="Job or cluster"
    placeholder="Job, such as 12.0"
    inputmode="decimal"
    autocomplete="off"
    required
    pattern="\\s*\\d{1,15}(\\.\\d{1,15})?\\s*"
    title="A cluster, such as 12, or one job, such as 12.0"
  />
  <button>Open</button>
</form>`;
