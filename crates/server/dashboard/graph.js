// A stream's apps and topics: from left to right or, on a narrow screen, from the top down. When it is live, each is a
// link and has its figures on it.

import { pageOf, path } from "./api.js";
import { h } from "./dom.js";
import { count, deadLetters, figure, sum, tone } from "./parts.js";

const [APP_WIDTH, LEAST_TOPIC_WIDTH, LETTER_WIDTH, GAP, ROW] = [156, 108, 7, 26, 124];
/** The height of every box in an upright graph. */
const UPRIGHT_HEIGHT = 54;
const NARROW = 600;
/** A long stream shrinks this far to fit, and then scrolls. */
const SMALLEST = 0.72;

/** @typedef {PlannedApp & Partial<App> & { inside?: Drawn, next?: string }} Drawn */
/** @typedef {{ from: string, to: string, isFlowing: boolean }} Edge */
/** @typedef {{ id: string, column: number, x: number, y: number, width: number, app?: Drawn }} Box */

/** @typedef {{ ofApp(app: Drawn): string, ofTopic(topic: string): string }} Links */

/**
 * It is live if it is given `topics`.
 * @type {(stream: Named, apps: Drawn[], topics?: Record<string, Topic>) => HTMLElement}
 */
export function graph(stream, apps, topics) {
  const usual = (/** @type {string} */ label) => (stream.isObserved ? "/apps" : path`/logs/${label}`);
  return diagram(stream.name, apps, topics, {
    ofApp: ({ label, deadLetters }) => pageOf(stream) + (deadLetters ? path`/dead-letters/${label}` : usual(label)),
    ofTopic: (topic) => pageOf(stream) + path`/records/${topic}`,
  });
}

/**
 * The same for anything that reads and writes topics. The names of topics are shortened by `stream`.
 * @type {(stream: string, apps: Drawn[], topics: Record<string, Topic> | undefined, links: Links) => HTMLElement}
 */
export function diagram(stream, processes, topics, links) {
  const apps = processes.flatMap(withSteps);
  const isWritten = (/** @type {string} */ topic) => !!topics?.[topic]?.rate;
  // An app counts the records of all its topics together, so with several the topic has to say which of them moves.
  const edges = apps.flatMap(({ label, inputs, outputs, rateIn, rateOut, lag, next }) => [
    ...inputs.map((topic) => ({
      from: `:${topic}`,
      to: label,
      isFlowing: !!rateIn && (inputs.length === 1 || isWritten(topic) || !!lag?.[topic]),
    })),
    ...outputs.map((topic) => ({ from: label, to: `:${topic}`, isFlowing: !!rateOut && isWritten(topic) })),
    ...(next ? [{ from: label, to: next, isFlowing: !!rateIn }] : []),
  ]);
  const room = (document.querySelector("main")?.clientWidth ?? NARROW) - (innerWidth < NARROW ? 60 : 100);
  const isUpright = innerWidth < NARROW;
  const boxes = inColumns(stream, apps, edges);
  const { width, height } = isUpright ? placeDown(boxes) : placeAcross(boxes);
  // Where two arrows end in one tip, the one that moves is on top.
  edges.sort((a, b) => Number(a.isFlowing) - Number(b.isFlowing));
  const lines = edges.map(({ from, to, isFlowing }) => {
    const [a, b] = [from, to].map((id) => /** @type {Box} */ (boxes.find((box) => box.id === id)));
    const [curve, tip] = isUpright ? arrowDown(a, b) : arrowAcross(a, b);
    return [h(`path.${isFlowing ? "flowing" : ""}`, { d: curve }), h(`path.${isFlowing ? "lit" : ""}`, { d: tip })];
  });
  const nodes = boxes.map(({ id, x, y, width, app }) => {
    const topic = id.slice(1);
    const target = app ? links.ofApp(app.inside ?? app) : links.ofTopic(topic);
    const partitions = topics?.[topic]?.partitions;
    const attributes = {
      href: !!topics && target,
      style: `left:${x}px;top:${y}px;width:${width}px`,
      title: app ? app.label : topic + (partitions ? `, ${count(partitions, "partition")}` : ""),
    };
    return app
      ? h(`a.app.${tone(app.state)}`, attributes, appBox(app, !!topics))
      : h("a.topic", attributes, topicBox(stream, topic, processes, topics?.[topic]));
  });
  const style = `width:${width}px;height:${height}px;zoom:${Math.max(SMALLEST, Math.min(1, room / width))}`;
  return h(
    `div.card.graph.scrolls.${isUpright ? "upright" : ""}`,
    { role: "group", "aria-label": "Topology" },
    h("div", { style }, h("svg", { width, height, "aria-hidden": "true" }, lines), nodes),
  );
}

