// Countdowns, and what follows a click on a card. The server decides when a card has expired.

import { announce, on } from "./live.js";

const WARNING_SECONDS = 60;
const deadlines = new WeakMap();

function updateCountdowns() {
  for (const clock of document.querySelectorAll("[data-seconds]")) {
    // Counted from the seconds left, because this device's clock may be wrong.
    if (!deadlines.has(clock)) deadlines.set(clock, Date.now() + clock.dataset.seconds * 1000);
    const remaining = Math.max(0, Math.round((deadlines.get(clock) - Date.now()) / 1000));
    clock.textContent = `${Math.floor(remaining / 60)}:${String(remaining % 60).padStart(2, "0")}`;
    clock.parentElement.classList.toggle("warning", remaining <= WARNING_SECONDS);
  }
}
updateCountdowns();
setInterval(updateCountdowns, 1000);

// A card shrinks when used, so the second half of a double click could land on another button.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest(".card button")) {
    event.preventDefault();
    event.stopPropagation();
  }
}, { capture: true });

on("htmx:afterSettle", ({ target, detail }) => {
  if (detail.requestConfig?.verb !== "post" || !target.matches(".card")) return;
  (target.querySelector("[aria-invalid]") ?? target).focus();
  announce(target);
});

// The refund of the selected copies, in cents, as `price_copies` computes it on the server.
function updateRefund(card) {
  const output = card.querySelector(".refund strong");
  const inputs = [...card.querySelectorAll("[data-max-cents]")];
  if (!output || !inputs.length) return;
  let cents = 0, copyCount = 0;
  for (const input of inputs) {
    const { lineCents, quantity, start } = input.dataset;
    const typed = input.type === "checkbox" ? Number(input.checked) : Math.trunc(input.value) || 0;
    const count = Math.max(0, Math.min(typed, input.max || 1));
    if (!count) continue;
    const extraCents = Math.max(Math.min(lineCents % quantity - start, count), 0);
    cents += lineCents === "" ? Infinity : Math.floor(lineCents / quantity) * count + extraCents;
    copyCount += count;
  }
  const { maxCents, currency } = inputs[0].dataset;
  const amount = Math.min(copyCount ? cents : Infinity, maxCents) / 100;
  output.textContent = `${amount.toLocaleString(card.lang, { minimumFractionDigits: 2 })} ${currency}`;
}

// Drafts are in sessionStorage, so they survive a reload and end with the tab.
const getDraftInputs = (fields) => [...fields.querySelectorAll("[name]:not([type=file], [type=hidden])")];
const isCheckable = (input) => ["checkbox", "radio"].includes(input.type);

function saveDraft(fields) {
  const entries = getDraftInputs(fields).map((input) => [input.id, isCheckable(input) ? input.checked : input.value]);
  sessionStorage.setItem(fields.closest(".card").id, JSON.stringify({ id: fields.id, values: Object.fromEntries(entries) }));
}

function restoreDraft(card) {
  const fields = card.querySelector(".fields");
  const draft = JSON.parse(sessionStorage.getItem(card.id));
  if (!fields) sessionStorage.removeItem(card.id);
  else if (draft?.id === fields.id && !fields.matches(".touched")) {
    for (const input of getDraftInputs(fields).filter(({ id }) => id in draft.values)) {
      input[isCheckable(input) ? "checked" : "value"] = draft.values[input.id];
    }
    fields.classList.add("touched");
  }
  updateRefund(card);
}

on("input", ({ target }) => {
  const fields = target.closest(".card .fields");
  if (!fields) return;
  fields.classList.add("touched");
  updateRefund(fields.closest(".card"));
  saveDraft(fields);
});

const restoreDrafts = () => document.querySelectorAll(".card[id^=card-]").forEach(restoreDraft);
restoreDrafts();
on("htmx:afterSettle", restoreDrafts);
on("live:placed", restoreDrafts);
