// Where the reader is, kept after the # so that a view, its filter and its page can be linked to and gone back to.

import { redraw } from "./screen.js";

export function here() {
  const [path, ...search] = location.hash.replace(/^#\/?/, "").split("?");
  return { path, query: Object.fromEntries(new URLSearchParams(search.join("?"))) };
}

export function link(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => (value ?? "") !== "");
  return `#/${path}${given.length ? `?${new URLSearchParams(given)}` : ""}`;
}

/** Stays in this view. Any change but of the page goes back to the first page. */
export function amend(changes) {
  const { path, query } = here();
  history.replaceState(null, "", link(path, { ...query, page: "", ...changes }));
  redraw();
}
