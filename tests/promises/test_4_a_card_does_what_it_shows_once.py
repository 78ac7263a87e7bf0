"""A card belongs to one customer, expires, and is checked again at the click."""

from dataclasses import replace
from decimal import Decimal

import pytest
from django.db import IntegrityError

from assistant.cards.buttons import dismiss_card, renew_card
from assistant.cards.current import get_open_cards
from assistant.models import Card
from audit.writer import Actor
from bookstore.models import Order, Refund, Review
from bookstore.orders.policy import Offer
from bookstore.orders.services.cancellations import cancel_order
from tests.support.actions import (
    ADDRESS,
    cancel_via_card,
    click_card,
    create_card,
    expect_refusal,
    get_order,
)


def test_confirm_cancels_the_order_and_creates_one_refund(ada):
    card = create_card(ada, 1042)
    assert click_card(ada, card) == "cancelled"
    with expect_refusal("used"):
        click_card(ada, card)
    assert get_order(1042).status == "cancelled"
    assert list(Refund.objects.values_list("amount", "status")) == [(650, "due")]


def test_another_customer_cannot_use_or_close_a_card(ada, grace):
    card = create_card(ada, 1042)
    with expect_refusal("card_not_found"):
        click_card(grace, card)
    for card_action in (dismiss_card, renew_card):
        with expect_refusal("card_not_found"):
            card_action(customer_id=grace.pk, card_id=card.id)
    assert click_card(ada, card) == "cancelled"


def test_expired_card_is_refused_and_can_be_renewed(ada, superuser_sql):
    card = create_card(ada, 1042)
    superuser_sql.execute("UPDATE assistant_card SET expires_at = now()")
    with expect_refusal("expired"):
        click_card(ada, card)
    renewed = renew_card(customer_id=ada.pk, card_id=card.id)
    with expect_refusal("replaced"):
        click_card(ada, card)
    assert click_card(ada, renewed) == "cancelled"


def test_dismissed_card_stays_closed(ada):
    card = create_card(ada, 1042)
    dismiss_card(customer_id=ada.pk, card_id=card.id)
    with expect_refusal("used"):
        click_card(ada, card)
    assert get_order(1042).status == "processing"


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE bookstore_order SET status = 'shipped'",
        "UPDATE bookstore_order SET paid = 600",
        "UPDATE bookstore_order SET paid = NULL",
        "UPDATE bookstore_order SET refunded_elsewhere = 50",
        "UPDATE bookstore_order SET currency = 'USD'",
        "UPDATE bookstore_orderline SET title = 'Another book'",
    ],
)
def test_card_is_replaced_when_its_order_changes(ada, superuser_sql, statement):
    card = create_card(ada, 1042)
    superuser_sql.execute(statement)
    with expect_refusal("replaced"):
        click_card(ada, card)
    assert not Refund.objects.exists()
    assert Card.objects.get(id=card.id).status == "replaced"


def test_card_is_replaced_under_a_stricter_policy(ada, settings):
    card = create_card(ada, 1042)
    settings.POLICY = replace(settings.POLICY, self_service_limit=Decimal(100))
    with expect_refusal("replaced"):
        click_card(ada, card)
    assert get_open_cards(ada.pk).get().route == "review"


def test_exceeding_the_daily_limit_routes_the_next_card_to_review(ada):
    third = create_card(ada, 1047)
    cancel_via_card(ada, 1042)
    assert get_open_cards(ada.pk).get() == third
    cancel_via_card(ada, 1044)
    assert get_open_cards(ada.pk).get().review_reason == "over_daily_limit"
    with expect_refusal("replaced"):
        click_card(ada, third)
    assert not Review.objects.exists()


def test_review_card_opens_a_review_after_the_limit_has_reset(ada, superuser_sql):
    cancel_via_card(ada, 1042)
    cancel_via_card(ada, 1044)
    card = create_card(ada, 1047)
    superuser_sql.execute("UPDATE bookstore_refund SET created_at = now() - interval '25 hours'")
    assert click_card(ada, card) == "sent_to_review"
    assert get_order(1047).status == "held"
    assert get_order(1047).refunds.get().status == "awaiting_review"


def test_unpaid_order_is_cancelled_without_a_refund(ada, make_order):
    assert cancel_via_card(ada, make_order(ada, 3000, paid=0)) == "cancelled"
    assert not Refund.objects.exists()


def test_cancel_order_enforces_limits_and_ownership(ada, grace):
    with expect_refusal("offer_changed"):
        cancel_order(
            order=get_order(1045), shown=Offer(Decimal(1450)), actor=Actor("customer", ada.pk)
        )
    with expect_refusal("order_not_found"):
        cancel_order(
            order=get_order(1042), shown=Offer(Decimal(650)), actor=Actor("customer", grace.pk)
        )
    assert not Order.objects.filter(status="cancelled").exists()


def test_address_card_survives_invalid_input_and_is_reviewed_over_the_limit(ada):
    card = create_card(ada, 1042, "address")
    with expect_refusal("invalid_form"):
        click_card(ada, card, address={"name": "Ada"})
    assert click_card(ada, card, address=ADDRESS) == "address_changed"
    assert get_order(1042).address["street"] == ADDRESS["street"]

    assert click_card(ada, create_card(ada, 1045, "address"), address=ADDRESS) == "sent_to_review"
    assert get_order(1045).address["street"] != ADDRESS["street"]
    assert get_order(1045).status == "held"


def test_return_card_accepts_each_copy_once(deniz):
    first, second = get_order(1038).lines.all()
    card = create_card(deniz, 1038, "return")
    for copies in ({}, {first.id: 2}, {first.id: -1}, {get_order(1042).lines.get().id: 1}):
        with expect_refusal("bad_books"):
            click_card(deniz, card, copies=copies)
    assert click_card(deniz, card, copies={first.id: 1}) == "sent_to_review"

    second_card = create_card(deniz, 1038, "return")
    assert second_card.amount == second.unit_price
    with expect_refusal("bad_books"):
        click_card(deniz, second_card, copies={first.id: 1})


def test_database_rejects_changing_or_reopening_a_card(ada):
    card = create_card(ada, 1042)
    with pytest.raises(IntegrityError):
        Card.objects.update(amount=1)
    click_card(ada, card)
    with pytest.raises(IntegrityError):
        Card.objects.update(status="open")


def test_database_rejects_refunds_above_the_payment(ada):
    refund = {"order": get_order(1042), "customer_id": ada.pk, "kind": "return", "status": "due"}
    Refund.objects.create(**refund, amount=650)
    with pytest.raises(IntegrityError):
        Refund.objects.create(**refund, amount="0.01")
