// One stream: its status, its graph, what can be done to it, and its tabs.

import { apply, call, path } from "./api.js";
import { h } from "./dom.js";
import { graph } from "./graph.js";
import { historyTab } from "./history.js";
import { deadLettersTab, logsTab, recordsTab, stateTab } from "./inspect.js";
import {
  ask,
  badge,
  button,
  deadLetters,
  empty,
  field,
  figure,
  input,
  lagOf,
  notice,
  report,
  reportRelease,
  sum,
  table,
} from "./parts.js";

/** @type {[string, string, Tab][]} */
const TABS = [
  ["apps", "Apps", appsTab],
  ["records", "Records", recordsTab],
  ["dead-letters", "Dead letters", deadLettersTab],
  ["state", "State", stateTab],
  ["logs", "Logs", logsTab],
  ["history", "History", historyTab],
];

/** @type {(visit: Visit, name: string, tabName?: string, choice?: string) => Page} */
export function streamPage(visit, name, tabName, choice) {
  /** @type {Stream} */
  let stream;
  const [current, , openTab] = TABS.find(([id]) => id === tabName) ?? TABS[0];
  const tab = openTab(visit, () => stream, choice);

  function view() {
    const { status, version, latest, apps, isBusy } = stream;
    const dead = sum(apps.map((app) => app.deadLetters));
    const links = TABS.map(([id, title]) =>
      h(
        "a",
        { href: path`#/streams/${name}/${id}`, "aria-current": String(id === current) },
        title,
        id === "dead-letters" && !!dead && h("span.dead", deadLetters(dead)),
      ),
    );
    const isUntried = latest === null && current !== "apps";
    return [
      h(
        "div.heading",
        h(
          "div",
          h("div.title", h("h1", name), badge(status), version !== null && h("span.muted", `release ${version}`)),
          stream.description && h("p.muted", stream.description),
        ),
        h(
          "div.actions",
          h("a.button", { href: path`#/streams/${name}/edit` }, "Edit"),
          version === null
            ? button("Deploy", () => reportRelease(apply(name, stream, false)), "primary", isBusy)
            : button("Undeploy", () => undeploy(name), "", isBusy),
          button("Destroy", () => destroy(name), "danger", isBusy),
        ),
      ),
      h("pre.definition", stream.definition),
      h("div.stack.notices", notices(stream)),
      apps.length > 0
        ? graph(name, apps, version !== null || status === "deploying")
        : notice("warn", "The definition is no longer valid. Edit it to see why."),
      h("nav.tabs", { "aria-label": "About this stream" }, links),
      h("section.stack", { id: `tab-${current}` }, isUntried ? empty("It has never been deployed") : tab.view()),
    ];
  }

  return {
    title: name,
    view,
    async poll() {
      stream = await call("GET", path`/leat/streams/${name}`);
      if (stream.latest) await tab.poll?.();
    },
  };
}

/** @type {(stream: Stream) => Child} */
function notices({ latest, version, apps }) {
  const left = version === null ? "Nothing is running." : `The stream is still at release ${version}.`;
  return [
    latest?.state === "deploying" && notice("busy", `Release ${latest.version} is being rolled out: ${latest.action}`),
    latest?.state === "reverting" &&
      notice("warn", `Release ${latest.version} has failed, and is being taken back`, latest.reason),
    latest?.state === "failed" &&
      notice(version === null ? "bad" : "warn", `Release ${latest.version} has failed. ${left}`, latest.reason),
    apps.map(
      ({ label, state, reason }) =>
        reason !== null &&
        notice(
          state === "paused" ? "warn" : "bad",
          `${label} ${state === "paused" ? "is paused" : "has exited"}`,
          reason,
        ),
    ),
  ];
}

/** @type {Tab} */
function appsTab(_, stream) {
  /** @type {(app: App) => Child[]} */
  function row(app) {
    const { name, version, isBusy } = stream();
    const isOff = isBusy || version === null;
    const processes = app.instances.map(({ pid, release, restarts, state }) =>
      h(
        "div",
        `pid ${pid}`,
        h(
          "span.muted",
          ` · release ${release}`,
          restarts > 0 && ` · restarted ${restarts}×`,
          state !== app.state && ` · ${state}`,
        ),
      ),
    );
    return [
      [h("b", app.label), app.url && h("div", h("code.muted", app.url))],
      badge(app.state),
      processes.length > 0 ? processes : h("span.muted", "none"),
      figure(app.rateIn),
      figure(app.rateOut),
      figure(lagOf(app)),
      h(
        "div.actions",
        button(
          "Options",
          () =>
            ask(
              `Options of ${app.label}`,
              h(
                "pre.text",
                Object.entries(app.options).map(([name, value]) => `--${name}=${value}\n`),
              ),
            ),
          "quiet",
        ),
        button("Scale", () => scale(name, app), "quiet", isOff),
        button(
          "Restart",
          () =>
            reportRelease(
              call("POST", path`/streams/deployments/update/${name}`, { force: true, appNames: [app.label] }),
            ),
          "quiet",
          isOff,
        ),
      ),
    ];
  }
  return { view: () => table(["App", "State", "Instances", "#In/s", "#Out/s", "#Lag", ""], stream().apps.map(row)) };
}

/** @type {(name: string, app: App) => Promise<void>} */
async function scale(name, { label, count }) {
  const wanted = { count: String(count) };
  const text = [
    field("Instances", input("input", wanted, "count", { type: "number", min: 1 })),
    h("p.muted", "Those beyond the number of partitions stand by. No partition is added, as that would move keys."),
  ];
  if (await ask(`Scale ${label}`, text, "Scale")) {
    reportRelease(call("POST", path`/streams/deployments/scale/${name}/${label}/instances/${wanted.count || 0}`));
  }
}

/** @type {(name: string) => Promise<void>} */
async function undeploy(name) {
  if (await ask(`Undeploy ${name}?`, h("p", "Its apps stop. Its definition, history and topics stay."), "Undeploy")) {
    report(call("DELETE", path`/streams/deployments/${name}`).then(() => `${name} is undeployed`));
  }
}

/** @type {(name: string) => Promise<void>} */
async function destroy(name) {
  const topics = /** @type {HTMLInputElement} */ (h("input", { type: "checkbox" }));
  const text = [
    h("p", "Its apps stop, and its definition, history and logs are forgotten."),
    h("label.check", topics, "Also delete its topics, with their records, dead letters and state"),
  ];
  if (!(await ask(`Destroy ${name}?`, text, "Destroy", "danger"))) return;
  const destroying = call("DELETE", path`/streams/definitions/${name}?deleteTopics=${String(topics.checked)}`);
  if (await report(destroying.then(() => `${name} is destroyed`))) location.hash = "#/";
}
