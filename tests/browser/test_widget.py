"""The widget on a second site, in a Chromium profile that blocks third-party cookies."""

import email
import email.policy
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from bookstore.accounts.magic_links import build_storefront_link
from bookstore.outbox.mail import get_mail_directory
from tests.browser.chat_actions import find_card, get_message_box
from tests.browser.conftest import CHROMIUM_ARGUMENTS, DESKTOP
from tests.support.actions import get_order

SHOP_PAGE = """<!doctype html><html lang="{language}"><title>Shop</title>
<meta name="viewport" content="width=device-width">
<script src="{site}/widget.js" data-color="#ffd54a" {attributes} async></script>"""
COVER_CHAT = """() => {
  const cover = Object.assign(document.createElement("div"), { id: "cover", popover: "manual" });
  cover.style.cssText = "width: 100%; height: 100%; pointer-events: none";
  document.body.append(cover);
  cover.showPopover();
}"""
STORE_ORDINARY_COOKIE = """() => {
  document.cookie = "control=1; SameSite=None; Secure";
  return document.cookie;
}"""


class ShopHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/apps/support":
            self.send_response(302)
            self.send_header("Location", build_storefront_link(self.server.customer_email))
            self.end_headers()
            return
        attributes = {
            "/account": 'data-sign-in-url="/apps/support"',
            "/misconfigured": 'data-sign-in-url="/no-redirect"',
        }
        page = SHOP_PAGE.format(
            language="tr-TR" if self.path == "/tr" else "en",
            site=self.server.site,
            attributes=attributes.get(self.path, ""),
        )
        self.send_response(200)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.end_headers()
        self.wfile.write(page.encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def shop(stack):
    """The site is on 127.0.0.1, so `url` is another site and `same_site_url` is the same one."""
    with ThreadingHTTPServer(("127.0.0.1", 0), ShopHandler) as server:
        server.site = stack.url
        server.url = f"http://localhost:{server.server_port}"
        server.same_site_url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def site(browser, running, django_db_setup, shop):
    from assistant.nlu import loading

    loading.warm_up(wait=True)
    env = {"BOOKSTORE_WIDGET_ORIGINS": f"{shop.url},{shop.same_site_url}"}
    with running("web", "agent", env=env) as stack:
        yield stack.url


@pytest.fixture(scope="module")
def profile(browser, chromium, tmp_path_factory):
    directory = tmp_path_factory.mktemp("profile")
    (directory / "Default").mkdir()
    preferences = {"profile": {"cookie_controls_mode": 1}}
    (directory / "Default" / "Preferences").write_text(json.dumps(preferences))
    with browser.browser_type.launch_persistent_context(
        directory, executable_path=chromium, args=CHROMIUM_ARGUMENTS, viewport=DESKTOP
    ) as context:
        yield context


@pytest.fixture
def page(profile, site):
    errors = []
    with profile.new_page() as page:
        page.on("pageerror", errors.append)
        yield page
    profile.clear_cookies()
    assert not errors


def open_chat(page, url, label="Chat with us"):
    page.goto(url)
    page.get_by_role("button", name=label).press("Enter")
    return page.frame_locator("iframe")


def follow_link(chat, name):
    # Chromium drops mouse events on a frame that has only just appeared.
    chat.get_by_role("link", name=name).press("Enter")


def wait_for_mailed_code(user, page):
    for _ in range(600):
        for path in get_mail_directory(user.pk).glob("*.eml"):
            text = email.message_from_bytes(path.read_bytes(), policy=email.policy.default)
            if found := re.search(r"^\d{8}$", text.get_content(), re.MULTILINE):
                return found[0]
        page.wait_for_timeout(100)
    pytest.fail(f"No sign-in code for {user.username} within 60 s.")


def test_guest_signs_in_and_confirms_card_across_shop_pages(page, shop, running, ada):
    chat = open_chat(page, shop.url)
    expect(get_message_box(chat)).to_be_visible()
    page.bring_to_front()
    expect(get_message_box(chat)).to_be_focused()
    assert "control" not in page.frames[1].evaluate(STORE_ORDINARY_COOKIE)
    assert page.locator("iframe").evaluate("frame => frame.contentDocument") is None
    get_message_box(chat).fill("Cancel order 1042")
    get_message_box(chat).press("Enter")
    # The worker may still be starting.
    expect(chat.locator(".reply")).to_be_visible(timeout=120_000)

    with running("shop"):
        chat.get_by_label("E-mail address", exact=True).fill(ada.email)
        chat.get_by_role("button", name="E-mail me a code").click()
        expect(chat.get_by_label("Code")).to_be_visible()
        code = wait_for_mailed_code(ada, page)
    page.goto(f"{shop.url}/second-page")
    chat.get_by_label("Code").click()
    chat.get_by_label("Code").fill(code)
    chat.get_by_label("Code").press("Enter")
    card = find_card(chat, 1042)
    expect(card).to_be_visible()

    page.goto(f"{shop.url}/third-page")
    confirm_button = card.locator("button.primary")
    expect(confirm_button).to_be_visible()
    page.evaluate(COVER_CHAT)
    # The browser reports occlusion asynchronously.
    page.wait_for_timeout(1500)
    assert page.evaluate("document.activeElement === document.body")
    confirm_button.click()
    expect(chat.get_by_text("the chat was partly covered")).to_be_visible()
    assert get_order(1042).status == "processing"

    page.locator("#cover").evaluate("cover => cover.remove()")
    page.wait_for_timeout(1500)
    confirm_button.click()
    expect(card).to_contain_class("confirmed")
    assert get_order(1042).status == "cancelled"

    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_be_hidden()
    expect(page.get_by_role("button", name="Chat with us")).to_be_focused()


@pytest.mark.parametrize("origin", ["url", "same_site_url"])
def test_session_follows_storefront_sign_in_and_sign_out(page, shop, ada, origin):
    page.set_viewport_size({"width": 390, "height": 780})
    url = f"{getattr(shop, origin)}/account"
    shop.customer_email = ada.email
    chat = open_chat(page, url)
    follow_link(chat, "My orders")
    expect(chat.get_by_text("Order 1042")).to_be_visible()
    assert page.get_by_role("dialog").bounding_box()["width"] == 390

    shop.customer_email = None
    chat = open_chat(page, url)
    expect(chat.get_by_role("link", name="Sign in")).to_be_visible()


def test_sign_in_in_another_window_signs_in_same_site_frame(page, shop, site, ada, client_of):
    chat = open_chat(page, shop.same_site_url)
    follow_link(chat, "Sign in")
    expect(chat.get_by_role("link", name="Sign in with a password")).to_be_visible()
    page.mouse.move(0, 0)
    session_id = client_of(ada).cookies["sessionid"].value
    page.context.add_cookies([{"name": "sessionid", "value": session_id, "url": site}])
    # By now the frame gets mouse events.
    page.wait_for_timeout(1000)
    page.locator("iframe").hover()
    expect(chat.get_by_role("link", name="My orders")).to_be_visible()


def test_broken_sign_in_url_continues_as_guest(page, shop, db):
    expect(get_message_box(open_chat(page, f"{shop.url}/misconfigured"))).to_be_visible()


def test_chat_has_host_pages_language(page, shop, db):
    page.goto(f"{shop.url}/tr")
    page.get_by_role("button").click()
    expect(page.frame_locator("iframe").get_by_role("button", name="Gönder")).to_be_visible()
