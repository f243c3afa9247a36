// Who has used the pool, and whose turn it is.

import { html } from "../core/html.js";
import { watch } from "../core/live.js";
import { call, download } from "../core/manager.js";
import { countOf, duration, number, percent, sum } from "../core/words.js";
import { ask } from "../parts/dialog.js";
import { field, menu } from "../parts/fields.js";
import { matching, noMatch, search } from "../parts/filters.js";
import { pageOf, pager } from "../parts/paging.js";
import { answered, card, empty, heading, prose } from "../parts/panels.js";
import { HISTORY_SECONDS, historyChart, period, periodChoice } from "../parts/periods.js";
import { rowButton, table } from "../parts/table.js";
import { isAdmin } from "./frame.js";

const TONES = ["blue", "green", "amber", "violet", "teal", "pink", "red"];

export function peopleView(reader) {
  const slowly = { seconds: HISTORY_SECONDS };
  // One tone is left for the reader, whom the manager adds.
  const trends = watch("trends/users", { period: period(), most_users: TONES.length - 1 }, slowly);
  const usage = watch("usage", { period: period() }, slowly);
  const shares = watch("shares", null, { seconds: 5 });
  const order = html`<span class="quiet">Lower is served first</span>`;
  const tools = html`${periodChoice()}<button @click=${exportUsage}>Export usage</button>`;
  return html`${heading("People", { tools })}
    <div class="beside even">
      ${card("Cores in use", answered(trends, coresChart))}
      ${card("Effective priority", answered(trends, priorityChart), order)}
    </div>
    ${card(
      "Fair share",
      answered(shares, (found) => sharesTable(reader, found, usage.value)),
      search("Find a user"),
    )}`;
}

const unused = () => empty("No use yet", `No job has run in the last ${period()}.`);
const byUser = (users, key) => users.map((user, at) => ({ label: user.name, tone: TONES[at], values: user[key] }));

function coresChart({ times, users, other_users, other_cores }) {
  const others = other_users ? [{ label: countOf(other_users, "other"), tone: "pale", values: other_cores }] : [];
  const series = [...byUser(users, "cores"), ...others];
  return series.some(({ values }) => sum(values)) ? historyChart("Each user's cores", times, series) : unused();
}

function priorityChart({ times, users }) {
  const series = byUser(users, "priority").filter(({ values }) => sum(values));
  return series.length ? historyChart("Each user's priority", times, series, "lines") : unused();
}

function sharesTable(reader, { users, half_life }, usage) {
  if (!users.length)
    return empty("Nobody has used the pool yet", prose("A user appears here with their first `idlepool submit`."));
  const hours = new Map(usage?.rows.map(({ user, core_hours }) => [user, core_hours]));
  const amount = (label, of) => ({ label, kind: "number", cell: (user) => number(of(user)) });
  const columns = [
    {
      label: "User",
      kind: "name",
      cell: ({ Name }) => html`${Name} ${Name === reader.name ? html`<span class="tag">you</span>` : ""}`,
    },
    amount("Effective priority", (user) => user.Priority),
    amount("Factor", (user) => user.PriorityFactor),
    { label: "Share due", kind: "number", cell: ({ Share }) => percent(Share, 1) },
    amount("Cores now", (user) => user.ResourcesUsed),
    amount("Jobs waiting", (user) => user.IdleJobs),
    amount(`Core-hours, last ${period()}`, ({ Name }) => hours.get(Name) ?? 0),
    isAdmin(reader) && { label: "Actions", kind: "actions", cell: factorButton },
  ];
  const found = matching(users, ({ Name }) => Name);
  return html`<p class="quiet">Priority is recent use times the factor. Past use halves in ${duration(half_life)}.</p>
    ${found.length ? table(columns, pageOf(found), ({ Name }) => Name) : noMatch("user")} ${pager(found.length)}`;
}

function factorButton({ Name: user, PriorityFactor }) {
  const setFactor = () =>
    ask({
      title: `Priority factor of ${user}`,
      body: field(
        "Factor",
        html`<input
          name="factor"
          type="number"
          min="1"
          max="1000000000000"
          step="any"
          required
          value=${PriorityFactor}
        />`,
        "The default is 1,000. Half the factor gets twice the share.",
      ),
      verb: "Save",
      async deed({ factor }) {
        await call("shares/adjust", { changes: [{ type: "SetFactor", user, factor: Number(factor) }] });
        return `The factor of ${user} is now ${number(factor)}.`;
      },
    });
  return rowButton("Set factor", user, setFactor);
}

const exportUsage = () =>
  ask({
    title: "Export usage",
    body: html`<p>A CSV file of core-hours, work kept and lost, and evictions.</p>
      ${field(
        "Period",
        menu(
          "span",
          [
            ["day", "The last day"],
            ["week", "The last week"],
            ["year", "The last year"],
            ["", "All that is kept"],
          ],
          period(),
        ),
      )}
      ${field(
        "Rows",
        menu("by", [
          ["", "One for each user"],
          ["day", "One for each user and day"],
          ["month", "One for each user and month"],
        ]),
      )}`,
    verb: "Download",
    async deed({ span, by }) {
      await download("usage/csv", { period: span || null, by: by || null }, "idlepool-usage.csv");
      return "The browser is saving idlepool-usage.csv.";
    },
  });
