"""Enter in a field of a staff form records no outcome, with or without JavaScript."""

import pytest
from playwright.sync_api import expect

from assistant.turns.send import start_conversation
from bookstore.models import Conflict, Refund, Review, ShopEvent
from bookstore.orders.services.returns import accept_return, receive_return
from tests.browser.chat_actions import click_button, find_card, follow_link, send_message
from tests.support.actions import as_staff, cancel_via_card, get_order

ADMIN = "/admin/bookstore"


@pytest.fixture(params=[True, False], ids=["javascript", "no_javascript"])
def desk(request, open_page, support):
    return open_page(support, java_script_enabled=request.param)


def assert_enter_submits_nothing(field):
    page, posts = field.page, []
    page.on("request", lambda request: request.method == "POST" and posts.append(request.url))
    # An invalid form would not be submitted anyway, and would prove nothing.
    assert field.evaluate("field => field.form.checkValidity()")
    field.press("Enter")
    page.wait_for_timeout(300)
    assert posts == []


def test_enter_records_no_outcome_of_an_event_or_a_conflict(desk, ada):
    cancel_via_card(ada, 1042)
    stop, pay = ShopEvent.objects.order_by("id")
    desk.goto(f"{ADMIN}/todo/{stop.pk}/change/")
    desk.get_by_label("Reference").fill("already shipped")
    assert_enter_submits_nothing(desk.get_by_label("Reference"))

    desk.goto(f"{ADMIN}/todo/{pay.pk}/change/")
    for label in ("Why it failed", "The payment's reference"):
        desk.get_by_label(label).fill("card closed")
        assert_enter_submits_nothing(desk.get_by_label(label))
    click_button(desk, "It is paid")
    assert Refund.objects.get().status == "paid"

    desk.goto(f"{ADMIN}/todo/{pay.pk}/change/")
    follow_link(desk, "Recorded as paid by mistake?")
    desk.get_by_label("What went wrong").fill("The card was closed.")
    click_button(desk, "It was not paid")
    expect(desk.get_by_role("radio", checked=True)).to_have_count(0)
    desk.get_by_label("What you found in the shop").fill("Nothing was sent.")
    desk.get_by_label("Pay what is still owed").check()
    assert_enter_submits_nothing(desk.get_by_label("Pay what is still owed"))
    click_button(desk, "Settle")
    assert (Refund.objects.get().status, Conflict.objects.get().resolution) == ("due", "pay")


def test_enter_neither_approves_a_cancellation_nor_starts_a_return(desk, ada, make_order):
    cancel_via_card(ada, make_order(ada, 300, paid=None))
    desk.goto(f"{ADMIN}/review/{Review.objects.get().pk}/change/")
    desk.get_by_label("Refund:").fill("300")
    desk.get_by_role("checkbox").check()
    assert_enter_submits_nothing(desk.get_by_role("checkbox"))
    assert_enter_submits_nothing(desk.get_by_label("Refund:"))
    click_button(desk, "Approve")
    assert Refund.objects.get().status == "due"

    desk.goto(f"{ADMIN}/order/{get_order(1038).pk}/change/")
    follow_link(desk, "Start a return")
    desk.get_by_label("Tutunamayanlar").fill("1")
    assert_enter_submits_nothing(desk.get_by_label("Tutunamayanlar"))


def test_a_partial_return_shows_no_whole_amount_and_enter_recalculates(open_page, deniz, support):
    chat, desk = open_page(deniz), open_page(support)
    chat.goto(f"/chat/{start_conversation(deniz.pk).pk}/")
    send_message(chat, "I want to return order 1038.")
    find_card(chat, 1038).get_by_label("Tutunamayanlar").check()
    click_button(find_card(chat, 1038), "Send to support")
    expect(find_card(chat, 1038).get_by_role("button", name="Send to support")).to_have_count(0)
    review = Review.objects.get()
    accept_return(review=review, actor=as_staff(support))
    receive_return(review=review, actor=as_staff(support))

    desk.goto(f"{ADMIN}/review/{review.pk}/change/")
    expect(desk.locator(".history")).to_contain_text("Return 1038")
    expect(desk.locator(".history")).not_to_contain_text("530")
    desk.get_by_label("Tutunamayanlar").fill("5")
    desk.get_by_label("Tutunamayanlar").press("Enter")

    expect(desk.get_by_role("alert").filter(has_text="Correct the copies")).to_be_visible()
    expect(desk.get_by_label("Tutunamayanlar")).to_have_value("5")
    expect(desk.get_by_role("button", name="Approve")).to_have_count(0)
