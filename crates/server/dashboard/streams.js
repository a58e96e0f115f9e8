// The list of streams.

import { call, path } from "./api.js";
import { h } from "./dom.js";
import { badge, count, deadLetters, empty, figure, input, lagOf, sum, table, tone, unknown } from "./parts.js";

/** @type {(visit: Visit) => Page} */
export function streamsPage({ draw, signal, isStale }) {
  /** @type {Stream[]} */
  let streams = [];
  const filter = { search: "" };
  const create = () => h("a.button.primary", { href: "#/new" }, "New stream");

  function view() {
    if (streams.length === 0) {
      const example = h("pre.example", "http --port=9000 | transform --expression=payload.toUpperCase() | log");
      return empty(
        "No streams yet",
        h("p", "A stream is a line of apps, with a Kafka topic between each two."),
        example,
        create(),
      );
    }
    const deployed = streams.filter((stream) => stream.version !== null).length;
    const troubled = streams.filter(needsAttention).length;
    const found = (isStale() ? streams.map(unknown) : streams).filter(({ name, inEffect }) =>
      `${name} ${inEffect.definition}`.toLowerCase().includes(filter.search.trim().toLowerCase()),
    );
    return [
      h(
        "div.heading",
        h(
          "div",
          h("h1", "Streams"),
          h(
            "p.muted",
            `${count(streams.length, "stream")}, ${deployed} deployed`,
            troubled > 0 && [", ", h("b.alarm", `${troubled} to look at`)],
          ),
        ),
        h(
          "div.actions",
          input("input", filter, "search", { type: "search", placeholder: "Filter", "aria-label": "Filter" }, draw),
          create(),
        ),
      ),
      found.length > 0
        ? table(
            ["Stream", "Status", "Apps", "#Records/s", "#Lag", "#Dead letters", "#Release"],
            found.map(row),
            found.map((stream) => stream.name),
          )
        : empty("No stream matches"),
    ];
  }

  return {
    title: "Streams",
    view,
    async poll() {
      streams = await call("GET", "/leat/streams", undefined, signal);
    },
  };
}

/** @type {(stream: Stream) => boolean} */
const needsAttention = ({ status, apps }) =>
  ["partial", "failed"].includes(status) || apps.some((app) => app.deadLetters);

/** @type {(stream: Stream) => Child[]} */
function row({ name, description, status, apps, version }) {
  const dead = sum(apps.map((app) => app.deadLetters));
  return [
    [h("a.name", { href: path`#/streams/${name}` }, name), description && h("div.muted", description)],
    badge(status),
    h(
      "div.chain",
      apps.map((app) => h(`span.${tone(app.state)}`, { title: app.state }, app.label)),
    ),
    figure(apps[0]?.rateIn),
    figure(sum(apps.map(lagOf))),
    dead ? h("a.alarm", { href: path`#/streams/${name}/dead-letters` }, deadLetters(dead)) : figure(dead),
    version ?? "–",
  ];
}
