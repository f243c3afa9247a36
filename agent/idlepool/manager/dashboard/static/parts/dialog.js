// Questions and forms, in the browser's own modal dialog, which traps the focus and closes on Escape.

import { html, nothing, render } from "../core/html.js";
import { refresh } from "../core/live.js";
import { prose, refusal } from "./panels.js";

const NOTICE_SECONDS = 8;
let noticeTimer;

export function announce(text, isBad = false) {
  const notice = document.getElementById("notice");
  render(html`<p class=${isBad ? "bad" : ""}>${typeof text === "string" ? prose(text) : text}</p>`, notice);
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => render(nothing, notice), NOTICE_SECONDS * 1000);
}

/** For what is easily undone, and so needs no question. `deed` resolves to the words that report it. */
export async function act(deed) {
  try {
    announce(await deed());
  } catch (error) {
    announce(refusal(error), true);
  }
  refresh();
}

/**
 * `deed` gets the form's fields. It resolves to the words that report it, or to `{title, body}` for a second page.
 * If it is refused, the form stays, with all that was typed.
 */
export function ask({ title, body, verb, isDestructive = false, deed }) {
  const dialog = opened();
  const close = () => dialog.close();

  async function submit(event) {
    event.preventDefault();
    const fields = Object.fromEntries(new FormData(event.target));
    draw({ isBusy: true });
    try {
      const outcome = await deed(fields);
      if (typeof outcome === "string") announce(outcome);
      close();
      if (typeof outcome !== "string") tell(outcome);
    } catch (error) {
      draw({ error });
      // Escape may have closed it meanwhile.
      if (dialog.open) dialog.querySelector("[role=alert]").focus();
      else announce(refusal(error), true);
    }
    refresh();
  }

  const draw = ({ isBusy = false, error }) =>
    render(
      html`<form @submit=${submit}>
        <h2 id="dialog-title">${title}</h2>
        ${body} ${error ? html`<p class="callout bad" role="alert" tabindex="-1">${refusal(error)}</p>` : nothing}
        <footer>
          <button type="button" ?autofocus=${isDestructive} @click=${close}>Cancel</button>
          <button class=${isDestructive ? "destructive" : "primary"} ?disabled=${isBusy}>${verb}</button>
        </footer>
      </form>`,
      dialog,
    );

  draw({});
  dialog.showModal();
}

export function tell({ title, body }) {
  const dialog = opened();
  dialog.classList.add("wide");
  render(
    html`<form method="dialog">
      <h2 id="dialog-title">${title}</h2>
      ${body}
      <footer><button class="primary">Done</button></footer>
    </form>`,
    dialog,
  );
  dialog.showModal();
}

function opened() {
  const dialog = document.body.appendChild(document.createElement("dialog"));
  dialog.setAttribute("aria-labelledby", "dialog-title");
  dialog.addEventListener("close", () => dialog.remove());
  return dialog;
}
