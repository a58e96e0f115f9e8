// The tab with the end of an app's log.

import { call, path, reasonOf } from "./api.js";
import { h } from "./dom.js";
import { chooser, empty, notice } from "./parts.js";
import { visible } from "./values.js";

const MOST_LINES = 1500;

/** @typedef {{ instance: number, text: string }} LogLine */

/** @type {Tab} */
export function logsTab({ signal, draw, isStale }, stream, choice) {
  /** @type {(LogLine & { key: number })[]} */
  let lines = [];
  let [isAsking, isRead, after, failure, instances, count] = [false, false, "", "", 1, 0];
  const labels = () => stream().apps.map((app) => app.label);
  const isSelecting = () => {
    const selection = getSelection();
    return !!selection && !selection.isCollapsed && !!document.querySelector(".log")?.contains(selection.anchorNode);
  };

  async function poll() {
    choice ??= labels().at(-1);
    // New lines would push the selected ones out of sight, and then out of the list.
    if (isAsking || !choice || isSelecting()) return;
    isAsking = true;
    try {
      /** @type {{ lines: LogLine[], instances: Record<string, number>, next: string }} */
      const answer = await call(
        "GET",
        path`/leat/streams/${stream().name}/logs?app=${choice}&after=${after}`,
        undefined,
        signal,
      );
      if (!isSelecting()) {
        lines = [...lines, ...answer.lines.map((line) => ({ ...line, key: ++count }))].slice(-MOST_LINES);
        [isRead, after, failure, instances] = [true, answer.next, "", answer.instances[choice]];
      }
    } catch (error) {
      failure = reasonOf(error);
    }
    isAsking = false;
    draw();
  }

  /** @type {(line: LogLine & { key: number }) => HTMLElement} */
  const row = ({ key, instance, text }) =>
    h("span", { "data-key": key }, instances > 1 && h("b.muted", `#${instance} `), `${visible(text)}\n`);

  const view = () => [
    h(
      "div.heading",
      chooser(stream(), "logs", labels(), choice ?? ""),
      isSelecting() && h("span.muted", "Paused while text is selected"),
    ),
    !!failure && !isStale() && notice("warn", "The log cannot be read", failure),
    lines.length > 0
      ? h("div.card.log", { tabindex: 0, role: "log", "aria-live": "off" }, h("pre", lines.map(row)))
      : !failure && empty(isRead ? `${choice} has written nothing` : "Reading…"),
  ];
  return { view, poll };
}
