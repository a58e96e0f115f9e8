// The editor's sample records, and what the draft makes of them.

import { request } from "./api.js";
import { h } from "./dom.js";
import { input, notice, table } from "./parts.js";
import { formatOf, keyOf, parseRecords, shownValue } from "./values.js";

const MOST_RESULTS = 200;
/** Any record line is also a valid value, so the user says which is meant. */
const KINDS = {
  values: ["Each line is a value", 'text\n{"amount": 120}'],
  lines: ["Each line is a record line", '{"key": "k", "value": {"amount": 120}, "headers": {"user": "ada"}}'],
};

/** @type {(name: string, stream: Recipe, draft: Draft) => Promise<Line[]>} */
export async function trySamples(name, stream, { samples, sampleKind }) {
  const asRecordLine = (/** @type {string} */ line) => line.trim() && JSON.stringify({ value: line });
  const records = sampleKind === "lines" ? samples : samples.split("\n").map(asRecordLine).join("\n");
  const lines = (await request("POST", "/leat/try", { name, stream, records })).split("\n");
  return lines.filter(Boolean).map((line) => parseRecords(line));
}

/**
 * `tried` is the results or why there are none, and empty if nothing was tried.
 * @type {(draft: Draft, changed: () => void, tried: Line[] | string, apps: PlannedApp[]) => HTMLElement}
 */
export function samplesPanel(draft, changed, tried, apps) {
  const kind = input("select", draft, "sampleKind", { "aria-label": "What a line is" }, changed);
  for (const [name, [title]] of Object.entries(KINDS)) {
    kind.append(h("option", { value: name, selected: name === draft.sampleKind }, title));
  }
  const rows = Math.max(4, draft.samples.split("\n").length);
  const placeholder = (draft.sampleKind === "lines" ? KINDS.lines : KINDS.values)[1];
  return h(
    "div.halves",
    { id: "trial" },
    h(
      "div.field",
      h("span", "Sample records"),
      input("textarea", draft, "samples", { rows, placeholder, "aria-label": "Sample records" }, changed),
      kind,
    ),
    h("div.field", h("span", "Result"), results(tried, apps)),
  );
}

/** @type {(tried: Line[] | string, apps: PlannedApp[]) => HTMLElement} */
function results(tried, apps) {
  if (tried === "") return h("p.muted.result", "What each app writes appears here. No broker or sink is touched.");
  if (typeof tried === "string") return notice("warn", "The samples cannot be tried", tried);
  if (tried.length === 0) return h("p.muted.result", "No app writes anything for these.");
  const row = (/** @type {Line} */ line) => [
    h("code.muted", line.topic),
    keyOf(line),
    [shownValue(line, formatOf(apps, line.topic)), line.reason && h("div.alarm", line.reason)],
  ];
  return h(
    "div.stack",
    table(["Topic", "Key", "Value"], tried.slice(0, MOST_RESULTS).map(row)),
    tried.length > MOST_RESULTS && h("p.muted", `These are the first ${MOST_RESULTS} of ${tried.length}.`),
  );
}
