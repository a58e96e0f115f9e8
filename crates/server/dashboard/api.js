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

/** A browser has six connections for all its tabs, so a question that gets no answer must give its own back. */
const READ_TIMEOUT_MS = 20_000;

/**
 * A change takes as long as it takes.
 * @type {(method: string, target: string, body?: object, signal?: AbortSignal) => Promise<string>}
 */
export async function request(method, target, body, signal) {
  const token = sessionStorage.getItem("token");
  const timeout = method === "GET" ? [AbortSignal.timeout(READ_TIMEOUT_MS)] : [];
  /** @type {(error: Error) => never} */
  const unreachable = ({ name }) => {
    throw new Refusal(0, name === "TimeoutError" ? "The server does not answer." : "The server cannot be reached.");
  };
  const response = await fetch(`..${target}`, {
    method,
    signal: AbortSignal.any(signal ? [signal, ...timeout] : timeout),
    headers: token ? { authorization: `Bearer ${token}` } : {},
    body: body instanceof URLSearchParams ? body : JSON.stringify(body),
  }).catch(unreachable);
  if (response.ok) return response.text().catch(unreachable);
  const answer = await response.json().catch(() => ({}));
  throw new Refusal(response.status, answer._embedded?.errors[0].message ?? `The answer is ${response.status}.`);
}

/** @type {<T>(method: string, target: string, body?: object, signal?: AbortSignal) => Promise<T>} */
export const call = async (method, target, body, signal) => JSON.parse(await request(method, target, body, signal));

/**
 * The server refuses a change unless the stream still has this revision.
 * @type {(name: string, recipe: Recipe, revision?: string, how?: { dryRun?: boolean, saveOnly?: boolean }) => Promise<Outcome>}
 */
export async function apply(name, recipe, revision, { dryRun = false, saveOnly = false } = {}) {
  const [target, streams] = [`/leat/apply?dryRun=${dryRun}&saveOnly=${saveOnly}`, { [name]: { ...recipe, revision } }];
  return /** @type {Outcome[]} */ (await call("POST", target, { streams }))[0];
}

/** @type {(signal?: AbortSignal) => Promise<Registration[]>} */
export async function registrations(signal) {
  return JSON.parse(await request("GET", "/apps?size=10000", undefined, signal))._embedded.appRegistrationResourceList;
}
