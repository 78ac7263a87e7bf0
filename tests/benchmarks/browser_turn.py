"""From Send to the card on the screen, in Chromium, on the router tier.

python -m tests.benchmarks.browser_turn [--turns 40]
"""

import json
import shutil
from argparse import ArgumentParser
from contextlib import contextmanager
from statistics import median, quantiles

from playwright.sync_api import sync_playwright

from bookstore.runtime.stack import run_temporary_stack
from tests.browser.conftest import CHROMIUM_ARGUMENTS

WARM_UP_COUNT = 4
MESSAGES = [
    "Please cancel order {order}.",
    "I changed my mind about Refactoring, please cancel it",
    "Could you cancel my latest order?",
    "Please cancel all of my orders.",
]
TRAIN_ROUTER_SCRIPT = "from assistant.nlu import loading; loading.warm_up(wait=True)"
# Timed inside the page, up to the frame that shows the card.
SEND_AND_TIME = """() => new Promise((resolve, reject) => {
  const start = performance.now();
  document.addEventListener("live:placed", ({ target }) => {
    if (target.matches(".card")) requestAnimationFrame(() => resolve(performance.now() - start));
    else if (target.querySelector(".reply .actions")) reject(new Error(target.innerText));
  });
  setTimeout(() => reject(new Error("No card came.")), 120000);
  document.querySelector("#composer button").click();
})"""


@contextmanager
def run_shop(customers):
    """The web and an agent worker with a trained router, and session keys by order number."""
    with run_temporary_stack() as stack:
        stack.run_management_command("shell", "-v0", "-c", TRAIN_ROUTER_SCRIPT)
        script = (
            f"from tests.faults.customers import create_customers; create_customers({customers})"
        )
        sessions = json.loads(stack.run_management_command("shell", "-v0", "-c", script))
        for name in ("agent", "web"):
            stack.start(name)
        yield stack, sessions


def time_turns(url, sessions):
    """One turn for each customer, because a customer gets cards only three times an hour."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=CHROMIUM_ARGUMENTS
        )
        page = browser.new_page()
        for n, (order, session) in enumerate(sessions.items()):
            page.context.add_cookies([{"name": "sessionid", "value": session, "url": url}])
            with page.expect_response("**/events/*"):
                page.goto(url)
            page.get_by_label("Your message").fill(MESSAGES[n % len(MESSAGES)].format(order=order))
            # The time that a customer takes to type, during which the page finishes loading.
            page.wait_for_timeout(300)
            yield page.evaluate(SEND_AND_TIME)


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=40)
    turns = max(parser.parse_args().turns, 2)
    with run_shop(WARM_UP_COUNT + turns) as (stack, sessions):
        times = list(time_turns(stack.url, sessions))[WARM_UP_COUNT:]
    p95 = quantiles(times, n=20, method="inclusive")[-1]
    print(f"{turns} turns, Send to card: median {median(times):.0f} ms, p95 {p95:.0f} ms")


if __name__ == "__main__":
    main()
