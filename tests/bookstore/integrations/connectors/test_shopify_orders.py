"""How Shopify's orders and products are read."""

from decimal import Decimal
from uuid import uuid4

import pytest

from bookstore.integrations.connectors.protocol import RefundState, UnreadableOrder
from bookstore.integrations.connectors.shopify.client import parse_id
from bookstore.integrations.connectors.shopify.orders import parse_order
from tests.bookstore.integrations.connectors.shopify_records import build_money

pytest_plugins = ["tests.bookstore.integrations.connectors.shopify_fixtures"]


def get_lines(shop_order):
    lines = shop_order.update.lines
    return [(line.title, line.quantity, line.total, line.refunded_quantity) for line in lines]


def get_refunds(shop_order):
    return [(refund.amount, refund.state, refund.key) for refund in shop_order.refunds]


@pytest.mark.parametrize(
    ("taxes_included", "expected"),
    [(True, ["170.01", "50", "20", "240.01"]), (False, ["187.01", "50", "24", "261.01"])],
)
def test_amounts_are_after_discounts_with_tax_in_presentment_currency(
    shopify, read_shopify_order, taxes_included, expected
):
    order = shopify.create_order(
        "EU-7", "Ada@Example.com", taxesIncluded=taxes_included, presentmentCurrencyCode="EUR"
    )
    order.add_line("Dune", 2, 100, discount="29.99", tax=17)
    order.add_line("Gift card", 1, 50, isGiftCard=True, requiresShipping=False)
    order.add_shipping(20, tax=4)
    order.add_transaction("SALE", order.total, "FAILURE")
    authorization = order.add_transaction("AUTHORIZATION", order.total)
    order.add_transaction("CAPTURE", order.total, parent=authorization)

    update = read_shopify_order(order).update
    amounts = [*(line.total for line in update.lines), update.shipping_total, update.total]
    assert amounts == list(map(Decimal, expected))
    assert (update.paid, update.doubts, update.status) == (update.total, {}, "processing")
    assert (update.number, update.email, update.currency) == ("EU-7", "ada@example.com", "EUR")
    assert [line.type for line in update.lines] == ["physical", "gift_card"]


def test_prices_are_unknown_if_they_do_not_explain_the_total(shopify_order, read_shopify_order):
    shopify_order.total -= 30
    update = read_shopify_order(shopify_order).update
    assert [update.shipping_total, *(line.total for line in update.lines)] == [None] * 3


@pytest.mark.parametrize(
    ("transaction", "fields", "expected"),
    [
        (("AUTHORIZATION", 370), {"displayFinancialStatus": "AUTHORIZED"}, (0, "unknown_payment")),
        (("SALE", 370, "PENDING"), {}, (0, "unknown_payment")),
        (("SALE", 370, "PENDING", "Cash on Delivery (COD)"), {}, (0, "pay_on_delivery")),
        (("SALE", 300), {}, (300, "unknown_payment")),
        (("SALE", 370), {"displayFinancialStatus": None}, (370, "unknown_payment")),
        (("SALE", 370), {"totalReceivedSet": build_money(300)}, (None, "unknown_payment")),
        (("SALE", 370), {"totalRefundedSet": build_money(5)}, (370, "unread_refund")),
        (("SALE", 370), {"disputes": [{"status": "LOST"}]}, (370, "unread_refund")),
        (("SALE", 370), {"disputes": [{"status": "WON"}]}, (370,)),
        (("SALE", 370), {"returnStatus": "IN_PROGRESS"}, (370, "unread_refund")),
        (("SALE", 370), {"displayFulfillmentStatus": "FULFILLED"}, (370, "unread_fulfilment")),
    ],
)
def test_missing_or_contradictory_evidence_is_a_doubt(
    shopify_order, read_shopify_order, transaction, fields, expected
):
    shopify_order.transactions.clear()
    shopify_order.add_transaction(*transaction)
    shopify_order.fields |= fields
    update = read_shopify_order(shopify_order).update
    assert (update.paid, *update.doubts) == expected


def test_voided_order_is_pending(shopify, read_shopify_order):
    order = shopify.create_order(1, displayFinancialStatus="VOIDED")
    order.add_line("Dune", 1, 100)
    update = read_shopify_order(order).update
    assert (update.status, update.paid) == ("pending", 0)


