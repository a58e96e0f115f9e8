// Questions that must be answered, and reports of how some work has ended.

import { reasonOf } from "./api.js";
import { h } from "./dom.js";
import { button, form } from "./parts.js";
import { refreshed } from "./refresh.js";

/**
 * Without an action it only shows its text. The focus starts on Cancel, unless a field asks for it.
 * @type {(title: string, text: Child, action?: string, kind?: string) => Promise<boolean>}
 */
export function ask(title, text, action, kind = "primary") {
  const dialog = /** @type {HTMLDialogElement} */ (h("dialog", { "aria-label": title }));
  const cancel = button(action ? "Cancel" : "Close", () => dialog.close());
  cancel.autofocus = true;
  const buttons = h("div.actions", cancel, action && h(`button.${kind}`, action));
  dialog.append(form("stack", () => dialog.close("yes"), h("h2", title), text, buttons));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
  });
}

/**
 * Tells how some work has ended. A failure stays until it is dismissed.
 * @type {(work: Promise<string>) => Promise<boolean>}
 */
export async function report(work) {
  const [kind, text] = await work.then(
    (done) => ["good", done],
    (error) => ["bad", reasonOf(error)],
  );
  // Until then the page has the revision from before this work, and the user's next change would conflict with it.
  if (kind === "good") await refreshed();
  const toast = h(
    `div.toast.${kind}`,
    h("span", text),
    button("Dismiss", () => toast.remove(), "quiet"),
  );
  document.getElementById("toasts")?.replaceChildren(toast);
  if (kind === "good" && !text.includes("\n")) setTimeout(() => toast.remove(), 5000);
  return kind === "good";
}

/** @type {(work: Promise<Outcome>) => Promise<boolean>} */
export const reportRelease = (work) =>
  report(
    work.then(({ name, version, warnings }) =>
      [version ? `${name} is at release ${version}` : "Nothing has changed", ...warnings].join("\n"),
    ),
  );
