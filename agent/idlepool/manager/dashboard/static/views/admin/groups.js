// Groups of machines, and the policy that each adds to its owners' own.

import { link } from "../../core/address.js";
import { html } from "../../core/html.js";
import { call } from "../../core/manager.js";
import { countOf } from "../../core/words.js";
import { ask } from "../../parts/dialog.js";
import { field, nameInput } from "../../parts/fields.js";
import { pageOf, pager } from "../../parts/paging.js";
import { answered, card, empty } from "../../parts/panels.js";
import { rowButton, table } from "../../parts/table.js";
import { administration } from "./section.js";

const EXAMPLE = "StartIdleTime = 30 min\nMaxJobCpus = 4\nRunOnBattery = False";
const LIMITS = "It can only hold jobs back. It never loosens what an owner has set, and grants no network or folders.";

export const groupsView = (reader) =>
  administration(reader, "admin/groups", (groups) =>
    card("Groups", answered(groups, list), html`<button @click=${() => create(groups.value ?? [])}>New group</button>`),
  );

function list(groups) {
  if (!groups.length)
    return empty("No groups yet", "Choose New group to give a lab or a department's machines one policy.");
  const columns = [
    { label: "Group", kind: "name", cell: ({ name }) => name },
    {
      label: "Machines",
      kind: "state",
      cell: ({ name, machines }) => html`<a href=${link("admin", { group: name })}>${countOf(machines, "machine")}</a>`,
    },
    {
      label: "Policy",
      kind: "words",
      cell: ({ policy }) => (policy.trim() ? html`<pre class="policy">${policy.trim()}</pre>` : "Left to each owner"),
    },
    {
      label: "Actions",
      kind: "actions",
      cell: (group) => [
        rowButton("Edit policy", group.name, () => edit(group)),
        rowButton("Delete", group.name, () => remove(group), "risky"),
      ],
    },
  ];
  return html`<p class="quiet">
      To fill a group, search under Machines and move what you find, or name it in an invite.
    </p>
    ${table(columns, pageOf(groups), ({ name }) => name)}${pager(groups.length)}`;
}

const policyField = (policy) =>
  field(
    "Policy",
    html`<textarea
      name="policy"
      rows="10"
      spellcheck="false"
      autocapitalize="off"
      placeholder=${EXAMPLE}
      .value=${policy}
    ></textarea>`,
    LIMITS,
  );

const create = (groups) =>
  ask({
    title: "New group",
    body: html`${field("Name", nameInput("name"))}${policyField("")}`,
    verb: "Create",
    async deed(fields) {
      const name = fields.name.trim();
      // The route would replace that group's policy.
      if (groups.some((group) => group.name.toLowerCase() === name.toLowerCase()))
        throw new Error(`there is a group ${name} already`);
      await call("groups/change", { name, policy: fields.policy });
      return `Created the group ${name}.`;
    },
  });

const edit = ({ name, policy }) =>
  ask({
    title: `Policy of ${name}`,
    body: policyField(policy),
    verb: "Save",
    deed: ({ policy }) => call("groups/change", { name, policy }).then(() => `Saved the policy of ${name}.`),
  });

const remove = ({ name, machines }) =>
  ask({
    title: `Delete the group ${name}?`,
    body: html`<p>
      Its policy is lost. That leaves ${countOf(machines, "machine")} in the pool under their owners' policies alone.
    </p>`,
    verb: "Delete",
    isDestructive: true,
    deed: () => call("groups/change", { name, delete: true }).then(() => `Deleted the group ${name}.`),
  });
