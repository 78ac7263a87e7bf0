"""The traps in Shopify's mutations. The contract suite covers what all platforms share."""

from dataclasses import replace
from decimal import Decimal

import pytest

from bookstore.integrations.connectors.protocol import (
    JobPending,
    LineSelection,
    OutcomeUnknown,
    RefundState,
    ShopRefused,
    Unsupported,
)
from bookstore.integrations.connectors.shopify.client import parse_id
from tests.bookstore.integrations.connectors.fake_platform import Response
from tests.bookstore.integrations.connectors.shopify_records import build_address, get_amount

pytest_plugins = ["tests.bookstore.integrations.connectors.shopify_fixtures"]

ADDRESS = {"name": "Ada N. Kaya", "street": "Bahariye 2", "city": "İzmir", "country": "Türkiye"}


@pytest.fixture
def connector(shopify_connector):
    return shopify_connector


@pytest.fixture
def order(shopify_order):
    return shopify_order


@pytest.fixture
def build_operation(build_shopify_operation):
    return build_shopify_operation


def get_handles(order):
    return [
        [hold["handle"] for hold in each["fulfillmentHolds"]] for each in order.fulfillment_orders
    ]


def select_line(line, quantity, remaining_quantity):
    return LineSelection(parse_id(line["id"]), quantity, remaining_quantity)


def test_hold_covers_every_fulfillment_order_and_release_leaves_others_holds(
    connector, order, build_operation
):
    order.add_hold(order.add_fulfillment_order(), "fraud", is_ours=False)
    order.add_fulfillment_order()["status"] = "CLOSED"
    operation = build_operation()
    connector.hold_order(operation)
    connector.hold_order(replace(operation, is_repeat=True))
    assert get_handles(order) == [["bookstore-assistant"], ["fraud", "bookstore-assistant"], []]
    for _ in range(2):
        connector.release_order(build_operation())
        assert get_handles(order) == [[], ["fraud"], []]


@pytest.mark.parametrize(
    "method", ["hold_order", "cancel_order", "remove_copies", "change_address"]
)
def test_order_at_a_fulfillment_service_is_left_to_staff(connector, order, build_operation, method):
    order.fulfillment_orders[0]["requestStatus"] = "ACCEPTED"
    operation = build_operation(lines=[select_line(order.lines[0], 1, 2)], address=ADDRESS)
    with pytest.raises(Unsupported, match="being fulfilled"):
        getattr(connector, method)(operation)


def test_cancellation_is_polled_until_its_job_ends(shopify, connector, build_operation):
    shopify.are_jobs_paused = True
    with pytest.raises(JobPending) as pending:
        connector.cancel_order(build_operation())
    operation = build_operation(job_id=pending.value.job_id, is_repeat=True)
    with pytest.raises(JobPending):
        connector.cancel_order(operation)
    shopify.are_jobs_paused = False
    connector.cancel_order(operation)
    state = shopify.get_order_state(7001)
    assert (state.is_cancelled, state.payments, shopify.request_counts["cancel"]) == (True, [], 1)


def test_failed_cancellation_job_is_a_refusal(connector, order, build_operation):
    order.fields["returnStatus"] = "IN_PROGRESS"
    with pytest.raises(JobPending) as pending:
        connector.cancel_order(build_operation())
    with pytest.raises(ShopRefused, match="Cannot cancel"):
        connector.cancel_order(build_operation(job_id=pending.value.job_id, is_repeat=True))


def test_repeated_removal_removes_the_copies_once(shopify, connector, order, build_operation):
    lines = [select_line(order.lines[0], 1, 2), select_line(order.lines[1], 1, 0)]
    outdated = build_operation(lines=lines)
    connector.remove_copies(outdated)
    with pytest.raises(OutcomeUnknown):
        connector.remove_copies(replace(outdated, is_repeat=True))
    connector.remove_copies(build_operation(lines=lines, is_repeat=True))
    state = shopify.get_order_state(7001)
    assert (state.quantities, state.payments) == ({"Dune": 2}, [])


def test_removal_finds_a_line_beyond_the_first_page(shopify, connector, order, build_operation):
    lines = [order.add_line(f"Bookmark {n}", 2, 0) for n in range(50)]
    connector.remove_copies(build_operation(lines=[select_line(lines[-1], 1, 1)]))
    assert shopify.get_order_state(7001).quantities["Bookmark 49"] == 1


def test_removal_is_not_committed_if_one_copy_has_shipped(
    shopify, connector, order, build_operation
):
    dune, emma = order.lines
    operation = build_operation(lines=[select_line(dune, 1, 2), select_line(emma, 1, 0)])
    order.add_fulfillment([(emma, 1)])
    with pytest.raises(ShopRefused, match="fulfilled"):
        connector.remove_copies(operation)
    assert shopify.get_order_state(7001).quantities == {"Dune": 3, "Emma": 1}


def test_missing_write_scope_is_named(shopify, connector, build_operation):
    shopify.scopes ^= {"write_orders", "read_orders"}
    with pytest.raises(ShopRefused, match="write_orders"):
        connector.send_refund(build_operation(amount=Decimal(10)))


def test_address_change_keeps_the_phone_number(shopify, connector, order, build_operation):
    order.fields["shippingAddress"] |= {"address2": "Daire 4", "company": "Old Ltd"}
    connector.change_address(build_operation(address=ADDRESS))
    assert build_operation().order.update.address == ADDRESS | {"postcode": "", "country": "TR"}
    stored = order.fields["shippingAddress"]
    assert (stored["phone"], stored["company"]) == ("+905550001", "")
    connector.change_address(build_operation(address=ADDRESS, is_repeat=True))
    assert shopify.request_counts["address"] == 1