@pytest.mark.parametrize(
    "fields", [{"status": "IN_PROGRESS"}, {"requestStatus": "SUBMITTED"}], ids=str
)
def test_order_at_the_warehouse_may_have_shipped(shopify_order, read_shopify_order, fields):
    shopify_order.add_fulfillment_order().update(fields)
    assert list(read_shopify_order(shopify_order).update.doubts) == ["unread_fulfilment"]


@pytest.mark.parametrize(("is_ours", "expected"), [(True, []), (False, ["shop_pending"])])
def test_only_a_foreign_hold_is_a_doubt(shopify_order, read_shopify_order, is_ours, expected):
    shopify_order.add_hold(shopify_order.fulfillment_orders[0], "hold", is_ours=is_ours)
    update = read_shopify_order(shopify_order).update
    assert (update.status, list(update.doubts)) == ("processing", expected)


def test_edit_lowers_lines_and_total_but_not_the_payment(shopify_order, read_shopify_order):
    dune, emma = shopify_order.lines
    shopify_order.add_refund(copies=[(dune, 1), (emma, 1)])
    shop_order = read_shopify_order(shopify_order)
    assert get_lines(shop_order) == [("Dune", 2, 200, 0)]
    assert shop_order.line_ids == [parse_id(dune["id"])]
    update = shop_order.update
    assert (update.total, update.paid, shop_order.refunds, update.doubts) == (220, 370, [], {})


def test_refunded_copies_stay_on_the_order(shopify_order, read_shopify_order):
    shopify_order.add_refund([(shopify_order.transactions[0], 100)], [(shopify_order.lines[0], 1)])
    shop_order = read_shopify_order(shopify_order)
    assert get_lines(shop_order) == [("Dune", 3, 300, 1), ("Emma", 1, 50, 0)]
    assert (shop_order.update.total, get_refunds(shop_order)) == (370, [(100, "paid", None)])


@pytest.mark.parametrize("restock_type", ["RETURN", "NO_RESTOCK"])
def test_copy_taken_back_without_money_cannot_be_returned_again(
    shopify, shopify_order, read_shopify_order, restock_type
):
    shopify.ship_order(7001)
    shopify_order.add_refund(copies=[(shopify_order.lines[1], 1)], restock_type=restock_type)
    assert get_lines(read_shopify_order(shopify_order))[1] == ("Emma", 1, 50, 1)


def test_cancellation_without_refund_refunds_no_copy(shopify_order, read_shopify_order):
    shopify_order.cancel()
    shop_order = read_shopify_order(shopify_order)
    assert get_lines(shop_order) == [("Dune", 3, 300, 0), ("Emma", 1, 50, 0)]
    assert (shop_order.update.status, shop_order.refunds) == ("cancelled", [])


@pytest.mark.parametrize(
    ("statuses", "expected"),
    [
        (["SUCCESS", "SUCCESS"], (20, RefundState.PAID)),
        (["SUCCESS", "PENDING"], (20, RefundState.PENDING)),
        (["FAILURE", "FAILURE"], (20, RefundState.FAILED)),
        (["SUCCESS", "FAILURE"], (10, RefundState.UNVERIFIED)),
        (["ERROR"], (10, RefundState.UNVERIFIED)),
        (["UNKNOWN"], (10, RefundState.UNVERIFIED)),
        ([], (0, RefundState.UNVERIFIED)),
    ],
)
def test_our_refund_is_paid_only_if_every_transaction_succeeded(
    shopify_order, read_shopify_order, statuses, expected
):
    key, sale = uuid4(), shopify_order.transactions[0]
    copies = [(shopify_order.lines[0], 1)] if statuses else []
    shopify_order.add_refund([(sale, 10)] * len(statuses), copies, note=f"Payment {key}")
    for transaction, status in zip(shopify_order.transactions[1:], statuses, strict=True):
        transaction["status"] = status
    shop_order = read_shopify_order(shopify_order)
    assert get_refunds(shop_order) == [(*expected, key)]
    assert shop_order.update.lines[0].refunded_quantity == (expected[1] == RefundState.PAID)


def test_manual_refund_is_unverified(shopify_order, read_shopify_order):
    shopify_order.add_transaction("REFUND", 40, gateway="Bank Deposit")
    assert get_refunds(read_shopify_order(shopify_order)) == [(40, RefundState.UNVERIFIED, None)]


