// Putting a member out of the pool, and forgetting one altogether.

import { html, nothing } from "../../core/html.js";
import { call } from "../../core/manager.js";
import { sentence } from "../../core/words.js";
import { announce, ask } from "../../parts/dialog.js";
import { field, nameInput } from "../../parts/fields.js";
import { prose, refusal } from "../../parts/panels.js";

/** By ids, since a user and a machine may have one name. */
export const revoke = (ids, what, warning) =>
  ask({
    title: `Revoke ${what}?`,
    body: html`<p>${warning} Coming back takes a new invite.</p>`,
    verb: "Revoke",
    isDestructive: true,
    async deed() {
      let revoked;
      for (const name of ids) revoked = await call("revoke", { name });
      return sentence(`Revoked ${revoked}`);
    },
  });

/** The manager first says what would go. A user's results go with them, so their name must be typed. */
export async function forget(id) {
  const going = await call("forget", { name: id }).catch((error) => announce(refusal(error), true));
  if (!going) return;
  const isUser = going.role === "user";
  const verb = isUser ? "Remove" : "Forget";
  ask({
    title: `${verb} ${going.name}?`,
    body: html`<p>${prose(going.summary)}</p>
      ${isUser ? field(`Type ${going.name} to confirm`, nameInput("typed")) : nothing}`,
    verb,
    isDestructive: true,
    async deed({ typed }) {
      if (isUser && typed.trim() !== going.name) throw new Error(`that is not ${going.name}, so nothing was removed`);
      const { finished } = await call("forget", { name: going.id, confirmed: true });
      return finished
        ? `${isUser ? "Removed" : "Forgot"} ${going.name}.`
        : `The manager goes on removing ${going.name} by itself.`;
    },
  });
}
