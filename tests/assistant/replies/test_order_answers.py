"""Replies start with what was asked, and say so when a fact is unknown."""

from datetime import timedelta

import pytest
from django.urls import reverse
from django.utils import timezone

from bookstore.models import Order
from tests.support.actions import cancel_via_card


def format_day(days):
    day = timezone.localdate() + timedelta(days=days)
    return f"{day.day} {day:%B}"


@pytest.mark.parametrize(
    ("topic", "expected"),
    [
        ("arrival", "is expected on {arrival}"),
        ("carrier", "was sent with UPS"),
        ("tracking", "has the tracking number 333444"),
        ("total", "comes to 630.00 TRY"),
        ("invoice", "Here is the invoice"),
        ("status", "is on its way"),
    ],
)
def test_reply_leads_with_the_topic_and_omits_other_parcels(
    get_reply, grace, split_order, topic, expected
):
    text = get_reply(grace, "get_my_orders", numbers=["7001"], titles=["Dune"], topic=topic).text
    assert expected.format(arrival=format_day(3)) in text.split(". ")[0]
    for fact in (format_day(3), "UPS", "https://track.example/333444", "630.00", "7001.pdf"):
        assert fact in text
    for other_fact in ("Emma", "DHL", "111222", "Ulysses"):
        assert other_fact not in text


def test_status_lists_each_parcel_and_the_unshipped_books(get_reply, grace, split_order):
    text = get_reply(grace, "get_my_orders", numbers=["7001"]).text
    assert "partly shipped" in text
    assert f"Emma (order 7001) was delivered on {format_day(-2)}" in text
    assert f"You can ask for a return until {format_day(12)}" in text
    assert "has not shipped 3 × Ulysses (order 7001) yet" in text
    assert f"is released on {format_day(20)}" in text
    assert f"I estimate delivery around {format_day(23)}" in text


@pytest.mark.parametrize(
    ("topic", "expected"),
    [
        ("arrival", "which is only an estimate"),
        ("carrier", "has no carrier on record"),
        ("tracking", "has no tracking number on record"),
        ("invoice", "no invoice"),
    ],
)
def test_reply_says_when_a_fact_is_unknown(get_reply, grace, make_order, topic, expected):
    order = make_order(grace, status="shipped")
    assert expected in get_reply(grace, "get_my_orders", numbers=[order.number], topic=topic).text


def test_tracking_url_with_another_scheme_is_not_linked(get_reply, grace, split_order):
    split_order.shipments.update(tracking_url="javascript:alert(1)")
    assert "javascript" not in get_reply(grace, "get_my_orders", numbers=["7001"]).text


def test_overdue_parcel_has_a_button_that_opens_a_problem_card(
    agent, call_tool, client_of, grace, split_order
):
    split_order.shipments.filter(carrier="UPS").update(
        expected_at=timezone.now() - timedelta(days=5)
    )
    conversation = call_tool(grace, "get_my_orders", numbers=["7001"]).conversation
    client, label = client_of(grace), "Report a problem with order 7001"
    page = client.get(f"/chat/{conversation.id}/").text
    assert f'name="text" value="{label}"' in page
    assert 'href="https://track.example/333444"' in page

    form = {"tool": "report_problem", "order": "7001", "text": label}
    client.post(reverse("send", args=[conversation.id]), form)
    agent.work()
    card = conversation.cards.get()
    assert (card.kind, card.turn.text) == ("problem", label)


def test_refund_reply_names_the_books_and_the_shipping(get_reply, grace, make_order):
    order = make_order(grace, 130, {"Emma": 100}, shipping_total=30)
    cancel_via_card(grace, order.number)
    text = get_reply(grace, "check_refunds", topic="amount").text
    assert "It covers Emma. That includes 30.00 TRY for shipping." in text


def test_shop_refund_names_the_refunded_books(get_reply, grace, split_order):
    Order.objects.filter(number="7001").update(refunded_elsewhere=100)
    split_order.lines.filter(title="Emma").update(refunded_quantity=1)
    text = get_reply(grace, "check_refunds").text
    assert "100.00 TRY" in text
    assert "It covers Emma." in text


def test_refund_reply_gives_the_amount_of_an_open_card(get_reply, ada):
    get_reply(ada, "preview_cancellation", numbers=["1042"])
    text = get_reply(ada, "check_refunds", topic="amount").text
    assert "still waits for you to press the button" in text
    assert "The refund is 650.00 TRY." in text