def test_fulfillments_become_shipments(shopify_order, read_shopify_order):
    dune, emma = shopify_order.lines
    shopify_order.add_fulfillment([(dune, 3)], "VOID", status="CANCELLED")
    shopify_order.add_fulfillment([(emma, 1)], "A", deliveredAt="2027-01-02T10:00:00Z")
    shopify_order.add_fulfillment([(dune, 2)], "B", estimatedDeliveryAt="2027-01-09T10:00:00Z")
    update = read_shopify_order(shopify_order).update
    first, second = update.shipments
    assert first[:3] == ("Yurtiçi", "A", "https://carrier.test/A")
    assert (first.lines, first.delivered_at.day) == (((1, 1),), 2)
    assert (second.lines, second.expected_at.day, second.delivered_at) == (((0, 2),), 9, None)
    assert update.doubts == {}


@pytest.mark.parametrize("is_polled", [True, False])
def test_nested_connections_are_read_completely(
    shopify, shopify_connector, read_shopify_order, is_polled
):
    order, key = shopify.create_order(1), uuid4()
    lines = [order.add_line(f"Book {n}", 2, 10) for n in range(60)]
    for _ in range(3):
        order.add_shipping(5)
        order.add_fulfillment_order()
    sale = order.add_transaction("SALE", order.total)
    order.add_fulfillment([(line, 1) for line in lines])
    order.add_refund([(sale, 100)] * 6, [(line, 1) for line in lines], str(key))
    order.fulfillment_orders[-1].update(status="OPEN", requestStatus="ACCEPTED")

    shop_order = (
        shopify_connector.fetch_orders({})[0][0] if is_polled else read_shopify_order(order)
    )
    update = shop_order.update
    assert get_lines(shop_order) == [(f"Book {n}", 2, 20, 1) for n in range(60)]
    assert (update.shipping_total, len(update.shipments[0].lines)) == (15, 60)
    assert get_refunds(shop_order) == [(600, RefundState.PAID, key)]
    assert list(update.doubts) == ["unread_fulfilment"]


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"transactionsCount": {"count": 2}}, "1 of 2 transactions"),
        ({"fulfillmentsCount": {"count": 1}}, "0 of 1 fulfillments"),
        ({"name": "Order no 5"}, "An order number"),
        ({"presentmentCurrencyCode": "USDC"}, "currency"),
    ],
)
def test_order_that_cannot_be_represented_is_unreadable(
    shopify_order, read_shopify_order, fields, reason
):
    shopify_order.fields |= fields
    result = read_shopify_order(shopify_order)
    assert isinstance(result, UnreadableOrder)
    assert reason in result.reason


def test_order_with_malformed_amount_is_unreadable(shopify_order, read_shopify_order):
    order = read_shopify_order(shopify_order).raw
    order["totalPriceSet"]["presentmentMoney"]["amount"] = None
    assert "unexpected form (TypeError)" in parse_order(order, shop={}).reason


def test_order_without_customer_or_address_is_read(shopify_order, read_shopify_order):
    shopify_order.fields |= {"email": None, "customer": None, "shippingAddress": None}
    shop_order = read_shopify_order(shopify_order)
    update = shop_order.update
    assert (update.email, update.address, shop_order.customer_external_id) == ("", {}, "")


def test_each_variant_is_a_product(shopify, shopify_connector):
    product = shopify.add_product("D-0", "Dune", "99.50", 4)
    first = product["records"][0] | {"title": "Hardback", "barcode": "0-441-17271-7"}
    untracked = {"sku": None, "title": "E-book", "inventoryItem": {"tracked": False}}
    product["records"][:] = [first, first | untracked, first | {"sku": "\x00"}]
    product["records"] += [first | {"sku": f"D-{n}", "barcode": "123"} for n in (1, 2)]
    product["hasOnlyDefaultVariant"] = False

    updates = shopify_connector.fetch_products({}).content.updates
    assert [(each["sku"], each["stock"], each["isbn"]) for each in updates] == [
        ("D-0", 4, "9780441172719"),
        ("dune/E-book", None, "9780441172719"),
        ("D-1", 4, ""),
        ("D-2", 4, ""),
    ]
    assert (updates[0]["title"], updates[0]["price"]) == ("Dune (Hardback)", Decimal("99.50"))


@pytest.mark.parametrize("fields", [{"status": "ARCHIVED"}, {"publishedAt": None}], ids=str)
def test_hidden_product_is_removed(shopify, shopify_connector, fields):
    product = shopify.add_product("D-0", "Dune", 100, 4)
    product.update(fields)
    assert shopify_connector.fetch_product(parse_id(product["id"])) == ([], ["D-0"])
