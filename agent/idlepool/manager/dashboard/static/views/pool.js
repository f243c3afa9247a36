// The pool at a glance: what it does now, what it has given, and what is wrong.

import { html } from "../core/html.js";
import { watch } from "../core/live.js";
import { countOf, number, percent, sum } from "../core/words.js";
import { badge, bar } from "../parts/marks.js";
import { answered, card, empty, heading, tile, tiles } from "../parts/panels.js";
import { HISTORY_SECONDS, historyChart, period, periodChoice } from "../parts/periods.js";
import { attentionCard, machinesCard, watchMachines } from "./machines.js";

export function poolView(reader) {
  const machines = watchMachines();
  const trend = watch("trends/pool", { period: period() }, { seconds: HISTORY_SECONDS });
  const draw = (pool) =>
    html` ${figures(pool, trend.value)}
      <div class="beside">
        ${card("Cores", answered(trend, coresChart))} ${card("Work kept and lost", answered(trend, keptAndLost))}
      </div>
      ${attentionCard(reader, pool)} ${machinesCard(reader, pool)}`;
  const isNew = (pool) => !sum(Object.values(pool.states)) && !trend.value?.ever.core_hours;
  const below = `Its manager is at ${reader.manager}.`;
  const content = answered(machines, (pool) => (isNew(pool) ? machinesCard(reader, pool) : draw(pool)));
  return html`${heading("Pool", { below, tools: periodChoice() })}${content}`;
}

function figures({ states, troubled, cores, cores_working, cores_free, jobs }, trend) {
  const offline = states.offline ?? 0;
  const others = [
    ["idle", "waiting"],
    ["suspended", "suspended"],
    ["held", "held"],
  ]
    .filter(([state]) => jobs[state] || state === "idle")
    .map(([state, word]) => `${number(jobs[state] ?? 0)} ${word}`);
  const health = troubled ? badge("red", `${countOf(troubled, "needs", "need")} attention`) : "none needs attention";
  return tiles(
    tile("Machines online", number(sum(Object.values(states)) - offline), html`${number(offline)} offline, ${health}`),
    tile("Cores working", number(cores_working), `of ${number(cores)}; ${number(cores_free)} free`),
    tile("Jobs running", number(jobs.running ?? 0), others.join(", ")),
    tile(
      "Core-hours given",
      trend ? number(trend.total.core_hours) : "–",
      trend && `in the last ${period()}, ${number(trend.ever.core_hours)} in all`,
    ),
  );
}

function coresChart({ times, working, free, withheld, with_owners }) {
  if (!sum([...working, ...free, ...withheld, ...with_owners])) {
    return empty("No history yet", "The chart begins within minutes of the first machine's connecting.");
  }
  return historyChart("Cores", times, [
    { label: "Working", tone: "green", values: working },
    { label: "Free", tone: "blue", values: free },
    ...(sum(withheld) ? [{ label: "Drained or benched", tone: "violet", values: withheld }] : []),
    { label: "With their owners", tone: "pale", values: with_owners },
  ]);
}

function keptAndLost({ total }) {
  const [kept, lost] = [total.kept_core_hours, total.lost_core_hours];
  if (!(kept + lost)) return empty("No work yet", `No run has ended or saved a checkpoint in the last ${period()}.`);
  const line = (label, amount, tone) =>
    html`<li class="pair"><span class=${tone ? `toned ${tone}` : ""}>${label}</span><b>${amount}</b></li>`;
  return html`<div>
      <p class="figure">${percent(kept, kept + lost)} kept</p>
      <p class="quiet">in finished runs and checkpoints</p>
    </div>
    ${bar([
      { tone: "green", label: "core-hours kept", count: kept },
      { tone: "red", label: "lost", count: lost },
    ])}
    <ul class="list">
      ${line("Core-hours kept", number(kept), "green")} ${line("Lost to evictions", number(lost), "red")}
      ${line("Runs finished", number(total.runs_finished))} ${line("Evictions", number(total.evictions))}
    </ul>`;
}
