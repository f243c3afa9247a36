// States, shown by colour and always in words too. A tone is one of the colours in theme.css.

import { html, nothing } from "../core/html.js";
import { number, sum } from "../core/words.js";

export const badge = (tone, label) => html`<span class="badge ${tone}">${label}</span>`;

const present = (parts) => parts.filter(({ count }) => count > 0);

/** Each part is `{tone, label, count}`, and is striped if it `isUnderWay`. The rest of `total` is left empty. */
export function bar(parts, total = 0) {
  const rest = total - sum(parts.map(({ count }) => count));
  const words = present(parts)
    .map(({ count, label }) => `${number(count)} ${label.toLowerCase()}`)
    .join(", ");
  // The page's policy forbids a style attribute, but not the property.
  const piece = ({ tone, count, isUnderWay }) =>
    html`<span class="${tone} ${isUnderWay ? "striped" : ""}" .style=${`flex-grow: ${count}`}></span>`;
  return html`<span class="bar" role="img" aria-label=${words || "none"} title=${words}>
    ${present(parts).map(piece)}${rest > 0 ? piece({ count: rest }) : nothing}
  </span>`;
}

const entry = ({ tone, label, count }) => html`<li class=${tone}><b>${number(count)}</b> ${label.toLowerCase()}</li>`;

export const legend = (parts) =>
  html`<ul class="legend">
    ${present(parts).map(entry)}
  </ul>`;
