// The Bookstore Assistant widget: a launcher, and a panel that holds the chat's iframe.
// No message between this script and the iframe carries chat data or triggers an action.
((config) => {
  const { src, dataset: options } = document.currentScript;
  const site = new URL(src).origin;
  const ID = "bookstore-widget";
  const PING_TIMEOUT_MS = 3000;
  const reportError = (text) => console.error(`Bookstore Assistant: ${text}`);

  if (![site, ...config.origins].includes(location.origin)) {
    return reportError(`add ${location.origin} to BOOKSTORE_WIDGET_ORIGINS.`);
  }
  let color = /^#?([\da-f]{6}|[\da-f]{3})$/i.exec(options.color ?? "")?.[1] ?? "";
  if (color.length === 3) color = color.replace(/./g, "$&$&");
  if (options.color && !color) reportError("data-color must be a hex colour, such as #7a2e3b.");
  let signInUrl = options.signInUrl && new URL(options.signInUrl, location.href);
  if (signInUrl && signInUrl.origin !== location.origin) {
    signInUrl = null;
    reportError("data-sign-in-url must be a path on this page's origin.");
  }
  const pageLanguage = (options.language || document.documentElement.lang).slice(0, 2).toLowerCase();
  const language = config.labels[pageLanguage] ? pageLanguage : config.defaultLanguage;
  const labels = config.labels[language];

  // Black or white, whichever has the higher WCAG contrast on `hex`.
  function getTextColor(hex) {
    const [red, green, blue] = hex.match(/../g).map((pair) => ((parseInt(pair, 16) / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue > 0.179 ? "#000" : "#fff";
  }

  function createElement(tag, properties, ...children) {
    const element = Object.assign(document.createElement(tag), properties);
    element.append(...children);
    return element;
  }

  const background = color || "1f5c4a";
  const side = options.position === "left" ? "left" : "right";
  const phone = matchMedia("(max-width: 480px), (max-height: 480px)");
  // A constructed stylesheet needs no 'unsafe-inline' in the host page's CSP.
  const styles = new CSSStyleSheet();
  styles.replaceSync(`
    :host { all: initial !important; }
    * { box-sizing: border-box; font: 600 16px/1.3 system-ui, sans-serif; }
    [hidden] { display: none !important; }
    button, header { border: 0; background: #${background}; color: ${getTextColor(background)}; }
    button { min-height: 48px; cursor: pointer; }
    button:focus-visible { outline: 2px solid; outline-offset: -5px; }
    .launcher { position: fixed; ${side}: 20px; bottom: 20px; z-index: 2147483647; padding: 0 22px;
      border: 1px solid transparent; border-radius: 24px; box-shadow: 0 3px 14px #0005; }
    .launcher[aria-expanded="true"] { visibility: hidden; }
    dialog { position: fixed; inset: auto; ${side}: 20px; bottom: 20px; width: 400px; height: 680px;
      max-width: none; max-height: calc(100dvh - 40px); margin: 0; padding: 0; overflow: hidden;
      border: 0; border-radius: 14px; box-shadow: 0 6px 32px #0006; color-scheme: light dark; }
    dialog:is([open], :popover-open) { display: flex; flex-direction: column; }
    dialog:modal { inset: 0; width: 100%; height: 100dvh; max-height: none; border-radius: 0; }
    header { display: flex; align-items: center; padding-left: 16px; }
    header span { flex: 1; overflow: hidden; text-overflow: ellipsis; white-space: nowrap; }
    header button { width: 48px; font-size: 24px; font-weight: 400; }
    iframe { flex: 1; width: 100%; min-height: 0; border: 0; }
    p { margin: auto; padding: 24px; font-weight: 400; text-align: center; }
    a { display: block; margin-top: 12px; }
    @media print { .launcher, dialog { display: none !important; } }`);

  const launcher = createElement("button", { className: "launcher", ariaHasPopup: "dialog", ariaExpanded: "false" }, labels.launcher);
  const closeButton = createElement("button", { ariaLabel: labels.close }, "\u00d7");
  const frame = createElement("iframe", { title: labels.title });
  const newWindowLink = createElement("a", { href: signInUrl || site, target: "_blank" }, labels.newWindow);
  const fallback = createElement("p", { role: "alert", hidden: true }, labels.unavailable, newWindowLink);
  const header = createElement("header", {}, createElement("span", {}, labels.title), closeButton);
  // In the top layer, so that no banner of the host page covers the chat.
  const panel = createElement("dialog", { popover: "manual", ariaLabel: labels.title }, header, fallback);
  let pingTimer, isSigningIn;

  // Returns the stored state. The visitor may have blocked storage, and then none is kept.
  function syncOpenState(isOpen) {
    try {
      if (isOpen !== undefined) sessionStorage.setItem(ID, isOpen);
      return sessionStorage.getItem(ID) === "true";
    } catch {
      return false;
    }
  }

  function showPanel() {
    if (phone.matches) panel.showModal();
    else panel.showPopover();
  }

  function hidePanel() {
    if (panel.open) panel.close();
    else panel.hidePopover();
  }

  function focusFrame() {
    frame.focus();
    frame.contentWindow.postMessage("focus", site);
  }

  function openChat({ takesFocus }) {
    // Showing a dialog moves the focus into it, unless it is inert.
    panel.inert = !takesFocus;
    showPanel();
    panel.inert = false;
    launcher.ariaExpanded = "true";
    syncOpenState(true);
    if (frame.isConnected && fallback.hidden) return focusFrame();
    showFallback(false);
    frame.src = `${site}/widget/?language=${language}&color=${color}`;
    panel.append(frame);
  }

  function closeChat() {
    hidePanel();
    launcher.ariaExpanded = "false";
    syncOpenState(false);
    launcher.focus();
  }

  function showFallback(isShown) {
    fallback.hidden = !isShown;
    frame.hidden = isShown;
  }

  function navigateFrame(url) {
    isSigningIn = url === signInUrl;
    frame.contentWindow.location.replace(url || `${site}/widget/resume/`);
  }

  // A refused or failed page also fires "load", but does not answer.
  frame.addEventListener("load", () => {
    clearTimeout(pingTimer);
    pingTimer = setTimeout(() => (isSigningIn ? navigateFrame("") : showFallback(true)), PING_TIMEOUT_MS);
    frame.contentWindow.postMessage("ping", "*");
  });

  addEventListener("message", ({ source, origin, data }) => {
    if (source !== frame.contentWindow || origin !== site) return;
    clearTimeout(pingTimer);
    isSigningIn = false;
    showFallback(data === "no-cookies");
    if (data === "started") navigateFrame(signInUrl || "");
    else if (data === "close") closeChat();
    else if (data === "ready" && panel.contains(root.activeElement)) focusFrame();
  });

  launcher.addEventListener("click", () => openChat({ takesFocus: true }));
  closeButton.addEventListener("click", closeChat);
  panel.addEventListener("cancel", closeChat);
  panel.addEventListener("keydown", ({ key }) => key === "Escape" && !panel.open && closeChat());
  phone.addEventListener("change", () => {
    if (launcher.ariaExpanded === "false") return;
    hidePanel();
    showPanel();
  });

  const host = createElement("div", { id: ID, lang: language });
  const root = host.attachShadow({ mode: "open" });
  root.adoptedStyleSheets = [styles];
  root.append(launcher, panel);

  function mountWidget() {
    // The tag may be on the page twice.
    if (document.getElementById(ID)) return;
    document.body.append(host);
    // On a phone the chat would hide the page that the visitor has just opened.
    if (syncOpenState() && !phone.matches) openChat({ takesFocus: false });
  }
  if (document.body) mountWidget();
  else addEventListener("DOMContentLoaded", mountWidget);
})({{ config|safe }});
