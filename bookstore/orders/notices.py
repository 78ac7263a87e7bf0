"""Sentences for the customer about what the shop did on its own: shipments and refunds."""

from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal

from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from bookstore.core.money import format_money
from bookstore.models import Conflict, Order

SHIPMENT_MESSAGES = {
    Conflict.Kind.SHIPPED.value: gettext_lazy(
        "Order %(order)s was cancelled here, but the shop shipped it anyway."
    ),
    Conflict.Kind.ITEMS_SHIPPED.value: gettext_lazy(
        "Books from order %(order)s were cancelled here, but the shop shipped them anyway."
    ),
    Conflict.Kind.ADDRESS_OVERTAKEN.value: gettext_lazy(
        "Order %(order)s was shipped before your new address took effect, "
        "so the parcel may not arrive there."
    ),
}


@dataclass(frozen=True)
class ShipmentNotice:
    """The customer's view of a conflict in which a shipment overtook a request."""

    id: int
    kind: str
    order_id: int
    order_number: str
    created_at: datetime
    is_open: bool

    @classmethod
    def from_conflict(cls, conflict: Conflict) -> ShipmentNotice:
        order, is_open = conflict.order, conflict.resolved_at is None
        return cls(conflict.pk, conflict.kind, order.pk, order.number, conflict.created_at, is_open)

    @property
    def is_cancellation(self) -> bool:
        return self.kind == Conflict.Kind.SHIPPED

    @property
    def text(self) -> str:
        text = SHIPMENT_MESSAGES[self.kind] % {"order": self.order_number}
        return f"{text} " + _("Support is looking into it.") if self.is_open else text


def describe_shop_refund(order_number: str, amount: Decimal, currency: str) -> str:
    """Empty if `amount` is 0. It says "recorded", since the money may not have arrived."""
    if not amount:
        return ""
    text = _("The shop has recorded a refund of %(amount)s for order %(order)s in its own system.")
    return text % {"order": order_number, "amount": format_money(amount, currency)}


def describe_order_notices(order: Order) -> list[str]:
    """Every notice of `order`. For a list of orders, prefetch `conflicts`."""
    sentences = [
        ShipmentNotice.from_conflict(conflict).text
        for conflict in order.conflicts.all()
        if conflict.kind in SHIPMENT_MESSAGES
    ]
    sentences.append(describe_shop_refund(order.number, order.refunded_elsewhere, order.currency))
    return [sentence for sentence in sentences if sentence]
