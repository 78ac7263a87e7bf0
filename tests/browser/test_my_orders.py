"""The parcels of "My orders" on a desktop, and on a phone with large Turkish text."""

from datetime import timedelta

import pytest
from django.utils import timezone
from playwright.sync_api import expect

from tests.assistant.replies.conftest import split_order  # noqa: F401
from tests.browser.chat_actions import PHONE, click_button


@pytest.fixture(scope="module")
def site(browser, running, django_db_setup):
    with running("web") as stack:
        yield stack.url


def test_an_overdue_parcel_opens_a_problem_card(request, open_page, grace, support, tmp_path):
    order = request.getfixturevalue("split_order")
    order.shipments.filter(carrier="UPS").update(
        shipped_at=timezone.now() - timedelta(days=8),
        expected_at=timezone.now() - timedelta(days=4),
    )
    phone = open_page(grace, locale="tr", **PHONE)
    phone.goto("/orders/?q=7001")
    phone.screenshot(path=tmp_path / "phone.png", full_page=True)
    phone.evaluate("document.documentElement.style.fontSize = '150%'")
    phone.screenshot(path=tmp_path / "phone-large.png", full_page=True)
    heading = phone.locator(".order h2").bounding_box()
    assert phone.locator(".order .badge").bounding_box()["y"] >= heading["y"] + heading["height"]
    assert phone.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]

    desk = open_page(support)
    desk.goto(f"/admin/bookstore/order/{order.pk}/change/")
    expect(desk.get_by_text("overdue", exact=True)).to_be_visible()
    desk.screenshot(path=tmp_path / "desk.png", full_page=True)

    page = open_page(grace)
    page.goto("/orders/")
    page.screenshot(path=tmp_path / "desktop.png", full_page=True)
    click_button(page.locator(".book-group", has_text="Dune"), "Report a problem")
    expect(page.get_by_label("Dune")).to_be_visible()
