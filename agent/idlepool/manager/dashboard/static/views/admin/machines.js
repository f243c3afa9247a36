// Every machine that has ever joined, with its group, its version and when it was last seen.

import { here, link } from "../../core/address.js";
import { html, nothing } from "../../core/html.js";
import { call } from "../../core/manager.js";
import { countOf, day, number } from "../../core/words.js";
import { ask } from "../../parts/dialog.js";
import { field } from "../../parts/fields.js";
import { choice, chosen, matching, noMatch, search, sought } from "../../parts/filters.js";
import { badge } from "../../parts/marks.js";
import { pageOf, pager } from "../../parts/paging.js";
import { answered, card, empty } from "../../parts/panels.js";
import { rowButton, table } from "../../parts/table.js";
import { groupMenu } from "./invite.js";
import { forget, revoke } from "./parting.js";
import { administration, byName, formerBadge, watchMembers } from "./section.js";

const isMember = ({ standing }) => standing === "member";

const filters = (version) => [
  { value: "", label: "In the pool", admits: isMember },
  { value: "offline", label: "Offline", admits: (machine) => isMember(machine) && !machine.connected },
  {
    value: "version",
    label: "Another version",
    admits: (machine) => isMember(machine) && machine.version && machine.version !== version,
  },
  { value: "former", label: "Revoked or expired", admits: (machine) => !isMember(machine) },
];

export const machinesView = (reader) =>
  administration(reader, "admin", (groups) =>
    card(
      "Machines",
      answered(watchMembers(), (members) => list(reader, members, groups.value ?? [])),
      search("Name, group or version"),
    ),
  );

function list(reader, members, groups) {
  const { group } = here().query;
  const all = members.filter((member) => member.role === "machine" && (!group || member.group === group));
  if (!all.length && !group)
    return empty("No machine has joined yet", "Choose Invite machines, and run the line that it gives on each.");
  const options = filters(reader.version).map((option) => ({ ...option, count: all.filter(option.admits).length }));
  const filter = chosen("show", options);
  const found = matching(all.filter(filter.admits), ({ name, group, version }) => `${name}\n${group}\n${version}`);
  found.sort((one, other) => byName(one.name, other.name));
  const columns = [
    { label: "Machine", kind: "name", cell: ({ name }) => name },
    { label: "Standing", kind: "state", cell: standing },
    { label: "Group", cell: ({ group }) => (group ? html`<span class="tag">${group}</span>` : nothing) },
    { label: "Version", cell: ({ version }) => version || nothing },
    { label: "Last seen", cell: lastSeen },
    { label: "Id", cell: ({ id }) => html`<span class="quiet">${id}</span>` },
    found.some(({ ends }) => ends) && { label: "Until", cell: ({ ends }) => (ends ? day(ends - 1) : nothing) },
    { label: "Actions", kind: "actions", cell: (machine) => buttons(machine, groups) },
  ];
  const movable = groups.length && sought() && found.length > 1 && filter.value !== "former";
  const moveAll = html`<button @click=${() => regroup(found, groups)}>
    Move these ${number(found.length)} to a group
  </button>`;
  const onlyGroup = html`<p>Only those in <span class="tag">${group}</span> <a href=${link("admin")}>Show all</a></p>`;
  return html`<div class="tools">
      ${choice(
        "Show",
        "show",
        options.filter((option) => option.count || option === filter || !option.value),
      )}
      ${movable ? moveAll : nothing} ${group ? onlyGroup : nothing}
    </div>
    ${found.length ? table(columns, pageOf(found), ({ id }) => id) : noMatch("machine")} ${pager(found.length)}`;
}

function standing(machine) {
  if (!isMember(machine)) return formerBadge(machine.standing);
  return machine.connected ? badge("green", "Online") : badge("pale", "Offline");
}

/** The manager tells only the day, which is an owner's business no finer. */
function lastSeen({ connected, last_seen }) {
  return connected ? "Now" : last_seen ? day(Date.parse(`${last_seen}T12:00`) / 1000) : "Never";
}

function buttons(machine, groups) {
  const { id, name } = machine;
  const warning = "It is cut off at once, and its jobs run elsewhere once its lease has run out.";
  return [
    isMember(machine) && groups.length ? rowButton("Group", name, () => regroup([machine], groups)) : nothing,
    isMember(machine) ? rowButton("Revoke", name, () => revoke([id], name, warning)) : nothing,
    rowButton("Forget", name, () => forget(id), "risky"),
  ];
}

function regroup(machines, groups) {
  const what = machines.length === 1 ? machines[0].name : countOf(machines.length, "machine");
  ask({
    title: `Group of ${what}`,
    body: field("Group", groupMenu(groups, machines[0].group || groups[0].name), "The group's policy applies at once."),
    verb: "Move",
    async deed({ group }) {
      const ids = (among) => among.map(({ id }) => id);
      if (group) {
        await call("groups/change", { name: group, add: ids(machines) });
        return `Moved ${what} to ${group}.`;
      }
      for (const name of new Set(machines.map((machine) => machine.group).filter(Boolean))) {
        await call("groups/change", { name, remove: ids(machines.filter((machine) => machine.group === name)) });
      }
      return `Moved ${what} out of every group.`;
    },
  });
}
