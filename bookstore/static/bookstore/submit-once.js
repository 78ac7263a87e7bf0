// A double click would consume the link in a request whose response the browser discards.
document.addEventListener("submit", (event) => {
  // Deferred, because a disabled button's name and value are not submitted.
  setTimeout(() => (event.submitter.disabled = true));
});
