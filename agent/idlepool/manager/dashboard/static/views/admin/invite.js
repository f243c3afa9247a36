// Making an invite, and the lines that install with it.

import { html, nothing } from "../../core/html.js";
import { call } from "../../core/manager.js";
import { ask } from "../../parts/dialog.js";
import { copyable, field, menu, nameInput } from "../../parts/fields.js";
import { callout } from "../../parts/panels.js";

const LIFETIMES = [
  [3600, "An hour"],
  [86400, "A day"],
  [7 * 86400, "A week"],
  [30 * 86400, "30 days"],
];

const lastDay = html`<input name="until" type="date" max="2999-12-31" />`;
const uses = html`<input name="uses" type="number" min="1" max="1000000" value="1" required />`;
const terms = html`${field("The invite is good for", menu("seconds", LIFETIMES, 86400))}
${field("Last day in the pool", lastDay, "Leave it empty for no end.")}`;

export const groupMenu = (groups, selected) =>
  menu("group", [["", "None"], ...groups.map(({ name }) => [name, name])], selected);

async function invite(role, { user = "", uses = 1, group = "", seconds, until }) {
  // A day lasts until its midnight here, as with `idlepool invite --until`.
  const ends = until ? new Date(`${until}T24:00`).getTime() / 1000 : null;
  const request = { role, user: user.trim(), uses: Number(uses), seconds: Number(seconds), ends, group: group.trim() };
  const { invite, lines, notes } = await call("invite", request);
  return {
    title: role === "machine" ? "Invite for machines" : `Invite for ${request.user}`,
    body: html`<p>
        Send it as you would a password. It is shown only now.
        ${role === "machine" ? "Run one of the lines on each machine, in the folder that holds its installer." : ""}
      </p>
      ${notes.map((note) => callout("amber", note))} ${copyable("The invite", invite)}
      ${lines.map(({ system, how, line }) => copyable(system, line, how))}`,
  };
}

export const inviteMachines = (groups = []) =>
  ask({
    title: "Invite machines",
    body: html`${field("How many may use it", uses)} ${groups.length ? field("Group", groupMenu(groups)) : nothing}
    ${terms}`,
    verb: "Create the invite",
    deed: (fields) => invite("machine", fields),
  });

export const inviteUser = () =>
  ask({
    title: "Invite a user",
    body: html`${field("Name", nameInput("user"), "Letters, digits and . _ - @")} ${terms}`,
    verb: "Create the invite",
    deed: (fields) => invite("user", fields),
  });

export const inviteDevice = (user) =>
  ask({
    title: `Another device for ${user}`,
    body: html`<p>Whoever uses this invite acts as ${user}, and can see and remove their jobs.</p>
      ${terms}`,
    verb: "Create the invite",
    deed: (fields) => invite("user", { ...fields, user }),
  });

export const cancelInvite = () =>
  ask({
    title: "Cancel an invite",
    body: field(
      "The invite",
      html`<input
        name="invite"
        autocomplete="off"
        required
        pattern="\\s*idlepool\\d+-.*"
        title="An invite begins with idlepool1-"
      />`,
      "Nobody else can then use it. Those who have used it stay in the pool.",
    ),
    verb: "Revoke",
    deed: ({ invite }) => call("revoke", { name: invite.trim() }).then((what) => `Revoked ${what}.`),
  });
