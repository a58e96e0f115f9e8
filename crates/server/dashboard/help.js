// What there is to write: the stream language, expressions, properties, apps and options.

import { h } from "./dom.js";
import { withCode } from "./parts.js";

export const TYPES = ["source", "processor", "sink", "app"];

const LANGUAGE = [
  ["http | filter | log", "Each app reads what the one before it writes, through a topic."],
  ["filter --expression=payload.ok", "An option. A value ends at a space, `|`, `;` or `>` outside quotes."],
  ['--expression="payload.n > 5"', "Quotes around a whole value are removed. Double one to keep it."],
  ["big: filter", "A label, which an app needs if it appears twice. Its topic and group are `<stream>.<label>`."],
  ["http > :orders", "Writes a named topic, and `:orders > log` reads one."],
  [":shop.http > log", "A tap: all that the app `http` of the stream `shop` writes."],
  [`--url=\${DATABASE}`, "A variable of the server's environment, which keeps a secret out of the definition."],
  ["--password=******", "A stored secret. It is kept if it is left so, unless its host changes."],
];
const EXPRESSIONS = [
  ["payload.to.city == 'Oslo'", "Expressions are SpEL. Fields of a JSON payload are read by name."],
  ["headers['x-user'], #key, #timestamp", "The rest of the record."],
  ["payload.from?.city ?: 'unknown'", "A field that may be missing, and a default."],
  ["{id: payload.id, total: payload.n * 2}", "A new JSON object."],
  ["payload.lines.?[n > 2].![sku]", "Selects from a list, and takes a field of each element."],
  ['transform --set="{at: #now()}" --remove=token', "Changes some fields, and keeps the rest."],
  ['script --script="({...payload, n: payload.n + 1})"', "JavaScript, which may have several lines."],
];
const PROPERTIES = [
  ["app.LABEL.OPTION=VALUE", "An option of one app. It wins over the definition."],
  ["app.*.OPTION=VALUE", "The same for every app that has the option."],
  ["deployer.LABEL.count=2", "How many instances run."],
  ["version.LABEL=1.1", "The version of an outside app."],
];

/** @type {(apps: Registration[], common: AppOption[]) => Child} */
export const help = (apps, common) => [
  h("h3", "Writing a stream"),
  section("The stream language", "", LANGUAGE),
  section("Expressions", "", EXPRESSIONS),
  section("Deployment properties", "", PROPERTIES),
  section("Options of every app", "", common.map(entry)),
  reference(apps),
];

/**
 * Each app by its type, opening to its options.
 * @type {(apps: Registration[]) => Child}
 */
export function reference(apps) {
  const app = (/** @type {Registration} */ { name, shortDescription, options }) =>
    section(name, shortDescription ?? "An outside app.", options.map(entry));
  return TYPES.map((type) => {
    const ofType = apps.filter((app) => app.type === type && app.defaultVersion);
    return ofType.length > 0 && [h("h3", `${type}s`), ofType.map(app)];
  });
}

/** @type {(option: AppOption) => string[]} */
const entry = ({ name, type, description, defaultValue }) => [`--${name}=${defaultValue ?? type}`, description];

/** @type {(title: string, summary: string, entries: string[][]) => HTMLElement} */
function section(title, summary, entries) {
  const items = entries.map(([written, meaning]) => [h("dt", h("code", written)), h("dd", withCode(meaning))]);
  return h(
    "details",
    h("summary", h("b", title), h("span.muted", withCode(summary))),
    h("dl", items.length > 0 ? items : h("dd", "It declares no options.")),
  );
}
