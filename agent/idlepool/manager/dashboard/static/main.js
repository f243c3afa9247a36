// Signs the browser in, and draws the view that the address names.

import { here } from "./core/address.js";
import { keyed, render } from "./core/html.js";
import { forget, watch, watching } from "./core/live.js";
import { session, signIn } from "./core/manager.js";
import { paintWith, redraw } from "./core/screen.js";
import { announce } from "./parts/dialog.js";
import { answered, refusal } from "./parts/panels.js";
import { groupsView } from "./views/admin/groups.js";
import { machinesView } from "./views/admin/machines.js";
import { usersView } from "./views/admin/users.js";
import { batchView } from "./views/batch.js";
import { frame, nowhere, signedOut } from "./views/frame.js";
import { jobView } from "./views/job.js";
import { jobsView } from "./views/jobs.js";
import { peopleView } from "./views/people.js";
import { poolView } from "./views/pool.js";

const ME = "overview/me";
const VIEWS = [
  [/^(?:pool)?$/, "pool", poolView],
  [/^jobs$/, "jobs", jobsView],
  [/^jobs\/(\d{1,15})$/, "jobs", batchView],
  [/^jobs\/(\d{1,15})\.(\d{1,15})$/, "jobs", jobView],
  [/^people$/, "people", peopleView],
  [/^admin$/, "admin", machinesView],
  [/^admin\/users$/, "admin", usersView],
  [/^admin\/groups$/, "admin", groupsView],
];

let drawnFor = {};

function page(path) {
  if (!session.token) return signedOut();
  const me = watch(ME, null, { seconds: 15 });
  const [pattern = /^/, section, view = nowhere] = VIEWS.find(([pattern]) => pattern.test(path)) ?? [];
  const content = answered(me, (reader) => view(reader, ...pattern.exec(path).slice(1)));
  return frame(me.value, section, keyed(path, content));
}

function paint() {
  const [{ path }, { token }, before] = [here(), session, drawnFor];
  drawnFor = { path, token };
  if (token !== before.token) {
    forget(() => true);
    for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  } else if (path !== before.path) {
    forget((name) => name !== ME);
  }
  render(
    watching(() => page(path)),
    document.getElementById("page"),
  );
  document.title = [document.querySelector("h1")?.textContent.trim(), "idlepool"].filter(Boolean).join(" · ");
  if (before.path !== undefined && path !== before.path) {
    document.querySelector("main").focus({ preventScroll: true });
    scrollTo(0, 0);
  }
}

async function takeLink() {
  const [, secret] = /^#sign-in=(.*)$/.exec(location.hash) ?? [];
  if (secret === undefined) return;
  history.replaceState(null, "", "#/pool");
  try {
    await signIn(secret);
  } catch (error) {
    session.parting = error.message;
    if (session.token) announce(refusal(error), true);
  }
}

addEventListener("hashchange", () => takeLink().then(redraw));
await takeLink();
paintWith(paint);
