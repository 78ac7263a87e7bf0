from dataclasses import replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bookstore.orders.policy import Offer, Policy, get_return_amount
from bookstore.orders.snapshots import LineSnapshot, OrderSnapshot
from tests.support.actions import expect_refusal

NOW = datetime(2027, 1, 10, tzinfo=UTC)
POLICY = Policy("TRY", Decimal(1000), Decimal(1500), Decimal(5000), True, 14, 60)


def build_order(total="100", **fields):
    total = Decimal(total)
    base = OrderSnapshot(1, "7", "processing", total, NOW, (LineSnapshot(1, "Emma", 1, total),))
    return replace(base, **{"paid": total, **fields})


@pytest.mark.parametrize(
    ("order", "daily_total", "amount", "reason"),
    [
        (build_order("1000"), "0", "1000", ""),
        (build_order("1000.01"), "0", "1000.01", "over_limit"),
        (build_order("500"), "1000", "500", ""),
        (build_order("500.01"), "1000", "500.01", "over_daily_limit"),
        (build_order("1000", refunded=Decimal(300)), "0", "700", ""),
        (build_order("1200", refunded=Decimal(300)), "0", "900", "over_limit"),
        (build_order("5900", refunded=Decimal(4900)), "0", "1000", "over_limit"),
        (
            build_order("900", refunded=Decimal(400), shop_refunded=400),
            "700",
            "500",
            "over_daily_limit",
        ),
        (build_order(doubts=("unknown_refunds",)), "0", "100", "unknown_refunds"),
        (build_order(paid=Decimal(0), doubts=("restored",)), "0", "0", "restored"),
        (build_order(doubts=("unexplained_discount",)), "0", "100", ""),
        (build_order("100", refunded=Decimal(130)), "0", "0", ""),
        (build_order("4000", paid=Decimal(0)), "1500", "0", ""),
        (build_order("100", paid=Decimal(40)), "0", "40", ""),
        (build_order(paid=None), "0", "100", "unknown_payment"),
        (build_order(currency="USD"), "0", "100", "other_currency"),
        (build_order(imported_at=NOW - timedelta(minutes=60)), "0", "100", ""),
        (build_order(imported_at=NOW - timedelta(minutes=61)), "0", "100", "stale_import"),
    ],
)
def test_a_cancellation_refunds_the_remainder_and_routes_by_the_limits(
    order, daily_total, amount, reason
):
    assert POLICY.get_cancellation_offer(order, Decimal(daily_total), NOW) == Offer(
        Decimal(amount), reason
    )


@pytest.mark.parametrize(
    ("status", "code"),
    [
        ("held", "under_review"),
        ("shipped", "already_shipped"),
        ("delivered", "already_delivered"),
        ("cancelled", "already_cancelled"),
        ("pending", "not_processing"),
        ("unknown", "not_processing"),
    ],
)
def test_only_an_order_being_prepared_is_cancelled_or_redirected(status, code):
    with expect_refusal(code):
        POLICY.get_cancellation_offer(build_order(status=status), Decimal(0), NOW)
    with expect_refusal(code):
        POLICY.get_address_offer(build_order(status=status), NOW)


def test_an_address_change_is_reviewed_above_the_one_refund_limit():
    assert POLICY.get_address_offer(build_order("1000"), NOW).route == "self_service"
    assert POLICY.get_address_offer(build_order("1000.01"), NOW).route == "review"


@pytest.mark.parametrize(
    ("order", "amount", "expected"),
    [
        (build_order(), "5000", 1),
        (build_order(), "5000.01", 2),
        (build_order(refunded=Decimal(4000)), "1001", 2),
        (build_order(currency="EUR"), "1", 2),
    ],
)
def test_two_approvers_are_needed_by_the_orders_whole_refund(order, amount, expected):
    assert POLICY.count_required_approvers(order, Decimal(amount)) == expected
    assert (
        replace(POLICY, two_approvers=False).count_required_approvers(order, Decimal(amount)) == 1
    )


amounts = st.decimals(0, 9000, places=2)


@settings(derandomize=True)
@given(total=amounts, paid=amounts, refunded=amounts, daily_total=amounts, copies=st.integers(0, 9))
def test_no_offer_exceeds_what_was_paid_or_a_limit(total, paid, refunded, daily_total, copies):
    order = build_order(total, paid=paid, refunded=refunded)
    offer = POLICY.get_cancellation_offer(order, daily_total, NOW)
    refundable = max(paid - refunded, 0)
    assert 0 <= offer.amount <= refundable
    assert 0 <= get_return_amount(order, {1: copies}) <= refundable
    if offer.route == "self_service" and offer.amount:
        assert offer.amount <= 1000
        assert offer.amount + daily_total <= 1500
