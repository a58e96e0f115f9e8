// Calls to the server.

export class Refusal extends Error {
  /**
   * @param {number} status 0 if the server cannot be reached
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @type {(error: unknown) => string} */
export const reasonOf = (error) => (error instanceof Error ? error.message : String(error));

/**
 * A template tag that keeps each value inside its segment or parameter.
 * @type {(parts: TemplateStringsArray, ...values: (string | number)[]) => string}
 */
export const path = (parts, ...values) => String.raw({ raw: parts }, ...values.map(encodeURIComponent));

/** @type {(method: string, target: string, body?: object, signal?: AbortSignal) => Promise<Response>} */
export async function request(method, target, body, signal) {
  const token = sessionStorage.getItem("token");
  const response = await fetch(`..${target}`, {
    method,
    signal,
    headers: token ? { authorization: `Bearer ${token}` } : {},
    body: body instanceof URLSearchParams ? body : JSON.stringify(body),
  }).catch(() => Promise.reject(new Refusal(0, "The server cannot be reached.")));
  if (response.ok) return response;
  const answer = await response.json().catch(() => ({}));
  throw new Refusal(response.status, answer._embedded?.errors[0].message ?? response.statusText);
}

/** @type {<T>(method: string, target: string, body?: object) => Promise<T>} */
export const call = async (method, target, body) => (await request(method, target, body)).json();

/** @type {(name: string, recipe: Recipe, isDryRun: boolean) => Promise<Outcome>} */
export async function apply(name, { definition, properties, functions }, isDryRun) {
  const streams = { [name]: { definition, properties, functions } };
  return /** @type {Outcome[]} */ (await call("POST", `/leat/apply?dryRun=${isDryRun}`, { streams }))[0];
}

/** @returns {Promise<Registration[]>} */
export async function registrations() {
  return (await (await request("GET", "/apps?size=10000")).json())._embedded.appRegistrationResourceList;
}

/**
 * Reads JSON Lines. A number keeps every digit that it was written with.
 * @type {(text: string) => Line[]}
 */
export function parseLines(text) {
  /** @type {(key: string, value: unknown, context?: { source?: string }) => unknown} */
  const exact = (_, value, context) =>
    typeof value === "number" && context?.source && context.source !== String(value) && JSON.rawJSON
      ? JSON.rawJSON(context.source)
      : value;
  return text.split("\n").flatMap((line) => (line ? [JSON.parse(line, exact)] : []));
}
