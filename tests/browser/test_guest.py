"""A guest asks about an order, signs in by the e-mailed link, and the request continues."""

from playwright.sync_api import expect

from tests.browser.chat_actions import PHONE, click_button, find_card, get_message_box
from tests.browser.test_sign_in_and_apps import wait_for_mailed_link


def test_pending_request_continues_after_link_sign_in(open_page, running, ada):
    page = open_page(**PHONE)
    page.goto("/")
    get_message_box(page).fill("Cancel order 1042")
    get_message_box(page).press("Enter")
    reply = page.locator(".reply")
    # The worker may still be starting.
    expect(reply).to_be_visible(timeout=120_000)
    chat_url = page.url

    with running("shop"):
        reply.get_by_label("E-mail address").fill(ada.email)
        click_button(reply, "E-mail me a link")
        expect(reply).to_contain_text("a link is on its way")
        page.goto(wait_for_mailed_link(ada, page))
    click_button(page, "Continue")

    expect(find_card(page, 1042)).to_be_visible()
    expect(page).to_have_url(chat_url)
    expect(page.get_by_label("E-mail address")).to_have_count(0)
