// An element with data-live="SECONDS" is polled from data-from, or else from the page's URL.
// Its data-with names another element that the same response updates.
// Every page works without this.

// A list does not change under a pointer that moved or was pressed within this time.
const POINTER_IDLE_MILLISECONDS = 1500;
let pointerUsedAt = -Infinity;
for (const type of ["pointermove", "pointerdown"]) addEventListener(type, () => (pointerUsedAt = performance.now()));

function isInUse(element) {
  const isRecent = performance.now() - pointerUsedAt < POINTER_IDLE_MILLISECONDS;
  const selection = getSelection();
  return (isRecent && element.matches(":hover")) || (!selection.isCollapsed && element.contains(selection.anchorNode));
}

function replaceContent(element, fetched) {
  if (element.innerHTML === fetched.innerHTML) return;
  const focusedUrl = element.contains(document.activeElement) && document.activeElement.href;
  element.replaceChildren(...fetched.childNodes);
  [...element.querySelectorAll("a")].find((link) => link.href === focusedUrl)?.focus({ preventScroll: true });
}

function patchElement(element, fetched) {
  if (fetched.dataset.from) element.dataset.from = fetched.dataset.from;
  if (element.role !== "log") {
    if (!isInUse(element)) replaceContent(element, fetched);
    return;
  }
  // A screen reader reads out what is added to a log, so existing lines are kept.
  const isAtEnd = element.scrollHeight - element.scrollTop - element.clientHeight < 40;
  for (const line of [...fetched.children]) {
    const old = document.getElementById(line.id);
    if (!old) element.append(line);
    else if (!old.isEqualNode(line)) old.replaceWith(line);
  }
  if (isAtEnd) element.scrollTop = element.scrollHeight;
}

async function refreshElement(element) {
  // A network error is ignored: the next poll retries.
  const response = await fetch(element.dataset.from ?? location.href, { redirect: "manual" }).catch(() => null);
  if (!response) return;
  // Admin redirects a signed-out request to its sign-in page.
  document.getElementById("session-expired").hidden = response.type !== "opaqueredirect";
  if (response.status !== 200) return;
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const fetched = page.getElementById(element.id);
  if (!fetched) return;
  patchElement(element, fetched);
  const otherId = element.dataset.with;
  if (otherId) replaceContent(document.getElementById(otherId), page.getElementById(otherId));
}

for (const element of document.querySelectorAll("[data-live]")) {
  const schedulePoll = () => setTimeout(poll, element.dataset.live * 1000);
  const poll = () => (document.hidden ? schedulePoll() : refreshElement(element).finally(schedulePoll));
  schedulePoll();
  if (element.role === "log") element.scrollTop = element.scrollHeight;
}

// A double click posts once.
for (const form of document.querySelectorAll(".columns form[method=post]")) {
  let sentAt = -Infinity;
  form.addEventListener("submit", (event) => {
    // The button of no_implicit_submit.html sends nothing, so it must not block the next click.
    if (event.submitter?.formMethod === "dialog") return;
    // Signing in again in another tab changes the token, and the one in the form goes stale.
    const token = document.cookie.match(/(?:^|; )csrftoken=(\w+)/)?.[1];
    if (token) form.elements.csrfmiddlewaretoken.value = token;
    if (event.timeStamp - sentAt < 2000) event.preventDefault();
    else sentAt = event.timeStamp;
  });
}