/**
 * Each fused step gets a box before its app's. Only the first input passes the steps.
 * @type {(app: Drawn) => Drawn[]}
 */
function withSteps(app) {
  const { steps = [], inputs } = app;
  const boxes = steps.map((label, index) => ({
    ...app,
    label,
    inputs: inputs.slice(0, index === 0 ? 1 : 0),
    outputs: [],
    deadLetters: null,
    inside: app,
    next: steps[index + 1] ?? app.label,
  }));
  return [...boxes, { ...app, inputs: inputs.slice(Math.min(1, steps.length)) }];
}

/** @type {(stream: string, apps: Drawn[], edges: Edge[]) => Box[]} */
function inColumns(stream, apps, edges) {
  /** @type {Map<string, number>} */
  const columns = new Map(
    [...apps.map((app) => app.label), ...edges.flatMap((edge) => [edge.from, edge.to])].map((id) => [id, 0]),
  );
  const column = (/** @type {string} */ id) => columns.get(id) ?? 0;
  // Each path has been followed to its end after this many rounds.
  const forward = withoutLoops(edges);
  for (const _ of columns) {
    for (const { from, to } of forward) columns.set(to, Math.max(column(to), column(from) + 1));
  }
  // A topic that only leads in, such as the table of a join, stands right before its first reader.
  for (const id of [...columns.keys()].filter((id) => id.startsWith(":") && edges.every((edge) => edge.to !== id))) {
    columns.set(id, Math.min(...edges.filter((edge) => edge.from === id).map((edge) => column(edge.to))) - 1);
  }
  return [...columns].map(([id, column]) => {
    const app = apps.find((app) => app.label === id);
    const named = 20 + LETTER_WIDTH * shortName(stream, id.slice(1)).length;
    const width = app ? APP_WIDTH : Math.min(Math.max(LEAST_TOPIC_WIDTH, named), 2 * LEAST_TOPIC_WIDTH);
    return { id, column, app, x: 0, y: 0, width };
  });
}

/**
 * Leaves out each edge that leads back to where its path has come from, as one of a router can.
 * @type {(edges: Edge[]) => Edge[]}
 */
function withoutLoops(edges) {
  const [seen, back] = [new Set(), new Set()];
  /** @type {(id: string, before: string[]) => void} */
  function walk(id, before) {
    if (seen.has(id)) return;
    seen.add(id);
    for (const edge of edges.filter(({ from }) => from === id)) {
      if (before.includes(edge.to)) back.add(edge);
      else walk(edge.to, [...before, id]);
    }
  }
  const firsts = edges.filter(({ from }) => edges.every(({ to }) => to !== from));
  for (const { from } of [...firsts, ...edges]) walk(from, []);
  return edges.filter((edge) => !back.has(edge));
}

/** @type {(boxes: Box[]) => Box[][]} */
const byColumn = (boxes) =>
  Array.from({ length: Math.max(...boxes.map((box) => box.column)) + 1 }, (_, column) =>
    boxes.filter((box) => box.column === column),
  );

