// The tabs that look into a stream: live records, dead letters, state and logs.

import { call, parseLines, path, reasonOf, request } from "./api.js";
import { h } from "./dom.js";
import {
  ask,
  asText,
  button,
  bytes,
  count,
  deadLetters,
  empty,
  form,
  input,
  moment,
  notice,
  report,
  table,
} from "./parts.js";

const MOST_RECORDS = 100;
const LONGEST_LOG = 200_000;
/** It lists the types of the other headers, for Spring. */
const TYPES_HEADER = "spring_json_header_types";

/** @type {(stream: Stream, tab: string, choices: string[], chosen: string, note?: (choice: string) => Child) => HTMLElement} */
function chooser({ name }, tab, choices, chosen, note) {
  const link = (/** @type {string} */ choice) =>
    h(
      "a",
      { href: path`#/streams/${name}/${tab}/${choice}`, "aria-current": String(choice === chosen) },
      choice,
      note?.(choice),
    );
  return h("nav.chooser", { "aria-label": "Show" }, choices.map(link));
}

/** @type {(line: Line) => Child} */
function valueWithHeaders({ value, value_base64, headers = {} }) {
  const shown = Object.entries(headers).filter(([name]) => name !== TYPES_HEADER);
  const lines = shown.map(([name, value]) => `${name}: ${asText(value)}\n`);
  return h(
    "details.record",
    h("summary", bytes(value, value_base64)),
    h("pre.muted", lines.length > 0 ? lines : "no headers"),
  );
}

/** @type {Tab} */
export function recordsTab({ signal, draw }, stream, choice) {
  /** @type {Line[]} */
  let lines = [];
  /** @type {Line[] | undefined} */
  let frozen;
  let [isOpen, failure] = [false, ""];
  const topics = () => [...new Set(stream().apps.flatMap((app) => [...app.inputs, ...app.outputs]))];
  const topic = () => choice ?? topics()[0];

  async function listen() {
    const { body } = await request("GET", path`/leat/streams/${stream().name}/records/${topic()}`, undefined, signal);
    const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
    [lines, failure] = [[], ""];
    for (let rest = "", piece = await reader?.read(); piece?.value; piece = await reader?.read()) {
      const text = rest + piece.value;
      rest = text.slice(text.lastIndexOf("\n") + 1);
      lines = [...lines, ...parseLines(text.slice(0, text.length - rest.length))]
        .sort((a, b) => (b.timestamp ?? 0) - (a.timestamp ?? 0) || (b.offset ?? 0) - (a.offset ?? 0))
        .slice(0, MOST_RECORDS);
    }
  }

  function view() {
    if (!topic()) return empty("It has no topics");
    const toggle = () => {
      frozen = frozen ? undefined : lines;
      draw();
    };
    const row = (/** @type {Line} */ line) => [
      moment(line.timestamp),
      `${line.partition}:${line.offset}`,
      bytes(line.key, line.key_base64),
      valueWithHeaders(line),
    ];
    const shown = frozen ?? lines;
    return [
      h(
        "div.heading",
        chooser(stream(), "records", topics(), topic()),
        h("div.actions", h("span.muted", "A live sample, newest first"), button(frozen ? "Resume" : "Pause", toggle)),
      ),
      failure && notice("warn", "The topic cannot be read", failure),
      shown.length > 0
        ? h("div.records", table(["Time", "Position", "Key", "Value"], shown.map(row)))
        : empty("Waiting for records", h("p", "They appear here as they are committed.")),
    ];
  }

  async function poll() {
    if (isOpen || !topic()) return;
    isOpen = true;
    listen()
      .catch((error) => {
        failure = reasonOf(error);
      })
      .finally(() => {
        isOpen = false;
      });
  }
  return { view, poll };
}

