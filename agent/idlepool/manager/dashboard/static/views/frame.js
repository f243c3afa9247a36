// What surrounds every view, and what stands in place of one.

import { link } from "../core/address.js";
import { html, nothing } from "../core/html.js";
import { failures } from "../core/live.js";
import { session, signOut } from "../core/manager.js";
import { callout, empty, heading } from "../parts/panels.js";

const SECTIONS = { pool: "Pool", jobs: "Jobs", people: "People", admin: "Administration" };

export const isAdmin = (reader) => reader?.role === "admin";

export const tabs = (places, current) =>
  places.map(
    ([path, name]) => html`<a href=${link(path)} aria-current=${path === current ? "page" : nothing}>${name}</a>`,
  );

const ICON = new URL("../icon.svg", import.meta.url);
const brand = html`<span class="brand"><img src=${ICON} alt="" width="24" height="24" />idlepool</span>`;

const outOfReach = html`<p class="callout bad">
  <strong>The manager is out of reach</strong>, so what you see may be old. This page keeps trying. Check that the
  manager is running, and if <code>idlepool dashboard</code> has ended, run it again.
</p>`;

export function frame(reader, section, content) {
  const isCutOff = failures().some((failure) => failure.isPassing);
  const sections = Object.entries(SECTIONS).filter(([path]) => path !== "admin" || isAdmin(reader));
  const pulse = isCutOff
    ? html`<span class="pulse red">Disconnected</span>`
    : html`<span class="pulse live green">Live</span
        ><span class="pulse paused amber">Paused while text is selected</span>`;
  return html`<div class=${isCutOff ? "disconnected" : ""}>
    <button class="skip" @click=${() => document.querySelector("main").focus()}>Skip to the content</button>
    <header class="top">
      <div>
        ${brand}
        <nav aria-label="Views">${tabs(sections, section)}</nav>
        <div class="reader">
          ${pulse}
          <span class="name">${reader?.name}</span>
          <button class="small" @click=${signOut}>Sign out</button>
        </div>
      </div>
    </header>
    <div class="banner" role="alert">${isCutOff ? outOfReach : nothing}</div>
    <main tabindex="-1">${reader?.notices.map((notice) => callout("bad", notice))}${content}</main>
  </div>`;
}

export const signedOut = () =>
  html`<main tabindex="-1">
    <section class="card alone">
      ${brand}
      <h1>Sign in</h1>
      ${callout("amber", session.parting)}
      <p>On a computer where you use this pool, run <code>idlepool dashboard</code>. It opens this page, signed in.</p>
      <p class="quiet">
        Not in the pool yet? Ask its administrator for an invite, and run <code>idlepool join INVITE</code>.
      </p>
    </section>
  </main>`;

export const nowhere = () =>
  html`${heading("Not found")}
    <div class="card">${empty("There is no such page", html`Go back to <a href=${link("pool")}>the pool</a>.`)}</div>`;
