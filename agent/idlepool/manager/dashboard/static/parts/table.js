// A table whose rows keep their elements, and so the focus, as they change.

import { html, repeat } from "../core/html.js";

/** A column is `{label, cell(row), kind}`, or false to leave it out. On a phone each row becomes a small card. */
export function table(columns, rows, keyOf) {
  const shown = columns.filter(Boolean);
  const head = ({ label, kind = "" }) => html`<th scope="col" class=${kind}><span>${label}</span></th>`;
  const cells = (row) =>
    shown.map(({ label, cell, kind = "" }) => html`<td class=${kind} data-label=${label}>${cell(row)}</td>`);
  return html`<div class="rows">
    <table>
      <thead>
        <tr>
          ${shown.map(head)}
        </tr>
      </thead>
      <tbody>
        ${repeat(
          rows,
          keyOf,
          (row) =>
            html`<tr>
              ${cells(row)}
            </tr>`,
        )}
      </tbody>
    </table>
  </div>`;
}

/** To a screen reader, it also names its row. */
export const rowButton = (verb, subject, onClick, look = "") =>
  html`<button class=${look} aria-label="${verb}: ${subject}" @click=${onClick}>${verb}</button>`;
