// One job: where it stands and why, its life so far, and its output.

import { link } from "../core/address.js";
import { html, nothing } from "../core/html.js";
import { watch } from "../core/live.js";
import { countOf, duration, jobId, moment, number, size } from "../core/words.js";
import { answered, callout, card, facts, heading, prose } from "../parts/panels.js";
import { jobButtons } from "./job-actions.js";
import { jobBadge } from "./job-states.js";
import { outputCard } from "./output.js";
import { timeline } from "./timeline.js";

const NAMES_SHOWN = 4;

export function jobView(reader, cluster, proc) {
  const id = [Number(cluster), Number(proc)];
  const answer = watch("overview/job", id);
  const story = answer.value;
  const batch = story?.batch
    ? html` / <a href=${link(`jobs/${story.batch}`)}>${story.batch_name || `Cluster ${story.batch}`}</a>`
    : nothing;
  const title = heading(html`Job ${jobId(id)} ${story ? jobBadge(story.job.state) : nothing}`, {
    above: html`<a href=${link("jobs")}>Jobs</a>${batch}`,
    tools: story && jobButtons(story.actions, `job ${jobId(id)}`, [id]),
  });
  const draw = (story) =>
    html` ${whyCard(id, story.job.state)} ${card("Details", details(story))} ${card("Timeline", timeline(story))}
    ${outputCard(id)}`;
  return html`${title}${answered(answer, draw)}`;
}

function details({ job, owner, command, cores, memory_mib, seconds_kept, seconds_lost }) {
  const request = [cores && countOf(cores, "core"), memory_mib && size(memory_mib * 2 ** 20)];
  return facts([
    ["Owner", owner],
    ["Node", job.node],
    ["Asks for", request.filter(Boolean).join(", ")],
    ["Since", moment(job.since)],
    ["Run time", job.starts && `${duration(job.seconds_run)}, in ${countOf(job.starts, "run")}`],
    ["Work kept", seconds_kept && duration(seconds_kept)],
    ["Work lost", seconds_lost && duration(seconds_lost)],
    ["Command", command && html`<code>${command}</code>`],
  ]);
}

function whyCard(id, state) {
  // It takes the manager a pass over the machines, so it is asked seldom, but at once when the state changes.
  const why = watch("why", id, { seconds: 10, name: `why ${state}` });
  return card(
    state === "idle" ? "Why it waits" : "Where it stands",
    answered(why, ([first]) => explanation(first)),
  );
}

function explanation({ job, summary, absence, verdicts, clauses, nearest_miss, line }) {
  const section = (title, rows) =>
    rows.length
      ? html`<div class="tight">
          <h3>${title}</h3>
          <ul class="tight">
            ${rows.map((row) => html`<li>${row}</li>`)}
          </ul>
        </div>`
      : nothing;
  return html`<p>Job ${jobId(job)} ${prose(summary)}</p>
    ${callout("amber", absence)}
    ${section("Machines that it fits", verdicts.filter(({ passing }) => passing).map(verdict))}
    ${section("Machines that it does not fit", verdicts.filter(({ passing }) => !passing).map(verdict))}
    ${section(
      "What rules machines out",
      clauses.map(({ text, rules_out }) => html`<b>${countOf(rules_out, "machine")}:</b> ${text}`),
    )}
    ${section("Nearest miss", nearest_miss ? [prose(nearest_miss)] : [])}
    ${section("In line for the same machines, next first", line)}`;
}

function verdict({ obstacle, machines }) {
  const more = machines.length > NAMES_SHOWN ? ` and ${number(machines.length - NAMES_SHOWN)} more` : "";
  return html`<b>${countOf(machines.length, "machine")}:</b> ${prose(obstacle)}
    <small>${machines.slice(0, NAMES_SHOWN).join(", ")}${more}</small>`;
}
