// Calls to the manager's routes, as whoever has signed this browser in.

import { redraw } from "./screen.js";

const TOKEN = "idlepool-token";
// Removing a very large batch takes a while.
const PATIENCE_SECONDS = 120;

class Failure extends Error {
  constructor(status, { cause, fix = "" }) {
    super(cause);
    Object.assign(this, { status, fix });
  }

  /** Nothing was wrong with the question: no manager answered it. */
  get isPassing() {
    return [0, 502, 503, 504].includes(this.status);
  }
}

/** `parting` says why the browser is not signed in, if it was or tried to be. */
export const session = {
  parting: "",
  get token() {
    return localStorage.getItem(TOKEN);
  },
};

async function post(route, body, patience = PATIENCE_SECONDS) {
  const { token } = session;
  const response = await fetch(`/v1/${route}`, {
    method: "POST",
    body: JSON.stringify(body),
    headers: { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) },
    signal: AbortSignal.timeout(patience * 1000),
  }).catch(unreachable);
  if (response.ok) return response;
  const refusal = await response.json().catch(() => ({ cause: `the manager answered with status ${response.status}` }));
  // A spent link says nothing of the token, and another tab may have stored a new one.
  if (response.status === 401 && route !== "dashboard/sign-in" && token && token === session.token) {
    forgetToken(refusal.cause);
  }
  throw new Failure(response.status, refusal);
}

function unreachable() {
  throw new Failure(0, {
    cause: "the manager did not answer",
    fix: "See whether it has taken effect before you try again.",
  });
}

function forgetToken(parting) {
  localStorage.removeItem(TOKEN);
  session.parting = parting;
  redraw();
}

export async function call(route, body = null, patience = undefined) {
  return (await post(route, body, patience)).json().catch(unreachable);
}

export async function download(route, body, fileName) {
  const href = URL.createObjectURL(await (await post(route, body)).blob().catch(unreachable));
  Object.assign(document.createElement("a"), { href, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export async function signIn(secret) {
  localStorage.setItem(TOKEN, (await call("dashboard/sign-in", { secret })).token);
}

/** The token is forgotten here even if the manager cannot be told. */
export function signOut() {
  call("dashboard/sign-out").catch(() => {});
  forgetToken("you have signed out");
}

addEventListener("storage", redraw);
