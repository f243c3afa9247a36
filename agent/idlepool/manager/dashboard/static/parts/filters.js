// The controls that narrow a list. What they are set to is in the address.

import { amend, here } from "../core/address.js";
import { html, nothing, repeat } from "../core/html.js";
import { number } from "../core/words.js";
import { empty } from "./panels.js";

const TYPING_MILLISECONDS = 150;
let typingTimer;

export function search(label) {
  const { path, query } = here();
  function typed({ target }) {
    clearTimeout(typingTimer);
    typingTimer = setTimeout(() => here().path === path && amend({ find: target.value }), TYPING_MILLISECONDS);
  }
  return html`<input
    type="search"
    aria-label=${label}
    placeholder=${label}
    maxlength="200"
    .value=${query.find ?? ""}
    @input=${typed}
  />`;
}

export const sought = () => (here().query.find ?? "").trim().slice(0, 200);

export function matching(rows, textOf) {
  const text = sought().toLowerCase();
  return text ? rows.filter((row) => textOf(row).toLowerCase().includes(text)) : rows;
}

export const noMatch = (noun) => empty(`No ${noun} matches`, "Clear the search, or widen the filter.");

/** The option in the address, or else the first. */
export const chosen = (key, options) => options.find(({ value }) => value === here().query[key]) ?? options[0];

/** An option is `{value, label}`, and may have a `tone` and a `count`. */
export function choice(label, key, options) {
  const button = (option) =>
    html`<button
      class=${option.tone ? `toned ${option.tone}` : ""}
      aria-pressed=${option === chosen(key, options)}
      @click=${() => amend({ [key]: option.value })}
    >
      ${option.label}${option.count === undefined ? nothing : html` <b>${number(option.count)}</b>`}
    </button>`;
  return html`<div class="choice" role="group" aria-label=${label}>
    ${repeat(options, ({ value }) => value, button)}
  </div>`;
}
