"""A real Chromium on the real web process and agent worker."""

import os
import shutil

import pytest
from django.conf import settings
from playwright.sync_api import expect, sync_playwright

DESKTOP = {"width": 1200, "height": 860}
# Without these flags, Chromium contacts Google's hosts at every start.
CHROMIUM_ARGUMENTS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]


@pytest.fixture(scope="session")
def chromium():
    candidates = filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
    if (path := next(candidates, None)) is None:
        abort = pytest.fail if os.environ.get("CI") else pytest.skip
        abort("The browser tests need Chromium on PATH.")
    return path


@pytest.fixture(scope="module")
def browser(chromium):
    """Closed with its module, because Playwright's event loop would disturb other tests."""
    expect.set_options(timeout=20_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_ARGUMENTS)


@pytest.fixture(scope="module")
def site(browser, running, django_db_setup):
    """The base URL of the web process, with an agent worker and no model."""
    from assistant.nlu import loading

    # A worker would train it in the background, and be unsure of more messages until then.
    loading.warm_up(wait=True)
    with running("web", "agent") as stack:
        yield stack.url


@pytest.fixture
def open_page(browser, site, client_of):
    """Return a page signed in as `user`, or an anonymous one. `options` go to its context.

    A script error, a CSP violation or any other console error fails the test. `allow` lists parts
    of the messages that the test provokes, such as "409".
    """
    contexts, errors = [], []

    def create_page(user=None, *, allow=(), **options):
        def record_error(text):
            if not any(expected in text for expected in allow):
                errors.append(text)

        context = browser.new_context(**{"base_url": site, "viewport": DESKTOP, **options})
        contexts.append(context)
        context.on(
            "console", lambda message: message.type == "error" and record_error(message.text)
        )
        context.on("weberror", lambda failure: record_error(str(failure.error)))
        if user:
            name = settings.SESSION_COOKIE_NAME
            value = client_of(user).cookies[name].value
            context.add_cookies([{"name": name, "value": value, "url": site}])
        return context.new_page()

    yield create_page
    for context in contexts:
        context.close()
    assert not errors
