"""What a customer does on the chat page."""

from playwright.sync_api import expect

PHONE = {"viewport": {"width": 390, "height": 780}, "has_touch": True, "is_mobile": True}


def get_message_box(page):
    return page.get_by_label("Your message")


def type_message(page, text):
    """Type `text` once the previous request has completed, which can be after its stream event."""
    expect(page.locator("#composer")).not_to_contain_class("htmx-request")
    get_message_box(page).fill(text)


def send_message(page, text):
    """Send a message, wait for its reply and return the reply's locator."""
    replies = page.locator(".reply")
    before = replies.count()
    type_message(page, text)
    get_message_box(page).press("Enter")
    # The worker may still be starting.
    expect(replies).to_have_count(before + 1, timeout=120_000)
    return replies.last


def find_card(page, number):
    return page.locator(".card", has_text=f"Order {number}").last


def click_button(container, name):
    _click(container.get_by_role("button", name=name, exact=True))


def follow_link(page, name):
    _click(page.get_by_role("link", name=name).first)


def _click(target):
    target.click()
    # A click that leads to another page returns before that page's scripts have run.
    target.page.wait_for_load_state()
