// Runs first on every page in the widget's iframe. templates/widget/loader.js is the other side.
(() => {
  const MIN_VISIBLE_MS = 500;
  const MIN_VISIBLE_RATIO = 0.9;
  const MIN_FRAME_PIXELS = 200;
  const byId = (id) => document.getElementById(id);
  // The messages are constants, and `frame-ancestors` restricts who the parent is.
  const notifyHost = (message) => parent.postMessage(message, "*");

  const { color } = document.currentScript.dataset;
  if (color) document.documentElement.style.setProperty("--shop-color", `#${color}`);

  // A browser that blocks third-party storage throws on access. Drafts then last for one page.
  try {
    sessionStorage.length;
  } catch {
    const items = new Map();
    const value = {
      getItem: (key) => items.get(key) ?? null,
      setItem: (key, text) => items.set(key, text),
      removeItem: (key) => items.delete(key),
    };
    Object.defineProperty(window, "sessionStorage", { value });
  }

  function answerPing() {
    if (!byId("widget-start")) notifyHost("ready");
    else notifyHost(document.cookie.includes("csrftoken=") ? "started" : "no-cookies");
  }

  // Before "load", the navigation replaces this page's history entry, so Back cannot return to it.
  addEventListener("DOMContentLoaded", () => byId("widget-link")?.submit());

  function focusInput() {
    // On a phone, the keyboard would open over the chat.
    const input = matchMedia("(pointer: fine)").matches && document.querySelector("#message, .narrow .field input");
    (input || window).focus();
  }

  addEventListener("message", ({ source, data }) => {
    if (source !== parent) return;
    if (data === "ping") answerPing();
    else if (data === "focus") focusInput();
  });
  addEventListener("keydown", ({ key, isComposing }) => key === "Escape" && !isComposing && notifyHost("close"));

  // Submits the chat's e-mail form without htmx, to the view that sends a code.
  addEventListener("submit", (event) => {
    const { widgetAction } = event.target.dataset;
    if (!widgetAction) return;
    event.target.action = widgetAction;
    event.stopPropagation();
  }, { capture: true });

  // On the shop's own site, a sign-in in another window also signs in this iframe.
  async function reloadIfSignedIn() {
    if (!byId("widget-sign-in") || document.hidden) return;
    const { type } = await fetch(location.href, { redirect: "manual" });
    if (type === "opaqueredirect") location.replace(document.querySelector(".panel [name=next]").value || "/");
  }
  for (const type of ["visibilitychange", "focus"]) addEventListener(type, reloadIfSignedIn);
  document.documentElement.addEventListener("pointerenter", reloadIfSignedIn);

  // The clickjacking guard. Only Chromium reports occlusion; other browsers report only clipping.
  let visibleSince = Infinity, wasHidden = false;

  function observeVisibility() {
    const viewport = Object.assign(document.createElement("div"), { className: "widget-viewport" });
    document.body.append(viewport);
    new IntersectionObserver((entries) => {
      for (const { isVisible, intersectionRatio, time } of entries) {
        const isHidden = isVisible === false || intersectionRatio < MIN_VISIBLE_RATIO;
        visibleSince = isHidden ? Infinity : Math.min(visibleSince, wasHidden ? time : -Infinity);
        wasHidden ||= isHidden;
      }
    }, { trackVisibility: true, delay: 100, threshold: MIN_VISIBLE_RATIO }).observe(viewport);
  }

  // Pressing Enter in a form also fires "click" on its button.
  addEventListener("click", (event) => {
    // A photo's URL cannot be framed.
    event.target.closest(".photos a")?.setAttribute("target", "_blank");
    if (!event.target.closest(":is(.card, .orders) button")) return;
    const isTrusted = performance.now() - visibleSince >= MIN_VISIBLE_MS && Math.min(innerWidth, innerHeight) >= MIN_FRAME_PIXELS;
    byId("widget-covered").hidden = isTrusted;
    if (isTrusted) return;
    event.preventDefault();
    event.stopImmediatePropagation();
  }, { capture: true });

  addEventListener("DOMContentLoaded", observeVisibility);
})();
