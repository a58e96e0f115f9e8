// When the page asks the server again: once a second, or at once if someone waits for that.

export const REFRESH_MS = 1000;
/** @type {(() => void)[]} */
const waiting = [];
let wake = () => {};

/**
 * Resolves once the page has drawn the outcome of a poll that began after this call.
 * @type {() => Promise<void>}
 */
export const refreshed = () =>
  new Promise((resolve) => {
    waiting.push(resolve);
    wake();
  });

/** Call it before a poll, and call each of what it returns once that poll is drawn. */
export const takeWaiting = () => waiting.splice(0);

/**
 * A tab that comes back into sight asks at once.
 * @type {() => Promise<void>}
 */
export function nextTurn() {
  const signal = AbortSignal.timeout(REFRESH_MS);
  return new Promise((resolve) => {
    wake = () => resolve();
    setTimeout(wake, waiting.length > 0 && !document.hidden ? 0 : REFRESH_MS);
    document.addEventListener("visibilitychange", wake, { signal });
  });
}
