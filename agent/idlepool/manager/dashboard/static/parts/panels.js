// The frames that views are made of, and what stands in them while there is nothing to show.

import { html, nothing } from "../core/html.js";
import { sentence } from "../core/words.js";

/** The manager writes commands between backticks. */
export const prose = (text) => text.split(/`([^`]+)`/).map((part, at) => (at % 2 ? html`<code>${part}</code>` : part));

export const refusal = (error) => prose(`${sentence(error.message)} ${error.fix ?? ""}`.trim());

export const heading = (title, { above, below, tools } = {}) =>
  html`<header class="heading">
    <div>
      ${above ? html`<nav class="trail" aria-label="Back">${above}</nav>` : nothing}
      <h1>${title}</h1>
      ${below ? html`<p class="quiet">${below}</p>` : nothing}
    </div>
    <div class="tools">${tools}</div>
  </header>`;

export const card = (title, content, tools) =>
  html`<section class="card" aria-label=${title}>
    <header>
      <h2>${title}</h2>
      ${tools ? html`<div class="tools">${tools}</div>` : nothing}
    </header>
    ${content}
  </section>`;

export const tile = (label, figure, remark) =>
  html`<div class="tile">
    <dt>${label}</dt>
    <dd class="figure">${figure}</dd>
    <dd class="quiet">${remark}</dd>
  </div>`;

export const tiles = (...each) => html`<dl class="tiles">${each}</dl>`;

export const facts = (pairs) =>
  html`<dl class="facts">
    ${pairs
      .filter(([, value]) => value)
      .map(
        ([label, value]) =>
          html`<div>
            <dt>${label}</dt>
            <dd>${value}</dd>
          </div>`,
      )}
  </dl>`;

export const empty = (title, advice) =>
  html`<div class="empty">
    <strong>${title}</strong>
    <p>${advice}</p>
  </div>`;

export const callout = (tone, text) => (text ? html`<p class="callout ${tone}">${prose(sentence(text))}</p>` : nothing);

/** While the manager is out of reach, its last answer stays, under the banner that says so. */
export function answered({ value, error }, draw) {
  if (error && !error.isPassing) return html`<p class="callout bad">${refusal(error)}</p>`;
  if (value !== undefined) return draw(value);
  return html`<p class="waiting" aria-busy="true">${error ? "Waiting for the manager…" : "Loading…"}</p>`;
}
