// Users and their devices, and the other holders of a token.

import { html, nothing } from "../../core/html.js";
import { day } from "../../core/words.js";
import { matching, noMatch, search } from "../../parts/filters.js";
import { badge } from "../../parts/marks.js";
import { pageOf, pager } from "../../parts/paging.js";
import { answered, card } from "../../parts/panels.js";
import { rowButton, table } from "../../parts/table.js";
import { inviteDevice } from "./invite.js";
import { forget, revoke } from "./parting.js";
import { administration, byName, formerBadge, watchMembers } from "./section.js";

const ROLES = {
  admin: badge("violet", "Administrator"),
  user: badge("green", "User"),
  scraper: badge("slate", "Reads metrics"),
};

export const usersView = (reader) =>
  administration(reader, "admin/users", () => card("Users", answered(watchMembers(), list), search("Find a user")));

function list(members) {
  const enrolments = Map.groupBy(
    members.filter(({ role }) => role !== "machine"),
    ({ role, name }) => `${role} ${name}`,
  );
  const users = [...enrolments].map(([key, all]) => ({
    ...all.at(-1),
    key,
    devices: all.filter(({ standing }) => standing === "member"),
  }));
  const found = matching(users, ({ name }) => name).sort((one, other) => byName(one.name, other.name));
  const columns = [
    { label: "User", kind: "name", cell: ({ name }) => name },
    {
      label: "Standing",
      kind: "state",
      cell: ({ role, devices, standing }) => (devices.length ? ROLES[role] : formerBadge(standing)),
    },
    { label: "Devices", kind: "words", cell: devices },
    { label: "Actions", kind: "actions", cell: buttons },
  ];
  return html`${found.length ? table(columns, pageOf(found), ({ key }) => key) : noMatch("user")} ${pager(found.length)}`;
}

function devices({ name, role, devices }) {
  function device({ id, host, ends }) {
    const label = `${host || id} of ${name}`;
    const warning =
      "That device is cut off at once, and the results of its jobs wait for it to return. The others stay.";
    const button =
      role === "user" && devices.length > 1 ? rowButton("Revoke", label, () => revoke([id], label, warning)) : nothing;
    return html`<li>${host || id}${ends ? `, until ${day(ends - 1)}` : ""} ${button}</li>`;
  }
  return devices.length
    ? html`<ul class="tight">
        ${devices.map(device)}
      </ul>`
    : nothing;
}

function buttons({ id, name, role, devices }) {
  if (role === "admin") return nothing;
  const warning =
    role === "user"
      ? "All their devices are cut off at once. Their jobs and files stay."
      : "It can no longer read the metrics.";
  const ids = devices.map((device) => device.id);
  return [
    role === "user"
      ? rowButton(devices.length ? "Add a device" : "Invite again", name, () => inviteDevice(name))
      : nothing,
    devices.length ? rowButton("Revoke", name, () => revoke(ids, name, warning)) : nothing,
    role === "user" ? rowButton("Remove", name, () => forget(id), "risky") : nothing,
  ];
}