@pytest.mark.parametrize(
    ("city", "postcode", "country", "expected"),
    [
        ("Salem, Oregon", "97301", "USA", "Salem, Oregon"),
        ("Salem, OR", "97301", "US", "Salem, Oregon"),
        ("Portland", "97201", "US", "Portland, Oregon"),
        ("Portland", "04101", "US", None),
        ("Portland, Maine", "04101", "US", None),
        ("Portland, Oregon", "97201", "Canada", None),
    ],
)
def test_address_changes_only_within_its_province(
    connector, order, build_operation, city, postcode, country, expected
):
    stored = build_address("1 Oak St", "Portland", "US", "A", "B", zip="97201", provinceCode="OR")
    order.fields["shippingAddress"] = stored
    address = ADDRESS | {"city": city, "postcode": postcode, "country": country}
    if expected:
        connector.change_address(build_operation(address=address))
        assert build_operation().order.update.address["city"] == expected
    else:
        with pytest.raises(Unsupported):
            connector.change_address(build_operation(address=address))
        assert order.fields["shippingAddress"] is stored


@pytest.mark.parametrize("fault", ["drop", "error"])
def test_refund_that_is_sent_again_pays_once(shopify, connector, build_operation, fault):
    operation = build_operation(amount=Decimal("99.90"))
    shopify.inject_faults("refund", fault)
    with pytest.raises(OutcomeUnknown):
        connector.send_refund(operation)
    refund = connector.send_refund(replace(operation, is_repeat=True))
    assert refund[1:] == (operation.amount, RefundState.PAID, operation.key)
    assert build_operation().order.refunds == [refund]
    assert shopify.get_order_state(7001).payments == [operation.amount]


def test_lowered_amount_is_not_paid_under_a_used_key(shopify, connector, build_operation):
    connector.send_refund(build_operation(amount=Decimal(100)))
    with pytest.raises(OutcomeUnknown, match="idempotency"):
        connector.send_refund(build_operation(amount=Decimal(80)))
    assert shopify.get_order_state(7001).payments == [100]


def test_idempotency_window_ends_before_shopify_forgets_the_key(
    shopify, connector, build_operation
):
    operation = build_operation(amount=Decimal(100))
    connector.send_refund(operation)
    shopify.elapsed_seconds = connector.refund_idempotency_window.total_seconds()
    connector.send_refund(operation)
    assert shopify.get_order_state(7001).payments == [100]
    # The control: only the search by note prevents this.
    shopify.elapsed_seconds = 25 * 3600
    connector.send_refund(operation)
    assert shopify.get_order_state(7001).payments == [100, 100]


@pytest.mark.parametrize(
    "response",
    [
        Response("Internal Server Error", 500),
        Response("<html>"),
        Response({"errors": [{"message": "x", "extensions": {"code": "INTERNAL_SERVER_ERROR"}}]}),
        Response({"data": {"refundCreate": None}}),
        Response({"data": {"refundCreate": {"refund": None, "userErrors": []}}}),
        Response(
            {
                "errors": [
                    {
                        "message": "Access denied",
                        "path": ["refundCreate", "refund"],
                        "extensions": {"code": "ACCESS_DENIED"},
                    }
                ]
            }
        ),
    ],
)
def test_ambiguous_refund_response_is_an_unknown_outcome(
    shopify, connector, build_operation, response
):
    operation = build_operation(amount=Decimal(10))
    shopify.handle_request = lambda request: response
    with pytest.raises(OutcomeUnknown):
        connector.send_refund(operation)


@pytest.mark.parametrize(("amount", "expected"), [(50, [50]), (100, [70, 30]), (340, [70, 270])])
def test_refund_returns_to_gift_card_first_and_then_to_the_capture(
    connector, order, build_operation, amount, expected
):
    order.transactions.clear()
    order.add_transaction("CAPTURE", 270, parent=order.add_transaction("AUTHORIZATION", 270))
    order.add_refund([(order.add_transaction("SALE", 100, gateway="gift_card"), 30)])
    connector.send_refund(build_operation(amount=Decimal(amount)))
    paid = [(each["gateway"], get_amount(each)) for each in order.transactions[4:]]
    assert paid == list(zip(["gift_card", "card"], expected, strict=False))


@pytest.mark.parametrize(
    ("change_order", "message"),
    [
        (lambda order: order.transactions[0].update(manualPaymentGateway=True), "manual"),
        (lambda order: order.fields.update(disputes=[{"status": "UNDER_REVIEW"}]), "disputed"),
        (lambda order: order.add_transaction("REFUND", 1), "none of the order's payments"),
        (
            lambda o: o.add_transaction("REFUND", 300, "PENDING", parent=o.transactions[0]),
            "Only 70.00 of 100.00",
        ),
    ],
)
def test_unsafe_refund_is_not_sent(
    shopify, connector, order, build_operation, change_order, message
):
    change_order(order)
    with pytest.raises(Unsupported, match=message):
        connector.send_refund(build_operation(amount=Decimal(100)))
    assert shopify.request_counts["refund"] == 0


@pytest.mark.parametrize(
    ("kind", "is_shipped", "expected"),
    [("return", True, 2), ("return", False, 3), ("item_cancellation", True, 3)],
)
def test_refund_names_only_returned_copies_of_a_fulfilled_order(
    shopify, connector, order, build_operation, kind, is_shipped, expected
):
    order.add_fulfillment(order.get_unfulfilled_copies() if is_shipped else [(order.lines[0], 1)])
    lines = [select_line(order.lines[0], 1, 3)]
    connector.send_refund(build_operation(amount=Decimal(100), lines=lines, refund_kind=kind))
    state = shopify.get_order_state(7001)
    assert (state.quantities["Dune"], state.payments) == (expected, [100])
