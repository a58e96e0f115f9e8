// What the pages share: figures, badges, tables, differences, questions and notices.

import { reasonOf } from "./api.js";
import { h } from "./dom.js";

/** The server stops counting here. */
const MOST_DEAD_LETTERS = 1000;
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const TONES = Object.entries({
  good: ["deployed", "ready", "added"],
  busy: ["deploying", "starting", "stopping", "restarted", "scaled"],
  warn: ["partial", "paused", "reverting"],
  bad: ["failed", "removed"],
});

/** @type {(state: string | undefined) => string} */
export const tone = (state) => TONES.find(([, states]) => states.includes(state ?? ""))?.[0] ?? "idle";

/** @type {(state: string) => HTMLElement} */
export const badge = (state) => h(`span.badge.${tone(state)}`, state);

/** @type {(number: number | null | undefined) => string} */
export const figure = (number) => (number == null ? "–" : COMPACT.format(number));

/** @type {(number: number | null | undefined) => string} */
export const deadLetters = (number) => (number != null && number >= MOST_DEAD_LETTERS ? "1K+" : figure(number));

/** @type {(number: number, noun: string) => string} */
export const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

/**
 * The sum of those that are known.
 * @type {(numbers: (number | null | undefined)[]) => number | null}
 */
export const sum = (numbers) =>
  numbers.reduce((/** @type {number | null} */ total, n) => (n == null ? total : (total ?? 0) + n), null);

/** @type {(app: App) => number | null} */
export const lagOf = (app) => sum(Object.values(app.lag ?? {}));

/** @type {(ms: number | undefined) => Child} */
export function moment(ms) {
  const date = new Date(ms ?? Number.NaN);
  if (Number.isNaN(date.getTime())) return "–";
  const isToday = date.toDateString() === new Date().toDateString();
  const text = date.toLocaleString([], {
    dateStyle: isToday ? undefined : "medium",
    timeStyle: "medium",
    hour12: false,
  });
  return h("time", { title: date.toISOString() }, text);
}

/** @type {(value: unknown) => string} */
export const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));

/** @type {(value: unknown, base64?: string) => HTMLElement} */
export function bytes(value, base64) {
  if (base64 !== undefined) return h("code.value", h("span.muted", "base64 "), base64);
  return value == null ? h("span.muted", "null") : h("code.value", asText(value));
}

/**
 * A heading that starts with `#` is over figures.
 * @type {(headings: string[], rows: Child[][]) => HTMLElement}
 */
export function table(headings, rows) {
  const kinds = headings.map((heading) => (heading.startsWith("#") ? "number" : ""));
  const head = headings.map((heading, column) => h(`th.${kinds[column]}`, { scope: "col" }, heading.replace("#", "")));
  const body = rows.map((cells) =>
    h(
      "tr",
      cells.map((cell, column) => h(`td.${kinds[column]}`, cell)),
    ),
  );
  return h("div.card.scrolls", h("table", h("thead", h("tr", head)), h("tbody", body)));
}

/** @type {(text: string) => Child} */
export const withCode = (text) => text.split("`").map((part, index) => (index % 2 ? h("code", part) : part));

/** @type {(title: string, ...text: Child[]) => HTMLElement} */
export const empty = (title, ...text) => h("div.card.empty", h("h2", title), text);

/** @type {(kind: string, title: Child, detail?: string | null) => HTMLElement} */
export const notice = (kind, title, detail) => h(`div.notice.${kind}`, h("strong", title), detail && h("pre", detail));

/** @type {(text: string, onclick: () => unknown, kind?: string, isDisabled?: boolean) => HTMLElement} */
export const button = (text, onclick, kind = "", isDisabled = false) =>
  h(`button.${kind}`, { type: "button", onclick, disabled: isDisabled }, text);

/**
 * An input that keeps `state[name]` up to date.
 * @type {(tag: string, state: Texts, name: string, attributes: Record<string, unknown>, then?: () => void) => HTMLElement}
 */
export function input(tag, state, name, attributes, then) {
  const oninput = (/** @type {Event} */ event) => {
    state[name] = /** @type {HTMLInputElement} */ (event.target).value;
    then?.();
  };
  return h(tag, { id: name, spellcheck: "false", autocomplete: "off", ...attributes, value: state[name], oninput });
}

/** @type {(label: string, control: Child, hint?: string) => HTMLElement} */
export const field = (label, control, hint) => h("label.field", h("span", label, hint && h("small", hint)), control);

/** @type {(kind: string, submit: () => unknown, ...children: Child[]) => HTMLElement} */
export function form(kind, submit, ...children) {
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    submit();
  };
  return h(`form.${kind}`, { onsubmit }, children);
}

/** @type {(changes: Change[]) => HTMLElement} */
export function differences(changes) {
  const lines = (/** @type {Change} */ change) =>
    change.settings.map(({ name, from, to }) => [
      from !== null && h("del", `− ${name} = ${from}`),
      to !== null && h("ins", `+ ${name} = ${to}`),
    ]);
  return h(
    "div.changes",
    changes.map((change) => [h("div", h("b", change.label), badge(change.effect)), h("div", lines(change))]),
  );
}

/**
 * A question that must be answered first. Without an action it only shows its text.
 * @type {(title: string, text: Child, action?: string, kind?: string) => Promise<boolean>}
 */
export function ask(title, text, action, kind = "primary") {
  const dialog = /** @type {HTMLDialogElement} */ (h("dialog", { "aria-label": title }));
  const cancel = button(action ? "Cancel" : "Close", () => dialog.close());
  dialog.append(
    h("h2", title),
    h("div.stack", text),
    h("div.actions", cancel, action && button(action, () => dialog.close("yes"), kind)),
  );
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
