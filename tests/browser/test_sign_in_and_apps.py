"""A customer with no password signs in by e-mail, authorizes an app, and disconnects it."""

import email
import email.policy
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from bookstore.outbox.mail import get_mail_directory
from tests.bookstore.accounts.apps import ORDERS, App, bearing, query_of


class CallbackHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()


@pytest.fixture
def callback():
    """The app's redirect URI, on a different origin from the site."""
    with ThreadingHTTPServer(("127.0.0.1", 0), CallbackHandler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}/back"
        server.shutdown()


def wait_for_mailed_link(user, page):
    for _ in range(600):
        for path in get_mail_directory(user.pk).glob("*.eml"):
            text = email.message_from_bytes(path.read_bytes(), policy=email.policy.default)
            if found := re.search(r"http\S+signature=\w{64}", text.get_content()):
                return found[0]
        page.wait_for_timeout(100)
    pytest.fail(f"No sign-in mail for {user.username} within 60 s.")


def test_app_is_authorized_after_link_sign_in_and_then_disconnected(
    open_page, running, ada, callback
):
    app, page = App(ada, redirect_uris=[callback]), open_page()
    with running("shop"):
        page.goto(app.consent_url(redirect_uri=callback, resource=ORDERS))
        page.get_by_label("E-mail address").fill(ada.email)
        page.get_by_role("button", name="E-mail me a link").click()
        expect(page.get_by_role("heading", name="Check your e-mail")).to_be_visible()
        page.goto(wait_for_mailed_link(ada, page))
    page.get_by_role("button", name="Continue").click()

    page.get_by_label("Prepare cancellations").uncheck()
    page.get_by_role("button", name="Allow", exact=True).click()
    page.wait_for_url(f"{callback}?*")
    tokens = app.redeem(query_of(page.url)["code"], redirect_uri=callback).json()
    assert tokens["scope"] == "orders:read"
    assert bearing(tokens["access_token"]).get("/api/v1/orders/").status_code == 200

    page.goto("/accounts/apps/")
    page.get_by_role("button", name="Disconnect").click()
    expect(page.get_by_text("No app is connected")).to_be_visible()
    assert bearing(tokens["access_token"]).get("/api/v1/orders/").status_code == 401
