"""A problem report with a photo, from the customer's click to the shop's acknowledgement."""

import os

import pytest
from PIL import Image
from playwright.sync_api import expect

from assistant.models import Card
from bookstore.models import Review, ShopEvent
from tests.browser.chat_actions import PHONE, click_button


@pytest.fixture(scope="module")
def site(browser, running, django_db_setup):
    with running("web") as stack:
        yield stack.url


@pytest.mark.parametrize("remedy", ["refund", "replacement"])
def test_a_damaged_book_is_compensated(open_page, ada, support, make_order, tmp_path, remedy):
    order = make_order(ada, 130, {"Dune": 100}, status="delivered", shipping_total=30)
    Image.new("RGB", (800, 600), "teal").save(photo := tmp_path / "cover.png")
    is_refund = remedy == "refund"
    page = open_page(ada, **(PHONE if is_refund else {}))
    page.goto(f"/orders/?q={order.number}")
    click_button(page, "Report a problem")
    page.get_by_label("Problem", exact=True).select_option("damaged")
    page.get_by_label("What would you like?").select_option(remedy)
    page.get_by_label("Photos").set_input_files(photo)
    page.screenshot(path=tmp_path / "card.png", full_page=True)
    click_button(page, "Send to support")
    expect(page.get_by_alt_text("Photo 1")).to_have_js_property("naturalWidth", 800)

    desk = open_page(support, **({} if is_refund else PHONE))
    desk.goto(f"/admin/bookstore/review/{Review.objects.get().pk}/change/")
    expect(desk.get_by_alt_text("Photo 1")).to_have_js_property("naturalWidth", 800)
    expect(desk.get_by_role("radio", checked=True)).to_have_count(0)
    desk.screenshot(path=tmp_path / "decision.png", full_page=True)
    choice = desk.get_by_label("Refund 100.00" if is_refund else "Send a replacement")
    choice.check()
    click_button(desk, "Approve")
    expect(page.locator(".card")).to_contain_text("is due" if is_refund else "at no charge")

    desk.goto(f"/admin/bookstore/todo/{ShopEvent.objects.get().pk}/change/")
    desk.get_by_label("reference").first.fill("R-1")
    with desk.expect_navigation():
        desk.locator(f"button[value={'paid' if is_refund else 'done'}]").click()
    assert ShopEvent.objects.get().status == "done"


def test_card_with_a_selected_photo_can_be_dismissed(open_page, ada, make_order, tmp_path):
    order = make_order(ada, 100, {"Dune": 100}, status="delivered")
    # Noise does not compress, so the file exceeds the default request limit.
    Image.frombytes("L", (500, 500), os.urandom(500**2)).save(photo := tmp_path / "cover.png")
    page = open_page(ada)
    page.goto(f"/orders/?q={order.number}")
    click_button(page, "Report a problem")
    page.get_by_label("Photos").set_input_files(photo)
    with page.expect_response("**/dismiss/") as response_info:
        click_button(page, "Not now")
    assert response_info.value.status == 200
    assert Card.objects.get().status == Card.Status.DISMISSED
