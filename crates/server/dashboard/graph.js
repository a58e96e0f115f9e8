// A stream's apps and topics, from left to right. When it is live, each is a link and has its figures on it.

import { path } from "./api.js";
import { h } from "./dom.js";
import { deadLetters, figure, sum, tone } from "./parts.js";

const [APP_WIDTH, LEAST_TOPIC_WIDTH, LETTER_WIDTH, GAP, ROW] = [156, 108, 7, 26, 124];
/** A long stream shrinks this far to fit, and then scrolls. */
const SMALLEST = 0.72;

/** @typedef {PlannedApp & Partial<App>} Drawn */
/** @typedef {{ id: string, column: number, x: number, y: number, width: number, app?: Drawn }} Box */

/** @type {(stream: string, apps: Drawn[], isLive: boolean) => HTMLElement} */
export function graph(stream, apps, isLive) {
  const edges = apps.flatMap((app) => [
    ...app.inputs.map((topic) => ({ from: `:${topic}`, to: app.label, rate: app.rateIn ?? rateOf(topic, apps) })),
    ...app.outputs.map((topic) => ({ from: app.label, to: `:${topic}`, rate: app.rateOut ?? rateOf(topic, apps) })),
  ]);
  const { boxes, width, height } = layOut(stream, apps, edges);
  const lines = edges.map(({ from, to, rate }) => {
    const [a, b] = [from, to].map((id) => /** @type {Box} */ (boxes.find((box) => box.id === id)));
    const [start, end] = [a.x + a.width, b.x - 2];
    const middle = (start + end) / 2 - 3;
    const curve = `M${start} ${a.y}C${middle} ${a.y} ${middle} ${b.y} ${end - 6} ${b.y}H${end}`;
    return [
      h(`path.${rate ? "flowing" : ""}`, { d: curve }),
      h(`path.${rate ? "lit" : ""}`, { d: `M${end - 5} ${b.y - 4}l5 4-5 4` }),
    ];
  });
  const nodes = boxes.map(({ id, x, y, width, app }) => {
    const topic = id.slice(1);
    const target = app
      ? path`#/streams/${stream}/${app.deadLetters ? "dead-letters" : "logs"}/${id}`
      : path`#/streams/${stream}/records/${topic}`;
    const attributes = {
      href: isLive && target,
      style: `left:${x}px;top:${y}px;width:${width}px`,
      title: app ? app.label : topic,
    };
    return app
      ? h(`a.app.${tone(app.state)}`, attributes, appBox(app, isLive))
      : h("a.topic", attributes, topicBox(stream, topic, apps, isLive));
  });
  const room = (document.querySelector("main")?.clientWidth ?? width) - 100;
  const style = `width:${width}px;height:${height}px;zoom:${Math.max(SMALLEST, Math.min(1, room / width))}`;
  return h(
    "div.card.graph.scrolls",
    { role: "group", "aria-label": "Topology" },
    h("div", { style }, h("svg", { width, height, "aria-hidden": "true" }, lines), nodes),
  );
}

/** @type {(stream: string, apps: Drawn[], edges: { from: string, to: string }[]) => { boxes: Box[], width: number, height: number }} */
function layOut(stream, apps, edges) {
  /** @type {Map<string, number>} */
  const columns = new Map(
    [...apps.map((app) => app.label), ...edges.flatMap((edge) => [edge.from, edge.to])].map((id) => [id, 0]),
  );
  const column = (/** @type {string} */ id) => columns.get(id) ?? 0;
  // The server refuses loops, so every path has been followed to its end after this many rounds.
  for (const _ of columns) {
    for (const { from, to } of edges) columns.set(to, Math.max(column(to), column(from) + 1));
  }
  // A topic that only leads in, such as the table of a join, stands right before its first reader.
  for (const id of [...columns.keys()].filter((id) => id.startsWith(":") && edges.every((edge) => edge.to !== id))) {
    columns.set(id, Math.min(...edges.filter((edge) => edge.from === id).map((edge) => column(edge.to))) - 1);
  }
  const boxes = [...columns].map(([id, column]) => {
    const app = apps.find((app) => app.label === id);
    const named = 20 + LETTER_WIDTH * shortName(stream, id.slice(1)).length;
    const width = app ? APP_WIDTH : Math.min(Math.max(LEAST_TOPIC_WIDTH, named), 2 * LEAST_TOPIC_WIDTH);
    return { id, column, app, x: 0, y: 0, width };
  });
  let [x, height] = [0, 0];
  for (let index = 0; index <= Math.max(...columns.values()); index++) {
    const stacked = boxes.filter((box) => box.column === index);
    const widest = Math.max(0, ...stacked.map((box) => box.width));
    for (const [row, box] of stacked.entries())
      Object.assign(box, { x: x + (widest - box.width) / 2, y: (row + 0.5) * ROW });
    [x, height] = [x + widest + GAP, Math.max(height, stacked.length * ROW)];
  }
  return { boxes, width: x - GAP, height };
}

/** @type {(stream: string, topic: string) => string} */
const shortName = (stream, topic) =>
  topic.startsWith(`${stream}.`) ? `…${topic.slice(stream.length + 1)}` : `:${topic}`;

/** @type {(topic: string, apps: Drawn[]) => number | null} */
function rateOf(topic, apps) {
  const written = sum(apps.filter((app) => app.outputs[0] === topic).map((app) => app.rateOut));
  return written ?? apps.find((app) => app.inputs[0] === topic)?.rateIn ?? null;
}

/** @type {(app: Drawn, isLive: boolean) => Child} */
function appBox({ label, app, version, count, group, outputs, state, deadLetters: dead }, isLive) {
  const role = group === null ? "source" : outputs.length > 0 ? "processor" : "sink";
  return [
    h("b", label),
    h("small", label === app ? role : app, version && ` ${version}`, count > 1 && ` × ${count}`),
    isLive && h("span.state", state),
    !!dead && h("span.dead", `${deadLetters(dead)} dead`),
  ];
}

/** @type {(stream: string, topic: string, apps: Drawn[], isLive: boolean) => Child} */
function topicBox(stream, topic, apps, isLive) {
  const [rate, lag] = [rateOf(topic, apps), sum(apps.map((app) => app.lag?.[topic]))];
  // Under load some records are always on their way, and a transaction's marker counts too.
  const isBehind =
    lag !== null && lag > 2 + 2 * (sum(apps.filter((app) => app.inputs.includes(topic)).map((app) => app.rateIn)) ?? 0);
  return [
    isLive && rate !== null && h("span.rate", figure(rate), h("small", " /s")),
    h("code", shortName(stream, topic)),
    isLive && lag !== null && h(`span.lag.${isBehind ? "behind" : ""}`, `lag ${figure(lag)}`),
  ];
}
