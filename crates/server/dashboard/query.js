// Keeps the answer to one request up to date, without making the rest of the page wait for it.

import { reasonOf, request } from "./api.js";
import { notice } from "./parts.js";
import { parseRecords } from "./values.js";

/** A target may change with each key that is typed. */
const TYPING_MS = 150;
const OVERDUE_MS = 4000;
/** After an answer, it rests for so many times as long as that took. A costly request so keeps no core busy. */
const REST = 4;

/** @type {<T>(visit: Visit) => Query<T>} */
export function query({ signal, draw }) {
  /** @type {{ abort: AbortController, began: number } | undefined} */
  let pending;
  let [current, restsUntil] = ["", 0];

  /** @type {(version: unknown, delay: number) => Promise<void>} */
  async function ask(version, delay) {
    const mine = { abort: new AbortController(), began: Date.now() + delay };
    const either = AbortSignal.any([signal, mine.abort.signal]);
    pending = mine;
    await new Promise((resolve) => setTimeout(resolve, delay));
    const outcome = await request("GET", current, undefined, either).then(
      (text) => ({ answer: parseRecords(text), failure: "", version }),
      (error) => ({ answer: undefined, failure: reasonOf(error), version: undefined }),
    );
    if (either.aborted) return;
    Object.assign(self, outcome);
    [pending, restsUntil] = [undefined, Date.now() + Math.min(REST * (Date.now() - mine.began), 2 * OVERDUE_MS)];
    draw();
  }

  /** @type {Query<never>} */
  const self = {
    failure: "",
    poll(target, version) {
      if (target !== current) {
        const delay = current ? TYPING_MS : 0;
        self.forget();
        current = target;
        ask(version, delay);
      } else if (!pending && Date.now() >= restsUntil && (version === undefined || version !== self.version)) {
        ask(version, 0);
      }
    },
    forget() {
      pending?.abort.abort();
      [pending, current, self.answer, self.failure] = [undefined, "", undefined, ""];
    },
    isOverdue: () => !!pending && Date.now() - pending.began > OVERDUE_MS,
  };
  return self;
}

/**
 * Says that the answer is missing or old.
 * @type {(visit: Visit, query: Query<unknown>, what: string) => Child}
 */
export function trouble(visit, query, what) {
  if (visit.isStale()) return null;
  if (query.failure) return notice("warn", `${what} cannot be read`, query.failure);
  return query.isOverdue() && !!query.answer && notice("warn", `${what} may be out of date, as the answer is slow`);
}
