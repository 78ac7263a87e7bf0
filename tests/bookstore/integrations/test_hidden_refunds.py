"""Sequences of updates in which a refund by the shop, or a reversal, could go unnoticed."""

import pytest
from django.utils import timezone

from bookstore.models import Review
from bookstore.orders.services import decisions, returns
from bookstore.orders.services.conflicts import get_conflict_state, resolve_conflicts
from tests.bookstore.integrations.shop import get_payment_request, get_refund
from tests.support.actions import as_staff, cancel_via_card, click_card, create_card, get_order

PRICES = {"Nutuk": 300, "Yaban": 200, "Huzur": 400}


@pytest.fixture
def send_update(shop):
    """Send a delivered order with `fields`, and return whether a conflict opened."""
    lines = [{"title": title, "unit_price": str(price)} for title, price in PRICES.items()]

    def send_update(**fields):
        answer = shop.put(1, status="delivered", total="900", paid="900", lines=lines, **fields)
        return answer.json()["new_conflict"]

    send_update(delivered_at=timezone.now())
    return send_update


@pytest.fixture
def pay_return(shop, support):
    def pay_return(title):
        customer = get_order(1).customer.user
        copies = {get_order(1).lines.get(title=title).pk: 1}
        click_card(customer, create_card(customer, 1, "return"), copies=copies)
        review, actor = Review.objects.latest("id"), as_staff(support)
        returns.accept_return(review=review, actor=actor)
        returns.receive_return(review=review, actor=actor)
        decisions.approve_review(
            review=review, amount=decisions.get_terms(review).amount, actor=actor
        )
        shop.report(get_payment_request(1), "paid")

    return pay_return


def test_an_absent_refund_total_leaves_out_a_paid_refund(send_update, pay_return):
    pay_return("Nutuk")
    assert not send_update()
    assert send_update(refunded="300")


def test_a_total_that_includes_one_paid_refund_leaves_out_the_other(send_update, pay_return):
    pay_return("Nutuk")
    pay_return("Yaban")
    assert not send_update(refunded="200")
    assert send_update(refunded="500")


def test_an_unexplained_increase_leaves_out_a_larger_paid_refund(send_update, pay_return, support):
    pay_return("Nutuk")
    assert send_update(refunded="100")
    seen = get_conflict_state(get_order(1)).seen
    resolve_conflicts(
        order=get_order(1), resolution="noted", seen=seen, note="", actor=as_staff(support)
    )
    assert send_update(refunded="400")


@pytest.mark.parametrize("fields", [{"refunded": "30"}, {"paid": "0"}, {"status": "pending"}])
def test_a_repeated_contradiction_with_less_money_holds_the_refund(shop, support, fields):
    shop.put(1, paid="100")
    cancel_via_card(get_order(1).customer.user, 1)
    shop.put(1, email="other@example.com")
    seen = get_conflict_state(get_order(1)).seen
    resolve_conflicts(
        order=get_order(1), resolution="pay", seen=seen, note="", actor=as_staff(support)
    )
    shop.put(1, email="other@example.com", paid="100")
    assert get_refund(1).status == "due"
    shop.put(1, email="other@example.com", **fields)
    assert get_refund(1).status == "held"
