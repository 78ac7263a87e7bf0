// An agent's answer: its draft, saved replies and the keyboard shortcut.

const answer = document.getElementById("answer");
// The draft survives a reload, or signing in again, in this tab.
const draftKey = `answer ${location.pathname}`;

function saveDraft() {
  if (answer.value) sessionStorage.setItem(draftKey, answer.value);
  else sessionStorage.removeItem(draftKey);
}

answer.value ||= sessionStorage.getItem(draftKey) ?? "";
saveDraft();
answer.addEventListener("input", saveDraft);
// If the answer is refused, the response contains it and it is saved again.
answer.form?.addEventListener("submit", () => sessionStorage.removeItem(draftKey));

answer.addEventListener("keydown", ({ key, ctrlKey, metaKey }) => {
  if (key === "Enter" && (ctrlKey || metaKey)) answer.form?.querySelector("button").click();
});

for (const button of document.querySelectorAll("#saved-replies button")) {
  button.addEventListener("click", () => {
    const needsSpace = /\S$/.test(answer.value.slice(0, answer.selectionStart));
    answer.setRangeText((needsSpace ? " " : "") + button.value, answer.selectionStart, answer.selectionEnd, "end");
    button.closest("details").open = false;
    answer.focus();
    saveDraft();
  });
}
