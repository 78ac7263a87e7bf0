"""Cancelling some books and withdrawing a request, from the click to the shop's to-do list."""

from django.urls import reverse
from playwright.sync_api import expect

from tests.browser.chat_actions import PHONE, click_button, find_card
from tests.support.actions import cancel_via_card, create_card, get_order


def acknowledge_event(desk, order, kind):
    event = order.events.get(kind=kind)
    desk.goto(reverse("admin:bookstore_todo_change", args=[event.pk]))
    desk.get_by_label("Reference").fill("done in the shop")
    click_button(desk, "Done")
    expect(desk.locator(".messagelist")).to_contain_text("ticked off")


def test_copies_are_cancelled_from_my_orders(open_page, ada, support, make_order):
    order = make_order(ada, 300, {"Dune": 100, "Emma": 200})
    order.lines.filter(title="Dune").update(quantity=3)
    page = open_page(ada, **PHONE)
    page.goto("/orders/")
    click_button(find_card(page, order.number), "Cancel some books")
    page.get_by_label("Dune").fill("2")
    page.reload()
    expect(page.get_by_label("Dune")).to_have_value("2")
    click_button(page, "Show the refund")
    expect(page.locator(".refund")).to_contain_text("66.66")
    click_button(page, "Cancel these books")
    expect(page.locator(".card .badge")).to_have_text("Cancelled")
    acknowledge_event(open_page(support), order, "order.items_cancelled")
    assert str(order.events.get(kind="refund.due").amount) == "66.66"


def test_request_is_withdrawn_by_a_card(open_page, ada, support):
    cancel_via_card(ada, 1045)
    page = open_page(ada)
    page.goto(reverse("card", args=[create_card(ada, 1045, "withdrawal").id]))
    click_button(page, "Withdraw request")
    expect(page.locator(".card")).to_contain_text("Your request is withdrawn.")
    acknowledge_event(open_page(support), get_order(1045), "order.released")


def test_return_refund_follows_the_selection(open_page, ada, make_order):
    order = make_order(ada, 300, {"Dune": 100, "Emma": 200}, status="delivered")
    page = open_page(ada)
    page.goto(reverse("card", args=[create_card(ada, order, "return").id]))
    page.get_by_label("Emma").check()
    expect(page.locator(".refund strong")).to_have_text("200.00 TRY")
