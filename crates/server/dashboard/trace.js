// The tab that follows a record through the stream.

import { access, follow, pageOf, path, reasonOf, routeOf } from "./api.js";
import { h } from "./dom.js";
import { editAndReplay } from "./edit-letter.js";
import { button, empty, form, input, moment, notice, withCode } from "./parts.js";
import { formatOf, keyOf, parseRecords, valueWithHeaders } from "./values.js";

/** @type {Record<string, string[]>} */
const WAYS = {
  where: ["Condition", "payload.id == 1004"],
  key: ["Key", "1004"],
  id: ["Id", "The header Leat-Id of the 202"],
};
/** In minutes. */
const PERIODS = { all: "At any time", 15: "In the last 15 minutes", 60: "In the last hour", 1440: "In the last day" };
/** @type {Texts} */
const TONES = { passed: "good", written: "good", taken: "good", "in-state": "good", waiting: "busy" };
/** After a replay, the record is looked for again so often, until the apps have taken it. */
const LOOKS_AFTER_REPLAY = 5;

/** @typedef {{ traces: TraceNode[], has_more: boolean, notes: string[] }} Traces */
/** @typedef {{ is_following: boolean, topic: string, done: number, total: number }} Progress */

/** @type {Tab} */
export function traceTab({ signal, draw }, stream) {
  const given = new URLSearchParams(location.hash.split("?")[1]);
  const by = Object.keys(WAYS).find((way) => given.has(way)) ?? "where";
  const typed = { by, wanted: given.get(by) ?? "", period: "all" };
  /** @type {AbortController | undefined} */
  let searching;
  /** @type {Progress | undefined} */
  let progress;
  /** @type {Traces | undefined} */
  let found;
  let [failure, target, isDue] = ["", "", typed.wanted !== ""];

  function submit() {
    const wanted = path`?${typed.by}=${typed.by === "key" ? typed.wanted : typed.wanted.trim()}`;
    const since = typed.period === "all" ? "" : `&since=${Date.now() - Number(typed.period) * 60_000}`;
    history.replaceState(null, "", `${pageOf(stream())}/trace${wanted}`);
    [target, found, isDue] = [`${routeOf(stream())}/trace${wanted}${since}`, undefined, false];
    search();
  }

  async function search() {
    searching?.abort();
    const mine = new AbortController();
    [searching, progress, failure] = [mine, undefined, ""];
    draw();
    let outcome = "The answer has broken off.";
    await follow(target, AbortSignal.any([signal, mine.signal]), (text) => {
      /** @type {{ progress?: Progress, result?: Traces, error?: string }} */
      const line = parseRecords(text);
      if (line.progress) progress = line.progress;
      else [found, outcome] = [line.result, line.error ?? ""];
      draw();
    }).catch((error) => {
      outcome = mine.signal.aborted ? "" : reasonOf(error);
    });
    if (searching === mine) [searching, failure] = [undefined, outcome];
    draw();
  }

  /** @type {(label: string, letter: string) => Promise<void>} */
  async function repair(label, letter) {
    const [isReplayed, asked] = [await editAndReplay(stream(), label, letter), target];
    for (let looks = 0; isReplayed && looks < LOOKS_AFTER_REPLAY && asked === target && !signal.aborted; looks++) {
      await search();
      if (!found?.traces.some(isWaiting)) break;
      await new Promise((resolve) => setTimeout(resolve, 1000));
    }
  }

  /** @type {(node: TraceNode, formerId: string) => Child} */
  function record({ id, record: line, steps }, formerId) {
    const place = `${line.topic}[${line.partition}]@${line.offset}`;
    const hasKey = line.key_base64 !== undefined || line.key != null;
    return h(
      "div.traced",
      h(
        "div.stored",
        h("div.title", h("code.muted", place), id !== formerId && h("code.muted", `id ${id}`), hasKey && keyOf(line)),
        valueWithHeaders(line, formatOf(stream().apps, line.topic), () => {}),
      ),
      steps.length === 0 && h("p.muted", "No app reads that topic."),
      h(
        `div.${steps.length > 1 ? "branches" : ""}`,
        steps.map((each) => step(each, id)),
      ),
    );
  }

  /** @type {(step: TraceStep, id: string) => Child} */
  function step({ passed = [], app, group, outcome, text, next = [], letter, failed_at, state }, id) {
    const own = stream().apps.find((app) => app.group === group);
    const label = (/** @type {string} */ name) =>
      own?.steps?.find((step) => name.endsWith(`.${step}`)) ?? (name === app ? own?.label : undefined) ?? name;
    const [time, isOpen] = [failed_at ?? next[0]?.written_at, state === "waiting"];
    const tone = outcome === "dead-letter" ? (isOpen ? "bad" : "warn") : (TONES[outcome] ?? "idle");
    return h(
      "div.traced",
      passed.map((name) => h("div.title.step.good", h("span.state", h("b", label(name)), " passed it on"))),
      h(
        `div.title.step.${tone}`,
        h("span.state", h("b", label(app)), " ", withCode(text)),
        time !== undefined && h("span.muted", precisely(time)),
        isOpen && letter && own && !access.isReadOnly && button("Edit and replay", () => repair(own.label, letter)),
      ),
      h(
        `div.${next.length > 1 ? "branches" : ""}`,
        next.map((node) => record(node, id)),
      ),
    );
  }

  /** @type {(node: TraceNode) => Child} */
  const trace = (node) =>
    h(
      "article.card.trace",
      h(
        "div.title",
        h("h2", "Record ", h("code", node.id)),
        h("span.muted", node.sources && `from ${node.sources.join(" or ")} `, precisely(node.record.timestamp)),
      ),
      record(node, node.id),
    );

  /** @type {(name: string, label: string, options: string[][]) => HTMLElement} */
  function select(name, label, options) {
    const element = input("select", typed, name, { "aria-label": label }, draw);
    const chosen = Reflect.get(typed, name);
    element.append(...options.map(([value, title]) => h("option", { value, selected: value === chosen }, title)));
    return element;
  }

  const view = () => [
    form(
      "title.search",
      submit,
      select(
        "by",
        "Find by",
        Object.entries(WAYS).map(([way, [title]]) => [way, title]),
      ),
      input("input", typed, "wanted", { placeholder: WAYS[typed.by][1], required: true, "aria-label": "Record" }),
      select("period", "When", Object.entries(PERIODS).reverse()),
      h("button.primary", "Trace"),
    ),
    searching &&
      h(
        "div.title",
        h("progress", { max: progress?.total || 1, value: progress?.done ?? 0, "aria-label": "Progress" }),
        h(
          "span.muted",
          progress ? `${progress.is_following ? "Following it in" : "Searching"} ${progress.topic}` : "Starting…",
        ),
        button("Stop", () => searching?.abort(), "quiet"),
      ),
    !!failure && notice("warn.diagnostic", "The record cannot be traced", failure),
    found?.notes.map((note) => notice("warn", "The search may have missed something", note)),
    found?.has_more && notice("warn", "More records match than these. Narrow the search."),
    found?.traces.length === 0 && empty("No record matches", h("p", "Kafka keeps records for a topic's retention.")),
    h("div.stack", found?.traces.map(trace)),
    !found && !searching && !failure && h("p.muted", "See what each app has done with a record, and where it is now."),
  ];
  return { view, poll: () => isDue && submit() };
}

/** @type {(node: TraceNode) => boolean} */
const isWaiting = ({ steps }) => steps.some(({ outcome, next }) => outcome === "waiting" || next?.some(isWaiting));

/**
 * Apps are often milliseconds apart.
 * @type {(ms: number | undefined) => Child}
 */
const precisely = (ms) => ms != null && [moment(ms), `.${String(Math.abs(ms % 1000)).padStart(3, "0")}`];
