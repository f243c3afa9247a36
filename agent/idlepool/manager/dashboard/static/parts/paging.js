// Long lists, a page at a time. The page is in the address.

import { amend, here } from "../core/address.js";
import { html, nothing } from "../core/html.js";
import { number } from "../core/words.js";

export const PAGE_ROWS = 50;

function pageNumber() {
  const page = Number(here().query.page);
  return Number.isInteger(page) && page > 0 && page < 1e6 ? page : 1;
}

export const pageOffset = () => (pageNumber() - 1) * PAGE_ROWS;

export const pageOf = (rows) => rows.slice(pageOffset(), pageOffset() + PAGE_ROWS);

export function pager(total) {
  const [page, last] = [pageNumber(), Math.max(Math.ceil(total / PAGE_ROWS), 1)];
  if (page > last) queueMicrotask(() => amend({ page: last }));
  if (last === 1) return nothing;
  const turn = (label, to) => turning(label, to === page, to);
  return html`<nav class="pager" aria-label="Pages">
    <span class="quiet"
      >${number(pageOffset() + 1)}–${number(Math.min(page * PAGE_ROWS, total))} of ${number(total)}</span
    >
    ${turn("First", 1)}${turn("Previous", Math.max(page - 1, 1))}
    ${turn("Next", Math.min(page + 1, last))}${turn("Last", last)}
  </nav>`;
}

/** For a list that goes on from a cursor. The address keeps the cursors so far, to go back by. */
const cursors = () => (here().query.page ?? "").split("_").filter((cursor) => /^\d{1,15}(\.\d{1,15})?$/.test(cursor));

/** Its numbers, or null on the first page. */
export const cursor = () => cursors().at(-1)?.split(".").map(Number) ?? null;

export function cursorPager(next) {
  const trail = cursors();
  if (next === null && !trail.length) return nothing;
  const onward =
    next === null || trail.at(-1) === [next].flat().join(".") ? trail : [...trail, [next].flat().join(".")];
  const turn = (label, to) => turning(label, to.length === trail.length, to.join("_"));
  return html`<nav class="pager" aria-label="Pages">
    <span class="quiet">Page ${number(trail.length + 1)}</span>
    ${turn("First", [])}${turn("Previous", trail.slice(0, -1))}${turn("Next", onward)}
  </nav>`;
}

// A button that is truly disabled would drop the focus.
const turning = (label, isVain, page) =>
  html`<button aria-disabled=${isVain} @click=${() => amend({ page })}>${label}</button>`;
