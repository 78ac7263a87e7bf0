"""No refund is counted twice or requested twice."""

from functools import partial
from uuid import uuid4

import pytest

from bookstore.models import Conflict, Mail, Review, ShopEvent
from bookstore.orders.selectors import load_order_snapshot
from bookstore.orders.services import decisions, returns
from bookstore.orders.services.conflicts import get_conflict_state, resolve_conflicts
from bookstore.orders.services.payments import retry_refund
from tests.bookstore.integrations.shop import get_payment_request, get_pending_events, get_refund
from tests.support.actions import (
    as_staff,
    cancel_via_card,
    click_card,
    create_card,
    expect_refusal,
    get_audit_rows,
    get_order,
)


@pytest.fixture
def payment_request(shop, ada):
    """The payment request for the 650 of order 1042."""
    cancel_via_card(ada, 1042)
    return get_payment_request(1042)


def get_state(number=1042):
    """Return the refund's status, the refunded total and the kinds of the open conflicts."""
    kinds = Conflict.objects.filter(resolved_at=None).values_list("kind", flat=True)
    return get_refund(number).status, load_order_snapshot(get_order(number)).refunded, list(kinds)


def resolve_conflict(agent, resolution, number=1042, seen=None):
    seen = seen or get_conflict_state(get_order(number)).seen
    resolve_conflicts(
        order=get_order(number),
        resolution=resolution,
        seen=seen,
        note="Seen",
        actor=as_staff(agent),
    )


def retry_payment(agent):
    refund = get_refund(1042)
    retry_refund(refund=refund, attempt=refund.attempt, actor=as_staff(agent))
    return get_payment_request(1042)


def receive_return(customer, agent, line):
    click_card(customer, create_card(customer, line.order.number, "return"), copies={line.pk: 1})
    review = Review.objects.latest("id")
    returns.accept_return(review=review, actor=as_staff(agent))
    returns.receive_return(review=review, actor=as_staff(agent))
    return partial(
        decisions.approve_review, review=review, amount=line.unit_price, actor=as_staff(agent)
    )


@pytest.mark.parametrize("steps", ["paid total", "total paid", "paid paid", "total total old"])
def test_paid_report_and_total_are_order_independent(shop, payment_request, steps):
    for step in steps.split():
        if step == "paid":
            response = shop.report(payment_request, "paid", reference="re_1", amount="650")
        else:
            response = shop.put(
                1042, status="cancelled", refunded="650" if step == "total" else "0"
            )
        assert response.status_code == 200
    assert get_state() == ("paid", 650, [])
    assert "refund.due" not in get_pending_events(1042)
    assert Mail.objects.filter(template="refund_news").count() == 1


def test_report_must_match_payment_request(shop, payment_request):
    assert shop.report(ShopEvent(payment_id=uuid4()), "paid").status_code == 404
    assert shop.report(payment_request, "paid", amount="65").json()["code"] == "wrong_amount"
    assert get_state() == ("due", 650, [])


def test_failed_refund_is_retried_with_new_payment_id(shop, payment_request, support):
    assert shop.report(payment_request, "failed", reason="card closed").json()["status"] == "failed"
    assert get_pending_events(1042) == ["order.cancelled"]
    second_request = retry_payment(support)
    assert second_request.payment_id != payment_request.payment_id
    with expect_refusal("illegal_move"):
        retry_payment(support)
    assert shop.report(payment_request, "failed").json()["status"] == "due", "a late repeat"
    assert shop.report(second_request, "paid").json()["status"] == "paid"
    assert get_state() == ("paid", 650, [])


def test_late_success_cancels_retry(shop, payment_request, support):
    shop.report(payment_request, "failed")
    second_request = retry_payment(support)
    shop.report(payment_request, "paid")
    assert (get_state(), get_pending_events(1042)) == (
        ("paid", 650, []),
        ["order.cancelled", "refund.held"],
    )
    shop.report(second_request, "paid")
    assert get_state()[2] == ["withdrawn_paid"]


def test_failure_after_payment_opens_one_conflict(shop, payment_request, support):
    shop.report(payment_request, "paid"), shop.report(payment_request, "failed")
    assert get_state() == ("paid", 650, ["paid_failed"])
    resolve_conflict(support, "noted")
    shop.report(payment_request, "failed")
    assert get_state() == ("paid", 650, [])


def test_failed_refund_in_shop_total_is_not_retried(shop, payment_request, support):
    shop.report(payment_request, "failed")
    shop.put(1042, refunded="650")
    with expect_refusal("illegal_move"):
        retry_payment(support)
    assert get_conflict_state(get_order(1042)).choices == ["paid", "withdraw"]
    resolve_conflict(support, "paid")
    shop.put(1042, refunded="650")
    assert get_state() == ("paid", 650, [])


