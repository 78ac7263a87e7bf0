"""Two copies at 100 with a discount of 20 and shipping of 30 look like shipping of 10."""

import pytest
from django.conf import settings
from django.utils import timezone

from bookstore.orders.policy import get_return_warnings
from bookstore.orders.selectors import load_customer_snapshot
from tests.bookstore.integrations.shop import import_rows
from tests.bookstore.integrations.test_shipments import load_snapshot
from tests.support.actions import cancel_via_card, get_order

SHOPIFY = {
    **{"Name": "#7", "Email": "a@example.com", "Created at": "2026-03-30 14:30", "Total": "210"},
    **{"Financial Status": "paid", "Fulfillment Status": "unfulfilled", "Refunded Amount": "0"},
    **{"Lineitem name": "Dune", "Lineitem quantity": "2", "Lineitem price": "100"},
}
WOOCOMMERCE = {
    **{"order_number": "7", "billing_email": "a@example.com", "order_date": "2026-03-30 14:30"},
    **{"paid_date": "2026-03-30 14:31", "status": "processing", "refund_items": ""},
    **{"order_total": "210", "line_item_1": "name:Dune|quantity:2|total:200"},
}


def import_order(cells):
    job = import_rows(",".join(cells.values()), header=",".join(cells))
    assert job.status == "imported", job.problems


def offer_copy():
    customer = load_customer_snapshot(get_order(7).customer_id)
    (order,) = customer.orders
    copies = {order.lines[0].id: 1}
    return settings.POLICY.get_item_cancellation_offer(order, customer, copies, timezone.now())


@pytest.mark.parametrize(
    "cells",
    [
        SHOPIFY,
        SHOPIFY | {"Total": "200"},
        SHOPIFY | {"Shipping": "5"},
        SHOPIFY | {"Taxes": "10"},
        SHOPIFY | {"Lineitem discount": "0"},
        WOOCOMMERCE,
        WOOCOMMERCE | {"order_total": "200"},
        WOOCOMMERCE | {"discount_total": "0"},
    ],
)
def test_copy_needs_review_and_whole_order_does_not_if_a_discount_may_be_hidden(users, cells):
    import_order(cells)
    order = load_snapshot()
    assert offer_copy().review_reason == "unknown_price"
    assert get_return_warnings(order, [order.lines[0].id]) == ["unknown_price"]
    assert cancel_via_card(get_order(7).customer.user, 7) == "cancelled"
    assert get_order(7).refunds.get().amount == order.total


@pytest.mark.parametrize(
    ("cells", "expected_amount"),
    [
        (SHOPIFY | {"Discount Amount": "20"}, 90),
        (SHOPIFY | {"Subtotal": "180"}, 90),
        (SHOPIFY | {"Shipping": "30"}, 90),
        (SHOPIFY | {"Shipping": "10"}, 100),
        (WOOCOMMERCE | {"shipping_total": "30"}, 90),
        (WOOCOMMERCE | {"discount_total": "0", "fee_total": "-20"}, 90),
    ],
)
def test_copy_is_self_service_if_a_column_reveals_the_discount(users, cells, expected_amount):
    import_order(cells)
    offer = offer_copy()
    assert (offer.amount, offer.review_reason) == (expected_amount, "")
