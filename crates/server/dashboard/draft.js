// What is typed in the editor. The browser's tab keeps it over a reload, a visit to another page and a new sign-in.

/** The revision of a stream that does not exist. */
const NO_REVISION = "none";

/** @type {(name: string | undefined) => string} */
const slot = (name) => `draft:${name ?? ""}`;

/** @type {(value: string) => string} */
const onOneLine = (value) => value.replaceAll("\n", "\\n");

/**
 * The draft that changes nothing.
 * @type {(stream: Stream | undefined) => Draft}
 */
export function draftOf(stream) {
  const properties = Object.entries(stream?.inEffect.properties ?? {});
  return {
    name: stream?.name ?? "",
    definition: stream?.inEffect.definition ?? "",
    properties: properties.map(([name, value]) => `${name}=${onOneLine(value)}`).join("\n"),
    samples: "",
    sampleKind: "values",
    revision: stream?.revision ?? NO_REVISION,
  };
}

/** @type {(a: Draft, b: Draft) => boolean} */
export const isSame = (a, b) => ["name", "definition", "properties"].every((field) => a[field] === b[field]);

/** @type {(name: string | undefined) => { draft: Draft, base: Draft } | null} */
export const recall = (name) => JSON.parse(sessionStorage.getItem(slot(name)) ?? "null");

/** @type {(name: string | undefined) => void} */
export const forget = (name) => sessionStorage.removeItem(slot(name));

/**
 * `base` is the draft as it began.
 * @type {(name: string | undefined, draft: Draft, base: Draft) => void}
 */
export function keep(name, draft, base) {
  if (isSame(draft, base) && !draft.samples) return forget(name);
  try {
    sessionStorage.setItem(slot(name), JSON.stringify({ draft, base }));
  } catch {
    // It is larger than the browser allows, and an older one must not come back in its place.
    forget(name);
  }
}

/** @type {(draft: Draft, stream: Stream | undefined) => Recipe} */
export function recipeOf(draft, stream) {
  const lines = draft.properties.split("\n").map((line) => line.trim());
  /** @type {Texts} */
  const properties = {};
  for (const line of lines.filter((line) => line && !line.startsWith("#"))) {
    const [, name, value] = line.match(/^([^=]*?)\s*=\s*(.*)$/) ?? [];
    if (!name) throw new Error("Write each property on a line of its own, as app.LABEL.OPTION=VALUE.");
    const stored = stream?.inEffect.properties[name] ?? "";
    // Of two spellings of one option the later wins, so a repeated name takes its later place.
    delete properties[name];
    properties[name] = onOneLine(stored).trim() === value ? stored : value;
  }
  return { definition: draft.definition, properties, functions: stream?.inEffect.functions ?? {} };
}
