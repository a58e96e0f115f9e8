// Writes a stream. The server checks each draft as it is typed, and tries it on sample records.

import { apply, call, parseLines, path, reasonOf, registrations, request } from "./api.js";
import { reference } from "./apps.js";
import { h } from "./dom.js";
import { graph } from "./graph.js";
import { button, bytes, differences, field, form, input, notice, report, reportRelease, table } from "./parts.js";

const TYPING_MS = 250;
const EXAMPLE = "http --port=9000 | transform --expression=payload.toUpperCase() | log";
const RECORD_FIELDS = [
  "topic",
  "key",
  "key_base64",
  "value",
  "value_base64",
  "timestamp",
  "headers",
  "partition",
  "offset",
];

/** @type {(visit: Visit, existing?: string) => Page} */
export function editorPage({ draw, signal }, existing) {
  const draft = { name: existing ?? "", definition: "", properties: "", samples: "" };
  /** @type {Stream | undefined} */
  let stored;
  /** @type {Registration[] | undefined} */
  let apps;
  /** @type {Outcome | undefined} */
  let outcome;
  /** @type {Line[] | string} */
  let tried = "";
  let [fault, edition, isChecked, isSending] = ["", 0, false, false];
  const name = () => draft.name.trim();

  /** @returns {Recipe} */
  function recipe() {
    const lines = draft.properties
      .split("\n")
      .map((line) => line.trim())
      .filter((line) => line && !line.startsWith("#"));
    const properties = lines.map((line) => {
      const [, property, value] = line.match(/^([^=]*?)\s*=\s*(.*)$/) ?? [];
      if (!property) throw new Error("Write each property on a line of its own, as app.LABEL.OPTION=VALUE.");
      return [
        property,
        onOneLine(stored?.properties[property] ?? "") === value ? (stored?.properties[property] ?? "") : value,
      ];
    });
    return {
      definition: draft.definition,
      properties: Object.fromEntries(properties),
      functions: stored?.functions ?? {},
    };
  }

  function changed() {
    const mine = ++edition;
    isChecked = false;
    draw();
    setTimeout(async () => {
      if (mine !== edition) return;
      const result = draft.definition.trim() ? await check(name() || "draft").catch(reasonOf) : "";
      if (mine !== edition) return;
      [outcome, tried, fault] = typeof result === "string" ? [undefined, "", result] : [...result, ""];
      isChecked = true;
      draw();
    }, TYPING_MS);
  }

  /** @type {(name: string) => Promise<[Outcome, Line[] | string]>} */
  async function check(name) {
    const foreseen = await apply(name, recipe(), true);
    if (!existing && !foreseen.isNew && draft.name.trim()) throw new Error(`There is already a stream called ${name}.`);
    const records = draft.samples.split("\n").map(asRecordLine).join("\n");
    const trial = async () =>
      parseLines(await (await request("POST", "/leat/try", { name, stream: recipe(), records })).text());
    return [foreseen, records.trim() ? await trial().catch(reasonOf) : ""];
  }

  const isSendable = () => isChecked && !isSending && !!outcome?.isChanged && name() !== "";

  /** @type {(send: () => Promise<boolean>) => Promise<void>} */
  async function submit(send) {
    if (!isSendable()) return;
    const sent = name();
    isSending = true;
    draw();
    const hasWorked = await send();
    // Even a release that has failed leaves a new stream behind, and its page says why.
    const isThere =
      hasWorked || (!existing && (await request("GET", path`/leat/streams/${sent}`).then(Boolean, () => false)));
    if (isThere && !signal.aborted) location.hash = path`#/streams/${sent}`;
    isSending = false;
    draw();
  }

  const deploy = () => submit(() => reportRelease(apply(name(), recipe(), false)));
  const save = () =>
    submit(() =>
      report(
        call("POST", "/streams/definitions", new URLSearchParams({ name: name(), definition: draft.definition })).then(
          () => `${name()} is saved`,
        ),
      ),
    );

  function showExample() {
    Object.assign(draft, { definition: EXAMPLE, samples: "spring" });
    changed();
  }

  function verdict() {
    if (fault) return notice("bad.diagnostic", "This cannot be deployed", fault);
    if (!outcome)
      return h("p.muted", "It is checked as you type. ", button("Start from an example", showExample, "quiet"));
    const next =
      name() === ""
        ? "Give it a name to deploy it."
        : outcome.isChanged
          ? ""
          : "Nothing differs from what is deployed.";
    return [
      notice("good", `The definition is valid. ${next}`),
      outcome.warnings.map((warning) => notice("warn", warning)),
    ];
  }

  function results() {
    if (typeof tried === "string")
      return tried
        ? notice("warn", "The samples cannot be tried", tried)
        : h("p.muted.result", "What each app writes appears here. No broker or sink is touched.");
    const row = (/** @type {Line} */ line) => [
      h("code.muted", line.topic),
      bytes(line.key, line.key_base64),
      [bytes(line.value, line.value_base64), line.reason && h("div.alarm", line.reason)],
    ];
    return tried.length > 0
      ? table(["Topic", "Key", "Value"], tried.slice(0, 200).map(row))
      : h("p.muted.result", "No app writes anything for these.");
  }

  function view() {
    const isDeployed = stored?.version != null;
    const onkeydown = (/** @type {KeyboardEvent} */ event) =>
      void (event.key === "Enter" && (event.ctrlKey || event.metaKey) && deploy());
    const rows = (/** @type {string} */ text, /** @type {number} */ least) => Math.max(least, text.split("\n").length);
    return form(
      "stack",
      deploy,
      h(
        "div.heading",
        h("h1", existing ? `Edit ${existing}` : "New stream"),
        h(
          "div.actions",
          h("a.button", { href: existing ? path`#/streams/${existing}` : "#/" }, "Cancel"),
          !existing && button("Save only", save, "", !isSendable() || draft.properties.trim() !== ""),
          h(
            "button.primary",
            { disabled: !isSendable(), title: "Ctrl+Enter" },
            isSending ? "Rolling out…" : isDeployed ? "Update" : "Deploy",
          ),
        ),
      ),
      h(
        "div.editor",
        { onkeydown },
        h(
          "div.stack",
          !existing &&
            field("Name", input("input", draft, "name", { placeholder: "orders", autofocus: true }, changed)),
          field(
            "Definition",
            input(
              "textarea",
              draft,
              "definition",
              {
                rows: rows(draft.definition, 4),
                placeholder: "source | processor | sink",
                autofocus: !!existing,
                "aria-invalid": String(!!fault),
              },
              changed,
            ),
          ),
          field(
            "Deployment properties",
            input(
              "textarea",
              draft,
              "properties",
              { rows: rows(draft.properties, 2), placeholder: "deployer.log.count=2" },
              changed,
            ),
            "one on each line; they win over the definition",
          ),
          h("div.stack", { id: "verdict", role: "status" }, verdict()),
        ),
        h("aside.card.reference", { "aria-label": "Apps and their options" }, h("h2", "Apps"), reference(apps ?? [])),
      ),
      outcome && graph(outcome.name, outcome.apps, false),
      isDeployed &&
        !!outcome?.changes.length &&
        h("div.card.stack.release", h("h2", "What the update does"), differences(outcome.changes)),
      h(
        "div.halves",
        { id: "trial" },
        field(
          "Sample records",
          input(
            "textarea",
            draft,
            "samples",
            { rows: rows(draft.samples, 4), placeholder: 'text\n{"amount": 120}\n{"key": "k", "value": "with a key"}' },
            changed,
          ),
          "one on each line",
        ),
        h("div.field", h("span", "Result"), results()),
      ),
    );
  }

  return {
    title: existing ? `Edit ${existing}` : "New stream",
    view,
    async poll() {
      if (apps) return;
      stored = existing ? await call("GET", path`/leat/streams/${existing}`) : undefined;
      apps = await registrations();
      draft.definition = stored?.definition ?? "";
      draft.properties = Object.entries(stored?.properties ?? {})
        .map(([name, value]) => `${name}=${onOneLine(value)}`)
        .join("\n");
      changed();
    },
  };
}

/** @type {(value: string) => string} */
const onOneLine = (value) => value.replaceAll("\n", "\\n");

/**
 * A line that is not a record line is the value of one.
 * @type {(line: string) => string}
 */
function asRecordLine(line) {
  try {
    const fields = Object.keys(JSON.parse(line));
    if (fields.some((field) => field.startsWith("value")) && fields.every((field) => RECORD_FIELDS.includes(field)))
      return line;
  } catch {
    // It is plain text.
  }
  return line.trim() && JSON.stringify({ value: line });
}
