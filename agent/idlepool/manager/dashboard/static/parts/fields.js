// The fields of a form, and text that is there to be copied.

import { html, nothing } from "../core/html.js";
import { prose } from "./panels.js";

export const field = (label, control, hint) =>
  html`<label class="field"><span>${label}</span>${control}${hint ? html`<small>${hint}</small>` : nothing}</label>`;

export const nameInput = (name) =>
  html`<input name=${name} maxlength="64" autocomplete="off" autocapitalize="off" required />`;

export const menu = (name, options, selected) =>
  html`<select name=${name}>
    ${options.map(([value, label]) => html`<option value=${value} ?selected=${value === selected}>${label}</option>`)}
  </select>`;

export const tick = (name, label) =>
  html`<label class="tick"><input type="checkbox" name=${name} /><span>${label}</span></label>`;

export function copyable(label, text, hint) {
  async function copy({ target }) {
    // If the browser keeps its clipboard shut, the text is at least selected.
    getSelection().selectAllChildren(target.closest(".copyable").querySelector("code"));
    target.textContent = await navigator.clipboard.writeText(text).then(
      () => "Copied",
      () => "Selected",
    );
  }
  return html`<div class="copyable" role="group" aria-label=${label}>
    <span>${label}${hint ? html`<small>${prose(hint)}</small>` : nothing}</span>
    <button type="button" class="small" @click=${copy}>Copy</button>
    <code>${text}</code>
  </div>`;
}
