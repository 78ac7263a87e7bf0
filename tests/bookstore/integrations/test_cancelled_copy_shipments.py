"""The shop's shipments and removals on an order with cancelled copies or other requests."""

from datetime import timedelta
from decimal import Decimal

import pytest
from django.utils import timezone

from bookstore.integrations.upsert.plan import filter_orders_with_requests
from bookstore.models import Order
from bookstore.orders.problem_policy import get_claimable_copies
from bookstore.orders.selectors import load_order_snapshot
from bookstore.orders.services.conflicts import get_conflict_state, resolve_conflicts
from bookstore.orders.services.problems import report_problem
from tests.bookstore.integrations.shop import get_pending_events, import_rows
from tests.bookstore.integrations.test_item_cancellations import (
    acknowledge_removals,
    cancel_items,
    get_amounts,
    get_line,
)
from tests.bookstore.integrations.test_shipments import build_shipment
from tests.promises.simulation.driver import get_customer
from tests.support.actions import ADDRESS, as_staff, click_card, create_card

DUNE = {"title": "Dune", "quantity": 3, "total": "300"}
EMMA = {"title": "Emma", "quantity": 1, "total": "200"}
ORDER = {"total": "530", "paid": "530", "shipping_total": "30", "lines": [DUNE, EMMA]}
WITHOUT_EMMA = {"total": "330", "lines": [DUNE]}
SHOPIFY_HEADER = (
    "Name,Email,Financial Status,Fulfillment Status,Subtotal,Shipping,Total,Refunded Amount,"
    "Created at,Lineitem quantity,Lineitem name,Lineitem price,Lineitem fulfillment status"
)


@pytest.fixture
def put_order(shop, ada):
    def put_order(**fields):
        response = shop.put(7, **ORDER | {"email": ada.email} | fields)
        assert response.status_code in (200, 201), response.json()

    return put_order


@pytest.fixture
def order(put_order):
    put_order(address=ADDRESS)
    return Order.objects.get(number="7")


def import_shopify(order, status, dune_status, emma_status):
    job = import_rows(
        f"#7,{order.customer.user.email},paid,{status},500,30,530,0,2026-03-30 14:30,"
        f"3,Dune,100,{dune_status}",
        f"#7,,,,,,,,,1,Emma,200,{emma_status}",
        header=SHOPIFY_HEADER,
    )
    assert job.status == "imported", job.problems


def get_conflicts(order):
    return list(order.conflicts.values_list("kind", "amount"))


def request_review(order):
    Order.objects.filter(pk=order.pk).update(imported_at=timezone.now() - timedelta(days=1))
    assert cancel_items(order, Emma=1) == "sent_to_review"


# An API body or Shopify's three statuses, and whether Emma may have shipped before and after the
# acknowledgement of its removal.
REPORTS = {
    "listed": ({"shipments": [build_shipment((0, 3), (1, 1))]}, True, True),
    "not_listed": ({"shipments": [build_shipment((0, 3))]}, False, False),
    "without_lines": ({"shipments": [{"carrier": "Aras"}]}, True, False),
    "status": ({"status": "shipped"}, True, False),
    "renamed": ({"status": "shipped", "lines": [DUNE, EMMA | {"title": "EMMA"}]}, True, False),
    "removed": ({"status": "shipped", **WITHOUT_EMMA}, False, False),
    "lower_total": ({"status": "shipped", "total": "330", "lines": []}, False, False),
    "shopify_all": (("fulfilled", "fulfilled", "fulfilled"), True, True),
    "shopify_status": (("fulfilled", "", ""), True, False),
    "shopify_removed": (("fulfilled", "fulfilled", "pending"), False, False),
    "shopify_listed": (("partial", "pending", "fulfilled"), True, True),
    "shopify_not_listed": (("partial", "fulfilled", "pending"), False, False),
}


@pytest.mark.parametrize("stage", ["review", "unacknowledged", "acknowledged"])
@pytest.mark.parametrize("name", REPORTS)
def test_refund_stops_only_if_the_copy_may_have_shipped(order, put_order, support, name, stage):
    report, is_shipped_before, is_shipped_after = REPORTS[name]
    if stage == "review":
        request_review(order)
    else:
        assert cancel_items(order, Emma=1) == "items_cancelled"
    if stage == "acknowledged":
        acknowledge_removals(order, support)
    for _ in range(2):
        if isinstance(report, dict):
            put_order(**report)
        else:
            import_shopify(order, *report)
    is_shipped = is_shipped_after if stage == "acknowledged" else is_shipped_before
    if stage == "review":
        expected = ("overtaken", "withdrawn") if is_shipped else ("open", "awaiting_review")
        assert (order.reviews.get().status, order.refunds.get().status) == expected
        assert get_conflicts(order) == []
    else:
        expected = ("held", [("items_shipped", 200)]) if is_shipped else ("due", [])
        assert (order.refunds.get().status, get_conflicts(order)) == expected


