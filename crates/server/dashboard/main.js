// Finds the page that the address names, and keeps it up to date.

import { Refusal, reasonOf } from "./api.js";
import { appsPage } from "./apps.js";
import { h, update } from "./dom.js";
import { editorPage } from "./editor.js";
import { empty, field, form, input, notice, withCode } from "./parts.js";
import { streamPage } from "./stream.js";
import { streamsPage } from "./streams.js";

const REFRESH_MS = 1000;
const main = /** @type {HTMLElement} */ (document.querySelector("main"));
let leaving = new AbortController();
let place = "";

/** @type {(visit: Visit, segments: string[]) => Page} */
function pageFor(visit, [section, name, tab, choice]) {
  if (section === "apps") return appsPage(visit);
  if (section === "new" || tab === "edit") return editorPage(visit, name);
  return section === "streams" && name ? streamPage(visit, name, tab, choice) : streamsPage(visit);
}

async function open() {
  leaving.abort();
  leaving = new AbortController();
  const { signal } = leaving;
  const segments = location.hash.split("/").slice(1).map(decodeURIComponent);
  const credentials = { token: "" };
  let isLoaded = false;
  /** @type {unknown} */
  let failure;

  function draw() {
    if (signal.aborted || !(isLoaded || failure)) return;
    const status = failure instanceof Refusal ? failure.status : undefined;
    if (status === 401) return update(main, signIn(credentials));
    if (status === 404) {
      const back = h("a.button", { href: "#/" }, "All streams");
      return update(main, empty("Not found", h("p", withCode(reasonOf(failure))), back));
    }
    const mend = status === 0 ? "Deployed streams run on without it. This page goes on when it is back." : undefined;
    update(main, [
      !!failure && notice("bad", reasonOf(failure), mend),
      isLoaded && h(`div.stack.${failure ? "stale" : ""}`, page.view()),
    ]);
  }

  const page = pageFor({ signal, draw }, segments);
  document.title = `${page.title} · Leat`;
  document.getElementById("to-apps")?.setAttribute("aria-current", String(segments[0] === "apps"));
  document.getElementById("to-streams")?.setAttribute("aria-current", String(segments[0] !== "apps"));
  while (!signal.aborted) {
    try {
      if (!document.hidden || !isLoaded) await page.poll?.();
      [isLoaded, failure] = [true, undefined];
    } catch (error) {
      failure = error;
    }
    draw();
    // A tab keeps the focus. On another page, the keyboard starts at its top.
    if (!signal.aborted && place !== page.title) {
      place = page.title ?? "";
      scrollTo(0, 0);
      /** @type {HTMLElement} */ (main.querySelector("[autofocus]") ?? main).focus({ preventScroll: true });
    }
    await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
  }
}

/** @type {(credentials: Texts) => HTMLElement} */
function signIn(credentials) {
  const submit = () => {
    sessionStorage.setItem("token", credentials.token.trim().replace(/[^!-~]/g, "?"));
    open();
  };
  return form(
    "card.stack.sign-in",
    submit,
    h("h1", "Sign in"),
    sessionStorage.getItem("token") !== null && notice("bad", "That is not this server's token."),
    field(
      "Token",
      input("input", credentials, "token", { type: "password", autofocus: true, required: true }),
      "the server's LEAT_SERVER_TOKEN",
    ),
    h("button.primary", "Sign in"),
  );
}

function switchTheme() {
  const now = localStorage.getItem("theme") ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  localStorage.setItem("theme", now === "dark" ? "light" : "dark");
  showTheme();
}

function showTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem("theme") ?? "";
}

document.getElementById("theme")?.addEventListener("click", switchTheme);
addEventListener("hashchange", open);
showTheme();
open();
