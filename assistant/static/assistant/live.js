// Keeps a page's fragments up to date from its event stream, and reports failed requests.
// It fires "live:placed" on each fragment that it puts on the page.

export const byId = (id) => document.getElementById(id);
export const on = (name, listener) => document.addEventListener(name, listener);

// The server compares only the latest fragments, and a URL's length is limited.
const MAX_VERSIONS = 300;
const ANNOUNCEMENT_SECONDS = 60;
const pendingFragments = new Map();
let stream, reconnectTimer;
let failureCount = 0;

export function connect() {
  clearTimeout(reconnectTimer);
  stream?.close();
  // A browser allows six connections to a site, so a tab in the background closes its own.
  if (document.hidden) return;

  const url = new URL(document.querySelector("[data-events]").dataset.events, location);
  const versions = [...document.querySelectorAll("[data-version]")].map((p) => p.dataset.version);
  url.searchParams.set("seen", versions.slice(-MAX_VERSIONS).join("-"));
  stream = new EventSource(url);
  stream.onopen = () => {
    failureCount = 0;
    byId("offline").hidden = byId("signed-out").hidden = true;
  };
  stream.onmessage = (event) => {
    for (const fragment of JSON.parse(event.data)) pendingFragments.set(fragment.id, fragment);
    swapPendingFragments();
  };
  stream.addEventListener("again", () => reconnectAfter(1));
  stream.addEventListener("signed-out", showSignedOut);
  stream.onerror = () => {
    byId("offline").hidden = ++failureCount < 2;
    reconnectAfter(Math.min(failureCount, 5));
  };
}

function reconnectAfter(seconds) {
  stream.close();
  reconnectTimer = setTimeout(connect, seconds * 1000);
}

function showSignedOut() {
  stream?.close();
  byId("signed-out").hidden = false;
}

function swapPendingFragments() {
  const swapped = [];
  for (const fragment of pendingFragments.values()) {
    const previous = byId(fragment.id);
    // A request from this fragment is in flight, and its response needs the element as its target.
    if (previous?.querySelector(".htmx-request")) continue;
    pendingFragments.delete(fragment.id);
    if (previous?.dataset.version !== fragment.version && swapFragment(fragment, previous)) swapped.push(byId(fragment.id));
  }
  announce(...swapped);
}

function swapFragment({ id, after, html }, previous) {
  const hadFocus = previous?.contains(document.activeElement);
  const anchor = previous ?? byId(after) ?? byId("timeline");
  if (!previous && !byId("timeline")) return false;
  const swapStyle = previous ? "outerHTML" : anchor.id === after ? "afterend" : "beforeend";
  htmx.swap(anchor, html, { swapStyle, swapDelay: 0, settleDelay: 0 });
  const fragment = byId(id);
  if (hadFocus && !fragment.contains(document.activeElement)) fragment.focus({ preventScroll: true });
  fragment.dispatchEvent(new CustomEvent("live:placed", { bubbles: true, detail: { isNew: !previous } }));
  return true;
}

// For screen readers. The fragments themselves are no live region, or each would be read out whole.
export function announce(...fragments) {
  const parts = fragments.flatMap((fragment) =>
    fragment.matches("[data-say]") ? [fragment] : [...fragment.querySelectorAll("[data-say]")]);
  if (!parts.length) return;
  // Added below the others, because the last one may not have been read out yet.
  const line = document.createElement("p");
  line.textContent = parts.map((part) => part.textContent).join(" ");
  byId("announcer").append(line);
  setTimeout(() => line.remove(), ANNOUNCEMENT_SECONDS * 1000);
}

function showError(text) {
  byId("error").textContent = text;
  byId("error").hidden = !text;
}

on("htmx:configRequest", ({ detail }) => {
  showError("");
  // Signing in again in another tab changes the token, and the one in the form goes stale.
  const token = document.cookie.match(/(?:^|; )csrftoken=(\w+)/)?.[1];
  if (token && detail.verb === "post") detail.formData.set("csrfmiddlewaretoken", token);
});

on("htmx:beforeSwap", ({ detail }) => {
  // A refused click still responds with its card, which shows the reason.
  if (detail.xhr.getResponseHeader("HX-Reswap")) {
    detail.shouldSwap = true;
    detail.isError = false;
  }
});

on("htmx:afterRequest", ({ detail: { xhr, successful } }) => {
  const messages = byId("error").dataset;
  if (xhr.status === 401) showSignedOut();
  else if (!xhr.status) showError(messages.unreachable);
  else if (!successful) {
    const isRefusal = xhr.status < 500 && xhr.getResponseHeader("Content-Type")?.includes("text/plain");
    showError(isRefusal ? xhr.responseText : messages.failed);
  } else if (!byId("signed-out").hidden) connect();
  setTimeout(swapPendingFragments);
});

on("visibilitychange", connect);
addEventListener("pagehide", () => stream?.close());
addEventListener("pageshow", connect);