@pytest.mark.parametrize("fields", [{}, {"updated_at": "2026-03-30T15:00:00Z"}])
def test_untracked_or_late_parcel_with_the_copy_holds_the_refund(order, put_order, support, fields):
    put_order(shipments=[build_shipment((0, 3), tracking_number="A1")])
    cancel_items(order, Emma=1)
    acknowledge_removals(order, support)
    for _ in range(2):
        put_order(shipments=[build_shipment((0, 3), (1, 1))], **fields)
    assert (order.refunds.get().status, get_conflicts(order)) == ("held", [("items_shipped", 200)])


@pytest.mark.parametrize(("status", "expected"), [("shipped", "due"), ("delivered", "held")])
def test_status_alone_after_a_first_parcel(order, put_order, status, expected):
    put_order(shipments=[build_shipment((0, 3))])
    cancel_items(order, Emma=1)
    put_order(status=status)
    assert order.refunds.get().status == expected


def test_repeated_shipment_keeps_a_conflict_resolved(order, put_order, support):
    cancel_items(order, Emma=1)
    put_order(status="shipped")
    seen, actor = get_conflict_state(order).seen, as_staff(support)
    resolve_conflicts(order=order, resolution="pay", seen=seen, note="Not sent.", actor=actor)
    put_order(status="delivered")
    assert (order.conflicts.count(), get_pending_events(7)) == (1, ["refund.due"])


@pytest.mark.parametrize("is_acknowledged", [False, True])
@pytest.mark.parametrize("is_recorded", [False, True])
@pytest.mark.parametrize(
    ("title", "amount", "fields"),
    [
        ("Emma", 200, WITHOUT_EMMA),
        ("Dune", 100, {"total": "430", "lines": [DUNE | {"quantity": 2, "total": "200"}, EMMA]}),
    ],
)
def test_removal_keeps_the_refund_and_the_remainder(
    order, put_order, support, title, amount, fields, is_recorded, is_acknowledged
):
    cancel_items(order, **{title: 1})
    if is_acknowledged:
        acknowledge_removals(order, support)
    for _ in range(2):
        put_order(**fields, refunded=str(amount * is_recorded))
    expected = ("paid", []) if is_recorded else ("due", ["refund.due"])
    assert (order.refunds.get().status, get_pending_events(7)) == expected
    assert click_card(order.customer.user, create_card(order.customer.user, order)) == "cancelled"
    assert list(map(Decimal, get_amounts(order))) == [amount, 530 - amount]
    assert get_conflicts(order) == []


def test_removal_of_one_copy_acknowledges_one_of_two_requests(order, put_order):
    cancel_items(order, Dune=1)
    cancel_items(order, Dune=1)
    for _ in range(2):
        put_order(total="430", lines=[DUNE | {"quantity": 2, "total": "200"}, EMMA])
    assert get_pending_events(7) == ["order.items_cancelled"]


def test_cancelled_remainder_closes_the_review(order, put_order):
    request_review(order)
    put_order(status="cancelled", shipments=[build_shipment((0, 3))])
    assert (order.reviews.get().status, order.refunds.get().status) == ("overtaken", "withdrawn")
    assert get_pending_events(7) == []


def test_shipment_of_a_cancelled_free_copy_opens_a_conflict(order, put_order):
    fields = {"total": "330", "paid": "330", "lines": [DUNE, EMMA | {"total": "0"}]}
    put_order(**fields)
    cancel_items(order, Emma=1)
    assert (get_amounts(order), filter_orders_with_requests([order.pk])) == ([], {order.pk})
    put_order(**fields, status="shipped")
    assert get_conflicts(order) == [("items_shipped", 0)]


@pytest.mark.parametrize(("city", "expected"), [("Bursa", []), (None, [("address_overtaken", 0)])])
def test_parcel_checks_the_changed_address(order, put_order, ada, city, expected):
    click_card(ada, create_card(ada, order, "address"), address=ADDRESS | {"city": "Bursa"})
    fields = {"address": ADDRESS | {"city": city}} if city else {}
    put_order(shipments=[build_shipment((0, 1))], **fields)
    assert get_conflicts(order) == expected


def test_later_parcel_keeps_a_problem_report_and_its_copies(order, put_order):
    delivered_at = timezone.now().isoformat()
    parcels = [build_shipment(pair, delivered_at=delivered_at) for pair in ((1, 1), (0, 3))]
    put_order(shipments=parcels[:1])
    copies, actor = {get_line(order, "Emma").pk: 1}, get_customer(order)
    report_problem(order=order, copies=copies, problem="damaged", remedy="refund", actor=actor)
    put_order(shipments=parcels)
    order.refresh_from_db()
    assert (order.status, order.reviews.get().status) == ("delivered", "open")
    claimable = get_claimable_copies(load_order_snapshot(order), timezone.now())
    assert claimable == {get_line(order, "Dune").pk: 3}