/** @type {Tab} */
export function deadLettersTab({ draw }, stream, choice) {
  /** @type {Line[] | undefined} */
  let letters;
  let [loadedFor, failure] = ["", ""];
  const filter = { reason: "" };
  const apps = () => stream().apps.filter((app) => app.group !== null && app.version === null);
  const app = () => apps().find((app) => (choice ? app.label === choice : app.deadLetters)) ?? apps()[0];
  const target = () => path`/leat/streams/${stream().name}/apps/${app().label}/dead-letters`;
  let shownReason = "";

  /** Kafka may be slow to answer, so the rest of the page does not wait for this. */
  async function load() {
    const [wanted, { reason }] = [JSON.stringify([app()?.label, app()?.deadLetters, filter.reason]), filter];
    if (!app() || wanted === loadedFor) return;
    loadedFor = wanted;
    try {
      const text = await (await request("GET", target() + path`?limit=${MOST_RECORDS}&reason=${reason}`)).text();
      if (loadedFor === wanted) [letters, shownReason, failure] = [parseLines(text), reason, ""];
    } catch (error) {
      failure = reasonOf(error);
    }
    draw();
  }

  /** @type {(verb: string, effect: string, kind: string) => Promise<void>} */
  async function settle(verb, effect, kind) {
    const shown = letters ?? [];
    // A letter that came after the list was read is not meant.
    const until = shown.length < MOST_RECORDS ? Math.max(...shown.map((letter) => letter.failed_at ?? 0)) : "";
    const route = `${target()}/${verb.toLowerCase()}${path`?reason=${shownReason}&until=${until}`}`;
    const which =
      shown.length < MOST_RECORDS
        ? count(shown.length, "dead letter")
        : "every matching dead letter, beyond those shown too";
    if (!(await ask(`${verb} ${which}?`, h("p", effect), verb, kind))) return;
    await report(
      request("POST", route).then(async (answer) => {
        const { count: settled, advice } = await answer.json();
        const done = `${verb}ed ${count(settled, "dead letter")}`;
        if (advice) throw new Error(`${done}; ${advice}`);
        return done;
      }),
    );
    loadedFor = "";
  }

  function view() {
    if (!app()) return empty("No app of this stream keeps dead letters");
    const note = (/** @type {string} */ label) => {
      const waiting = apps().find((app) => app.label === label)?.deadLetters;
      return !!waiting && h("span.dead", deadLetters(waiting));
    };
    const row = (/** @type {Line} */ letter) => [
      moment(letter.failed_at),
      h("span.alarm", letter.reason),
      bytes(letter.key, letter.key_base64),
      valueWithHeaders(letter),
    ];
    const replay = `They go once more to ${app().label}, and to no other app. A replay is outside the order of its key.`;
    return [
      h(
        "div.heading",
        chooser(
          stream(),
          "dead-letters",
          apps().map((app) => app.label),
          app().label,
          note,
        ),
        h(
          "div.actions",
          input("input", filter, "reason", {
            type: "search",
            placeholder: "Filter by reason",
            "aria-label": "Filter by reason",
          }),
          button(
            "Discard",
            () => settle("Discard", "They are then neither listed nor replayed.", "danger"),
            "danger",
            !letters?.length,
          ),
          button("Replay", () => settle("Replay", replay, "primary"), "primary", !letters?.length),
        ),
      ),
      failure && notice("warn", "The dead letters cannot be read", failure),
      letters?.length
        ? h("div.records", table(["Failed", "Reason", "Key", "Value"], letters.map(row)))
        : !failure &&
          (letters
            ? empty("No dead letters", h("p", `A record that ${app().label} cannot take waits here, with the reason.`))
            : empty("Reading…")),
    ];
  }
  return { view, poll: async () => void load() };
}

/** @type {Tab} */
export function stateTab({ draw }, stream, choice) {
  /** @type {{ rows: Line[], next?: string | null } | undefined} */
  let page;
  let [failure, key, after] = ["", "", ""];
  const typed = { key: "" };
  const labels = () => stream().apps.flatMap((app) => (app.isStateful ? [app.label] : []));
  const label = () => choice ?? labels()[0];

  async function poll() {
    if (!label()) return;
    try {
      const answer = await request(
        "GET",
        path`/leat/streams/${stream().name}/apps/${label()}/state?key=${key}&after=${after}`,
      );
      const [found] = parseLines(await answer.text());
      [page, failure] = ["rows" in found ? /** @type {typeof page} */ (found) : { rows: [found] }, ""];
    } catch (error) {
      [page, failure] = [undefined, reasonOf(error)];
    }
  }

  /** @type {(from: string) => Promise<void>} */
  async function look(from) {
    [key, after] = [typed.key, from];
    await poll();
    draw();
  }

  function view() {
    if (!label()) return empty("No app of this stream keeps state", h("p", "The apps aggregate, join and table do."));
    const isWindowed = page?.rows.some((row) => row.windowStart);
    const row = (/** @type {Line} */ row) => [
      moment(row.timestamp),
      bytes(row.key, row.key_base64),
      ...(isWindowed
        ? [[moment(new Date(row.windowStart ?? "").getTime()), " to ", moment(new Date(row.windowEnd ?? "").getTime())]]
        : []),
      bytes(row.value, row.value_base64),
    ];
    return [
      h(
        "div.heading",
        chooser(stream(), "state", labels(), label()),
        form(
          "actions",
          () => look(""),
          input("input", typed, "key", {
            type: "search",
            placeholder: "A key, or nothing for all",
            "aria-label": "Key",
          }),
          h("button", "Look up"),
          button("Next page", () => look(page?.next ?? ""), "", !page?.next),
        ),
      ),
      page?.rows.length
        ? h("div.records", table(["Updated", "Key", ...(isWindowed ? ["Window"] : []), "Value"], page.rows.map(row)))
        : empty("Nothing found", h("p", failure || "The state has no such rows yet.")),
    ];
  }
  return { view, poll };
}

/** @type {Tab} */
export function logsTab(_, stream, choice) {
  let [text, position] = ["", 0];
  const labels = () => stream().apps.map((app) => app.label);
  const label = () => choice ?? labels().at(-1) ?? "";
  return {
    view: () => [
      chooser(stream(), "logs", labels(), label()),
      text
        ? h("div.card.log", { tabindex: 0, role: "log", "aria-live": "off" }, h("pre", text))
        : empty(`${label()} has written nothing`),
    ],
    async poll() {
      const app = `${stream().name}.${label()}`;
      /** @type {{ logs: Texts, positions: Record<string, number> } | undefined} */
      const answer = await call("GET", path`/streams/logs/${stream().name}/${label()}?${app}=${position}`).catch(
        () => undefined,
      );
      if (!answer) return;
      [text, position] = [text + answer.logs[app], answer.positions[app]];
      if (text.length > LONGEST_LOG) text = text.slice(text.indexOf("\n", text.length - LONGEST_LOG) + 1);
    },
  };
}
