// The message input, the pending turn, ratings and scrolling.

import { announce, byId, connect, on } from "./live.js";

const messageInput = byId("message");
const scroller = byId("scroller");
const draftKey = `draft ${byId("composer").action}`;
const pendingRequests = new WeakMap();
// Sending the same text again after a failure uses the same key, so it can't arrive twice.
let unacknowledged = {};
// False while the customer has scrolled up.
let isFollowing = true;

function handleEdit() {
  const length = [...messageInput.value.trim()].length;
  const limit = Number(messageInput.dataset.limit);
  byId("length").textContent = `${length}/${limit}`;
  byId("length").hidden = length < limit * 0.9;
  messageInput.ariaInvalid = length > limit;
  // So that it survives a reload, or signing in again.
  if (messageInput.value) sessionStorage.setItem(draftKey, messageInput.value.slice(0, limit * 100));
  else sessionStorage.removeItem(draftKey);
}

messageInput.addEventListener("input", handleEdit);
messageInput.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  messageInput.form.requestSubmit();
});

function generateKey() {
  return crypto.getRandomValues(new Uint32Array(3)).join("-");
}

on("htmx:configRequest", ({ target, detail: { formData } }) => {
  if (!target.matches("[data-says]")) return;
  const text = formData.get("text");
  if (unacknowledged.text !== text) unacknowledged = { text, key: generateKey() };
  formData.set("key", unacknowledged.key);
});

on("htmx:beforeRequest", ({ target, detail }) => {
  if (!target.matches("[data-says]") || !unacknowledged.text.trim()) return;
  const turn = byId("pending-turn").content.firstElementChild.cloneNode(true);
  turn.querySelector(".own").textContent = unacknowledged.text;
  turn.dataset.key = unacknowledged.key;
  byId("sending").append(turn);
  pendingRequests.set(detail.xhr, { turn, typed: target === messageInput.form ? messageInput.value : "" });
  if (target === messageInput.form) messageInput.value = "";
  else focusInput();
  announce(turn);
  scrollToEntry(turn);
});

// A rating is not part of its turn's version, so that a screen reader does not repeat the reply.
function showRating(form, rating) {
  for (const button of form.querySelectorAll("button")) {
    const isPressed = button.className === rating;
    button.ariaPressed = isPressed;
    // A second click removes the rating.
    button.value = isPressed ? "" : button.className;
  }
}

on("htmx:afterRequest", ({ target, detail: { xhr, successful, requestConfig } }) => {
  if (target.matches(".rating")) {
    if (successful) showRating(target, requestConfig.formData.get("rating"));
    return;
  }
  const { turn, typed } = pendingRequests.get(xhr) ?? {};
  if (!turn) {
    // These buttons are about to be removed, which would lose the focus.
    if (successful && target.matches(".to-person, .with-person")) focusInput();
    // Reconnect now, in case the published update is lost.
    if (xhr.status === 204) connect();
    return;
  }
  if (successful) {
    unacknowledged = {};
    const name = document.querySelector(".chats [aria-current] [data-untitled]");
    name?.removeAttribute("data-untitled");
    name?.replaceChildren(turn.querySelector(".own").textContent);
    removeDeliveredTurns();
    setTimeout(() => turn.isConnected && connect(), 3000);
  } else {
    turn.remove();
    messageInput.value = [typed, messageInput.value].filter(Boolean).join("\n");
  }
  handleEdit();
});

function removeDeliveredTurns() {
  for (const turn of [...byId("sending").children]) {
    if (byId("timeline").querySelector(`[data-key="${turn.dataset.key}"]`)) turn.remove();
  }
}

// On a phone this would open the keyboard over the answer.
function focusInput() {
  (matchMedia("(pointer: fine)").matches ? messageInput : scroller).focus({ preventScroll: true });
}

// Scroll down as far as it goes, but keep the start of a long answer in view.
function scrollToEntry(start) {
  const gap = start.getBoundingClientRect().top - scroller.getBoundingClientRect().top;
  scroller.scrollTop += Math.max(gap - 12, 0);
  isFollowing = true;
  byId("to-latest").hidden = true;
}

function getLatestEntry() {
  return [...document.querySelectorAll("#timeline > :not(.card), #sending > *")].at(-1);
}

scroller.addEventListener("scroll", () => {
  isFollowing = (getLatestEntry()?.getBoundingClientRect().top ?? 0) < scroller.getBoundingClientRect().bottom;
  if (isFollowing) byId("to-latest").hidden = true;
});

on("live:placed", ({ target, detail: { isNew } }) => {
  removeDeliveredTurns();
  if (!target.closest("#timeline") || !(isNew || target === getLatestEntry())) return;
  if (isFollowing) scrollToEntry(getLatestEntry());
  else byId("to-latest").hidden = false;
});

byId("to-latest").addEventListener("click", () => {
  scrollToEntry(getLatestEntry());
  focusInput();
});

// Earlier messages arrive above, and must not shift the scroll position.
on("htmx:beforeSwap", ({ target }) => {
  if (!target.matches(".earlier")) return;
  const first = target.nextElementSibling;
  const top = first.getBoundingClientRect().top;
  setTimeout(() => {
    scroller.scrollTop += first.getBoundingClientRect().top - top;
    first.focus({ preventScroll: true });
  });
});

messageInput.value ||= sessionStorage.getItem(draftKey) ?? "";
handleEdit();
// In the widget, this would take the focus from each page of the shop as it loads.
if (window === top) focusInput();
if (getLatestEntry()) scrollToEntry(getLatestEntry());
