// The tab that looks up an app's state.

import { path } from "./api.js";
import { h } from "./dom.js";
import { button, chooser, empty, form, input, moment, table } from "./parts.js";
import { query, trouble } from "./query.js";
import { keyOf, shownValue } from "./values.js";

/** @type {Tab} */
export function stateTab(visit, stream, choice) {
  /** @type {Query<{ rows: Line[], next: string | null }>} */
  const page = query(visit);
  let key = new URLSearchParams(location.hash.split("?")[1]).get("key") ?? "";
  /** The `after` of each page up to the one that is shown. */
  let cursors = [""];
  const typed = { key };
  const labels = () => stream().apps.flatMap((app) => (app.hasQueries ? [app.label] : []));

  function poll() {
    // A join has only its table, and results are more likely what is wanted.
    choice ??= stream().apps.find((app) => app.hasQueries && app.app !== "join")?.label ?? labels()[0];
    const after = cursors.at(-1) ?? "";
    if (choice) page.poll(path`/leat/streams/${stream().name}/apps/${choice}/state/newest?key=${key}&after=${after}`);
  }

  /** @type {(to: string[]) => void} */
  function turn(to) {
    cursors = to;
    poll();
    visit.draw();
  }

  function lookUp() {
    key = typed.key;
    history.replaceState(null, "", path`#/streams/${stream().name}/state/${choice ?? ""}` + (key && path`?key=${key}`));
    turn([""]);
  }

  /** @type {(rows: Line[]) => HTMLElement} */
  function list(rows) {
    const none =
      cursors.length > 1 ? "There are no more rows." : key ? "This key has no value." : "It has no rows yet.";
    if (rows.length === 0) return empty("Nothing found", h("p", none));
    const isWindowed = rows.some((row) => row.windowStart);
    const span = (/** @type {Line} */ { windowStart = "", windowEnd = "" }) =>
      h("span", moment(Date.parse(windowStart)), " to ", moment(Date.parse(windowEnd)));
    const cells = (/** @type {Line} */ row) => [
      moment(row.timestamp),
      keyOf(row),
      ...(isWindowed ? [span(row)] : []),
      shownValue(row),
    ];
    const keys = rows.map((row) => JSON.stringify([row.key, row.key_base64, row.windowStart]));
    return h(
      "div.records",
      table(["Updated", "Key", ...(isWindowed ? ["Window"] : []), "Value"], rows.map(cells), keys),
    );
  }

  function view() {
    if (!choice) {
      const text = "The apps aggregate and table have some, and so has a join with a --table.";
      return empty("No app of this stream has state to look up", h("p", text));
    }
    const next = page.answer?.next;
    return [
      h(
        "div.heading",
        chooser(stream(), "state", labels(), choice),
        form(
          "actions",
          lookUp,
          input("input", typed, "key", { type: "search", placeholder: "A key, or none for all", "aria-label": "Key" }),
          h("button", "Look up"),
          (!!next || cursors.length > 1) &&
            h(
              "div.actions",
              button("Previous", () => turn(cursors.slice(0, -1)), "", cursors.length === 1),
              button("Next", () => turn([...cursors, next ?? ""]), "", !next),
            ),
        ),
      ),
      trouble(visit, page, "The state"),
      page.answer ? list(page.answer.rows) : !page.failure && empty("Reading…"),
    ];
  }
  return { view, poll };
}