/** @type {(boxes: Box[]) => { width: number, height: number }} */
function placeAcross(boxes) {
  let [x, height] = [0, 0];
  for (const stacked of byColumn(boxes)) {
    const widest = Math.max(0, ...stacked.map((box) => box.width));
    for (const [row, box] of stacked.entries())
      Object.assign(box, { x: x + (widest - box.width) / 2, y: (row + 0.5) * ROW });
    [x, height] = [x + widest + GAP, Math.max(height, stacked.length * ROW)];
  }
  return { width: x - GAP, height };
}

/** @type {(boxes: Box[]) => { width: number, height: number }} */
function placeDown(boxes) {
  const rows = byColumn(boxes);
  const most = Math.max(...rows.map((row) => row.length));
  const [width, step] = [most === 1 ? 240 : APP_WIDTH + 20, UPRIGHT_HEIGHT + GAP];
  for (const [index, row] of rows.entries()) {
    for (const [place, box] of row.entries())
      Object.assign(box, { width, x: place * (width + 12), y: index * step + UPRIGHT_HEIGHT / 2 + 8 });
  }
  return { width: most * (width + 12) - 12, height: rows.length * step - GAP + 12 };
}

/** @type {(a: Box, b: Box) => string[]} */
function arrowAcross(a, b) {
  const [start, end] = [a.x + a.width, b.x - 2];
  const middle = (start + end) / 2 - 3;
  return [
    `M${start} ${a.y}C${middle} ${a.y} ${middle} ${b.y} ${end - 6} ${b.y}H${end}`,
    `M${end - 5} ${b.y - 4}l5 4-5 4`,
  ];
}

/** @type {(a: Box, b: Box) => string[]} */
function arrowDown(a, b) {
  const [from, to] = [a, b].map((box) => box.x + box.width / 2);
  const [start, end] = [a.y + UPRIGHT_HEIGHT / 2, b.y - UPRIGHT_HEIGHT / 2 - 2];
  const middle = (start + end) / 2 - 3;
  return [
    `M${from} ${start}C${from} ${middle} ${to} ${middle} ${to} ${end - 6}V${end}`,
    `M${to - 4} ${end - 5}l4 5 4-5`,
  ];
}

/** @type {(stream: string, topic: string) => string} */
const shortName = (stream, topic) =>
  topic.startsWith(`${stream}.`) ? `…${topic.slice(stream.length + 1)}` : `:${topic}`;

/** @type {(app: Drawn, isLive: boolean) => Child} */
function appBox({ label, app, version, count, group, outputs, state, deadLetters: dead, inside }, isLive) {
  const role = group === null ? "source" : outputs.length > 0 ? "processor" : "sink";
  return [
    h("b", label),
    inside
      ? h("small", `inside ${inside.label}`)
      : h("small", label === app || !app ? role : app, version && ` ${version}`, count > 1 && ` × ${count}`),
    isLive && h("span.state", state),
    !!dead && h("span.dead", `${deadLetters(dead)} dead`),
  ];
}

/** @type {(stream: string, topic: string, apps: Drawn[], figures?: Topic) => Child} */
function topicBox(stream, topic, apps, figures) {
  const lag = sum(apps.map((app) => app.lag?.[topic]));
  // Under load some records are always on their way, and a transaction's marker counts too.
  const isBehind =
    lag !== null && lag > 2 + 2 * (sum(apps.filter((app) => app.inputs.includes(topic)).map((app) => app.rateIn)) ?? 0);
  const isRough = !!figures?.rate && figures.countsOffsets;
  const title = isRough ? "Offsets written a second, which count the markers of transactions too" : "Records written";
  return [
    figures?.rate != null && h("span.rate", { title }, isRough && "≈ ", figure(figures.rate), h("small", " /s")),
    h("code", shortName(stream, topic)),
    lag !== null && h(`span.lag.${isBehind ? "behind" : ""}`, `lag ${figure(lag)}`),
  ];
}
