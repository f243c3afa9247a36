// What the administration's views share.

import { html } from "../../core/html.js";
import { watch } from "../../core/live.js";
import { badge } from "../../parts/marks.js";
import { empty, heading } from "../../parts/panels.js";
import { isAdmin, tabs } from "../frame.js";
import { cancelInvite, inviteMachines, inviteUser } from "./invite.js";

const TABS = { admin: "Machines", "admin/users": "Users", "admin/groups": "Groups" };
const SECONDS = 10;

export const watchMembers = () => watch("members", null, { seconds: SECONDS });
export const formerBadge = (standing) => (standing === "expired" ? badge("amber", "Expired") : badge("red", "Revoked"));
export const byName = new Intl.Collator("en", { numeric: true }).compare;

/** `draw` gets the watch on the groups. */
export function administration(reader, path, draw) {
  if (!isAdmin(reader)) {
    return html`${heading("Administration")}
      <div class="card">
        ${empty("This is for the pool's administrator", `You are signed in as the user ${reader.name}.`)}
      </div>`;
  }
  const groups = watch("groups", null, { seconds: SECONDS });
  const tools = html`<button class="primary" @click=${() => inviteMachines(groups.value)}>Invite machines</button>
    <button @click=${inviteUser}>Invite a user</button>
    <button @click=${cancelInvite}>Cancel an invite</button>`;
  return html`${heading("Administration", { below: `The manager runs idlepool ${reader.version}.`, tools })}
    <nav class="tabs" aria-label="Administration">${tabs(Object.entries(TABS), path)}</nav>
    ${draw(groups)}`;
}