def test_shipment_holds_refund_until_resolved(shop, payment_request, support):
    assert shop.put(1042, status="shipped").json()["new_conflict"]
    assert get_state() == ("held", 650, ["shipped"])
    assert get_pending_events(1042) == ["order.cancelled", "refund.held"]
    assert Mail.objects.filter(template="conflict_opened", to_support=True).count() == 1

    resolve_conflict(support, "pay")
    assert not shop.put(1042, status="delivered").json()["new_conflict"]
    assert (get_state(), get_pending_events(1042)) == (
        ("due", 650, []),
        ["order.cancelled", "refund.due"],
    )
    assert get_payment_request(1042).payment_id == payment_request.payment_id
    assert get_audit_rows("tool", "result", refund=get_refund(1042).pk)[1:] == [
        *(("hold_refund", "held"), ("settle_refund", "due"))
    ]


def test_withdrawn_refund_leaves_order_delivered(shop, payment_request, support):
    shop.put(1042, status="shipped")
    resolve_conflict(support, "withdraw")
    shop.put(1042, status="delivered")
    assert (get_state(), get_order(1042).status) == (("withdrawn", 0, []), "delivered")
    assert "refund.due" not in get_pending_events(1042)

    shop.report(payment_request, "paid")
    assert get_state() == ("paid", 650, ["withdrawn_paid"])


def test_only_remainder_is_paid_after_unexplained_refund(shop, payment_request, support):
    shop.put(1042, refunded="600")
    assert get_state()[::2] == ("held", ["unexplained_refund"])
    with expect_refusal("offer_changed"):
        resolve_conflict(support, "paid")
    resolve_conflict(support, "pay")
    assert (get_state(), get_payment_request(1042).amount) == (("due", 650, []), 50)
    shop.put(1042, refunded="650")
    assert get_state() == ("paid", 650, [])


def test_refund_in_total_is_not_counted_again_when_reported(shop, deniz, support):
    receive_return(deniz, support, get_order(1038).lines.get(total=110))()
    shop.put(1038, status="delivered", refunded="130")
    shop.report(get_payment_request(1038), "paid")
    assert get_conflict_state(get_order(1038)).choices == ["included", "noted"]
    resolve_conflict(support, "included", 1038)
    assert get_state(1038) == ("paid", 130, [])


def test_ambiguous_total_holds_both_refunds(shop, deniz, support, make_order):
    order = make_order(deniz, 200, {"Yaban": 100, "Eylül": 100}, status="delivered")
    for line in order.lines.all():
        receive_return(deniz, support, line)()
    shop.put(order.number, status="delivered", refunded="100")
    assert [refund.status for refund in order.refunds.all()] == ["held", "held"]


def test_return_refunded_by_shop_is_not_requested(shop, deniz, support):
    approve = receive_return(deniz, support, get_order(1038).lines.get(total=110))
    shop.put(1038, status="delivered", refunded="110")
    with expect_refusal("warning_not_acknowledged"):
        approve()
    approve(acknowledged=["shop_refund"])
    assert (get_refund(1038).status, get_pending_events(1038)) == ("held", [])
    resolve_conflict(support, "paid", 1038)
    assert get_state(1038) == ("paid", 110, [])


def test_unsent_refund_does_not_explain_total(shop, receiver, ada):
    cancel_via_card(ada, 1042)
    shop.put(1042, refunded="650")
    assert get_state()[::2] == ("held", ["unexplained_refund"])
    assert get_pending_events(1042) == ["order.cancelled"]


def test_duplicate_shop_payment_opens_conflict(shop, payment_request):
    shop.report(payment_request, "paid")
    shop.put(1042, refunded="650")
    shop.put(1042, refunded="1300")
    assert get_state() == ("paid", 1300, ["unexplained_refund"])


def test_lower_payment_holds_refund(shop, payment_request, support):
    shop.put(1042, paid="400")
    assert get_state()[::2] == ("held", ["payment_changed"])
    resolve_conflict(support, "pay")
    assert get_payment_request(1042).amount == 400


def test_payment_after_unpaid_cancellation_opens_conflict(shop, ada, make_order):
    cancel_via_card(ada, number := make_order(ada, 100, paid=0).number)
    assert shop.put(number, paid="100").json()["new_conflict"]


def test_resolution_requires_permission_and_current_state(
    shop, payment_request, support, support2, auditor
):
    shop.put(1042, status="shipped")
    seen = get_conflict_state(get_order(1042)).seen
    shop.put(1042, status="shipped", refunded="10")
    with expect_refusal("offer_changed"):
        resolve_conflict(support, "pay", seen=seen)
    with expect_refusal("not_support"):
        resolve_conflict(auditor, "pay")
    resolve_conflict(support, "pay")
    with expect_refusal("already_decided"):
        resolve_conflict(support2, "withdraw")
    assert (get_state(), get_payment_request(1042).amount) == (("due", 650, []), 640)
