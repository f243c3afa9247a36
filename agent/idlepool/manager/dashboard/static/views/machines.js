// Every machine by its state, and those that something is wrong with.

import { amend } from "../core/address.js";
import { html, nothing } from "../core/html.js";
import { watch } from "../core/live.js";
import { call } from "../core/manager.js";
import { capital, countOf, number, sentence, size, sum } from "../core/words.js";
import { act, ask } from "../parts/dialog.js";
import { tick } from "../parts/fields.js";
import { badge, bar } from "../parts/marks.js";
import { answered, card, empty, prose } from "../parts/panels.js";
import { choice, chosen, noMatch, search, sought } from "../parts/filters.js";
import { PAGE_ROWS, pageOffset, pager } from "../parts/paging.js";
import { rowButton, table } from "../parts/table.js";
import { isAdmin } from "./frame.js";
import { inviteMachines } from "./admin/invite.js";

const STATES = {
  working: { tone: "green", label: "Working" },
  suspended: { tone: "amber", label: "Suspended" },
  free: { tone: "blue", label: "Free" },
  owner: { tone: "slate", label: "With owner" },
  drained: { tone: "violet", label: "Drained" },
  benched: { tone: "red", label: "Benched" },
  incompatible: { tone: "pink", label: "Incompatible" },
  offline: { tone: "pale", label: "Offline" },
};
const TROUBLES = {
  benched: "Benched",
  sensor: "Sensor",
  sandbox: "Sandbox",
  policy: "Policy",
  token: "Token",
  release: "Release",
};
const TROUBLED = "attention";
const MOST_TROUBLED = 4;

const filter = () =>
  chosen(
    "state",
    ["", TROUBLED, ...Object.keys(STATES)].map((value) => ({ value })),
  ).value;

export function watchMachines() {
  const [state, troubled] = [filter() in STATES ? filter() : null, filter() === TROUBLED];
  return watch("overview/machines", { state, troubled, text: sought(), offset: pageOffset(), limit: PAGE_ROWS });
}

export function attentionCard(reader, { troubled }) {
  if (!troubled) return nothing;
  const worst = watch("overview/machines", { troubled: true, limit: MOST_TROUBLED }, { name: "troubled", seconds: 10 });
  const columns = [
    { label: "Machine", kind: "name", cell: ({ name }) => name },
    {
      label: "Trouble",
      kind: "state",
      cell: ({ troubles }) => troubles.map(({ kind }) => html`${badge("red", TROUBLES[kind])} `),
    },
    {
      label: "Reason",
      kind: "words",
      cell: ({ troubles }) => prose(troubles.map((each) => sentence(each.sentence)).join(" ")),
    },
  ];
  function showAll() {
    amend({ state: TROUBLED, find: "" });
    document.querySelector("[aria-label=Machines] input").focus();
  }
  const more =
    troubled > MOST_TROUBLED && html`<button class="small" @click=${showAll}>Show all ${number(troubled)}</button>`;
  return card(
    "Needs attention",
    answered(worst, ({ rows }) => table(columns, rows, ({ id }) => id)),
    more,
  );
}

export function machinesCard(reader, { states, troubled, matching, rows }) {
  const all = sum(Object.values(states));
  if (!all) return card("Machines", noMachines(reader));
  const parts = Object.entries(STATES).map(([value, look]) => ({ value, ...look, count: states[value] ?? 0 }));
  const options = [
    { value: "", label: "All", count: all },
    ...parts,
    { value: TROUBLED, label: "Needs attention", count: troubled },
  ];
  const columns = [
    { label: "Machine", kind: "name", cell: ({ name }) => name },
    { label: "State", kind: "state", cell: ({ state }) => badge(STATES[state].tone, STATES[state].label) },
    { label: "Cores working", kind: "number", cell: (row) => `${number(row.cores_working)} of ${number(row.cores)}` },
    { label: "Memory", kind: "number", cell: ({ memory_mib }) => size(memory_mib * 2 ** 20) },
    rows.some(({ gpus }) => gpus) && { label: "GPUs", kind: "number", cell: ({ gpus }) => gpus || nothing },
    { label: "System", cell: ({ platform }) => platform || nothing },
    { label: "Sandbox", cell: ({ sandbox }) => capital(sandbox) || nothing },
    { label: "Reason", kind: "words", cell: reason },
    isAdmin(reader) && { label: "Actions", kind: "actions", cell: drainButton },
  ];
  const content = html`${bar(parts)}
  ${choice(
    "State",
    "state",
    options.filter(({ value, count }) => count || value === filter()),
  )}
  ${matching ? table(columns, rows, ({ id }) => id) : noMatch("machine")} ${pager(matching)}`;
  return card("Machines", content, search("Find a machine"));
}

function reason({ reason, troubles, jobs }) {
  const sentences = troubles.map((each) => each.sentence);
  const isRepeated = sentences.some((each) => each.toLowerCase().includes(reason.toLowerCase()));
  const told = [!isRepeated && reason, ...sentences].filter(Boolean);
  return told.length ? prose(told.map(sentence).join(" ")) : jobs ? `It runs ${countOf(jobs, "job")}.` : nothing;
}

function noMachines(reader) {
  const advice = isAdmin(reader)
    ? html`<button class="primary" @click=${() => inviteMachines()}>Invite machines</button>`
    : "Jobs wait until the pool's administrator adds one.";
  return empty("No machine has joined yet", advice);
}

function drainButton({ id, name, drained, state }) {
  // It takes no jobs as it is, and the manager may never have let it in.
  if (state === "incompatible" && !drained) return nothing;
  const isOut = drained || state === "benched";
  const resume = () =>
    act(() => call("machines/drain", { machine: id, cancel: true }).then(() => `${name} may take jobs again.`));
  return isOut ? rowButton("Put back to work", name, resume) : rowButton("Drain", name, () => drain(id, name));
}

const drain = (id, name) =>
  ask({
    title: `Drain ${name}?`,
    body: html`<p>It takes no more jobs until you put it back to work. Those that it has finish there.</p>
      ${tick("now", "Send its jobs away now. They start again elsewhere, from their last checkpoint.")}`,
    verb: "Drain",
    isDestructive: true,
    deed: ({ now }) =>
      call("machines/drain", { machine: id, now: Boolean(now) }).then(() => `${name} takes no more jobs.`),
  });
