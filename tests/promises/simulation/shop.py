"""The true state of one order in the simulated shop. States are immutable."""

from dataclasses import dataclass, replace
from datetime import datetime
from decimal import Decimal

ZERO, CENT = Decimal("0.00"), Decimal("0.01")
SHIPPED_STATUSES = ("shipped", "delivered")


@dataclass(frozen=True)
class Line:
    title: str
    quantity: int
    # Of one copy, before discount and tax.
    list_price: Decimal

    @property
    def list_total(self):
        return self.list_price * self.quantity


@dataclass(frozen=True)
class ShopRefund:
    amount: Decimal
    # Set if the product requested it. None for the shop's own refund.
    payment_id: object = None
    # For the shop's own refund of one copy.
    title: str | None = None
    # False if it was paid outside the shop's books, so that no report includes it.
    is_recorded: bool = True


@dataclass(frozen=True)
class ShopOrder:
    placed_at: datetime
    updated_at: datetime
    lines: tuple[Line, ...]
    discount_percent: int
    # Added on top of the discounted prices.
    tax_percent: int
    shipping: Decimal
    # "card" or "cod"
    method: str
    status: str
    number: str = "7001"
    email: str = "reader@example.com"
    version: int = 0
    # The money that the shop has received, before refunds.
    paid: Decimal = ZERO
    # Of the latest payment. It stays after a reversal, as in WooCommerce.
    paid_at: datetime | None = None
    is_reversed: bool = False
    refunds: tuple[ShopRefund, ...] = ()
    # WooCommerce's status "refunded", set by hand: it records a refund and moves no money.
    is_marked_refunded: bool = False

    def get_net(self, line):
        return (line.list_total * (100 - self.discount_percent) / 100).quantize(CENT)

    def get_tax(self, line):
        return (self.get_net(line) * self.tax_percent / 100).quantize(CENT)

    def get_copy_price(self, line):
        """Return the unrounded price of one copy, after discount and with tax."""
        return (self.get_net(line) + self.get_tax(line)) / line.quantity

    def find_line(self, title):
        return next((line for line in self.lines if line.title == title), None)

    def count_refunded_copies(self, title):
        return sum(refund.title == title for refund in self.refunds)

    @property
    def subtotal(self):
        return sum(map(self.get_net, self.lines))

    @property
    def discount(self):
        return sum(line.list_total for line in self.lines) - self.subtotal

    @property
    def tax(self):
        return sum(map(self.get_tax, self.lines))

    @property
    def total(self):
        return self.subtotal + self.tax + self.shipping

    @property
    def recorded_refund_total(self):
        return sum_amounts(refund for refund in self.refunds if refund.is_recorded)

    @property
    def own_refund_total(self):
        return sum_amounts(refund for refund in self.refunds if not refund.payment_id)

    @property
    def payouts(self):
        """The product's requests that the shop has paid, by payment id."""
        return {refund.payment_id: refund for refund in self.refunds if refund.payment_id}

    @property
    def balance(self):
        return self.paid - sum_amounts(self.refunds)


def sum_amounts(items):
    return sum((item.amount for item in items), ZERO)


# Each function below returns the fields that one event changes.


def receive_payment(order, now):
    status = "processing" if order.status == "pending" else order.status
    return {"paid": order.total, "paid_at": now, "is_reversed": False, "status": status}


def reverse_payment(order):
    status = "pending" if order.status == "processing" else order.status
    return {"paid": ZERO, "is_reversed": True, "status": status}


def edit_line(order, line, **changes):
    return {"lines": tuple(replace(x, **changes) if x is line else x for x in order.lines)}


def remove_line(order, line):
    return {"lines": tuple(other for other in order.lines if other is not line)}


def add_refund(order, amount, **details):
    return {"refunds": (*order.refunds, ShopRefund(amount, **details))}


def deliver_parcel(order, now):
    is_collected = order.method == "cod" and not order.paid_at
    return (receive_payment(order, now) if is_collected else {}) | {"status": "delivered"}
