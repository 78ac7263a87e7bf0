"""The orders that the shop starts with, and the events that change them."""

from decimal import ROUND_DOWN, Decimal

from tests.promises.simulation import shop
from tests.promises.simulation.exporters import LAYOUTS, OPTIONAL_COLUMNS, Exporter
from tests.promises.simulation.shop import CENT, ZERO, Line, ShopOrder

TITLES = ("Nutuk", "Yaban", "Huzur")
# Few and round, so that different refunds often have equal amounts.
PRICES = tuple(map(Decimal, ("100.00", "200.00", "300.00", "33.33")))


def draw_exporter(choose):
    layout = choose(("api", *LAYOUTS))
    # Missing evidence sends every request to review, so it is the less frequent case.
    odds = {"payment": 9, "refunds": 6, "updated_at": 2, "breakdown": 5}
    omitted = frozenset(x for x in OPTIONAL_COLUMNS if choose(range(odds[x])) == 1)
    return Exporter(layout, omitted, choose((False, False, True)))


def draw_order(choose, now):
    lines = [Line(x, choose((1, 2, 3)), choose(PRICES)) for x in TITLES[: choose((2, 1))]]
    status = choose(("processing", "delivered") * 3 + ("pending",))
    method = "card" if status == "pending" else choose(("card",) * 7 + ("cod",))
    fields = {
        "placed_at": now,
        "updated_at": now,
        "lines": tuple(lines),
        "discount_percent": choose((0, 0, 10, 33)),
        "tax_percent": choose((0, 0, 10)),
        "shipping": choose((ZERO, Decimal("50.00"))),
        "method": method,
        "status": status,
    }
    if status == "delivered" or (status, method) == ("processing", "card"):
        fields |= shop.receive_payment(ShopOrder(**fields), now)
    return ShopOrder(**fields)


def list_events(order, exporter, choose, now):
    """Return (weight, function) by name for each possible event. A function returns the changes."""

    def edit_price():
        line = choose(order.lines)
        price = choose([price for price in PRICES if price != line.list_price])
        return shop.edit_line(order, line, list_price=price)

    def edit_quantity():
        line = choose(order.lines)
        return shop.edit_line(order, line, quantity=line.quantity % 3 + 1)

    def edit_lines():
        if len(order.lines) > 1 and choose((True, False)):
            return shop.remove_line(order, choose(order.lines))
        added = [Line(x, 1, choose(PRICES)) for x in TITLES if not order.find_line(x)][:1]
        return {"lines": (*added, *reversed(order.lines))}

    def refund_copy():
        line = choose(refundable_lines)
        price = order.get_copy_price(line).quantize(CENT, ROUND_DOWN)
        return shop.add_refund(order, price, title=line.title)

    def refund_amount():
        return shop.add_refund(order, min(choose(PRICES), order.balance))

    # WooCommerce allows no further refund once the status "refunded" has recorded the rest.
    balance = ZERO if order.is_marked_refunded else order.balance
    refundable_lines = [
        line
        for line in order.lines
        if order.get_copy_price(line) <= balance
        and order.count_refunded_copies(line.title) < line.quantity
    ]
    is_open = order.status != "cancelled" and not order.is_marked_refunded
    is_unshipped = is_open and order.status not in shop.SHIPPED_STATUSES
    is_payable = is_open and order.paid < order.total and order.method == "card"
    # It sends all later requests to review, so it is rare.
    can_change_email = order.email == ShopOrder.email and choose((True, False, False))
    copy_refund_weight = 8 if order.status == "delivered" else 2
    events = {
        "pay": (6 * is_payable, lambda: shop.receive_payment(order, now)),
        "reverse_payment": (is_open and order.paid > 0, lambda: shop.reverse_payment(order)),
        "edit_price": (is_open, edit_price),
        "edit_quantity": (is_unshipped, edit_quantity),
        "edit_lines": (is_open, edit_lines),
        "edit_discount": (is_open, lambda: {"discount_percent": choose((50, 10, 0))}),
        "edit_shipping": (is_unshipped, lambda: {"shipping": Decimal(50) - order.shipping}),
        "refund_copy": (copy_refund_weight * bool(refundable_lines), refund_copy),
        "refund_amount": (2 * (balance > 0), refund_amount),
        "mark_refunded": (
            is_open and exporter.is_woocommerce,
            lambda: {"is_marked_refunded": True},
        ),
        "ship": (is_open and order.status == "processing", lambda: {"status": "shipped"}),
        "deliver": (
            6 * (is_open and order.status == "shipped"),
            lambda: shop.deliver_parcel(order, now),
        ),
        "cancel": (is_unshipped, lambda: {"status": "cancelled"}),
        "change_email": (can_change_email, lambda: {"email": "new@example.com"}),
    }
    return {name: event for name, event in events.items() if event[0]}
