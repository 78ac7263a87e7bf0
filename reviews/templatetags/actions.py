from collections.abc import Iterable

from django import template
from django.urls import reverse

from assistant.cards.handlers import get_handlers
from assistant.cards.kinds import get_kind
from assistant.models import Card
from bookstore.models import Order
from bookstore.orders.selectors import load_customer_snapshot, load_order_snapshot
from bookstore.orders.snapshots import OrderSnapshot

register = template.Library()


@register.filter
def get_start_links(order: Order) -> list[tuple[str, str]]:
    return _build_start_links(load_order_snapshot(order))


@register.filter
def pair_with_start_links(orders: Iterable[Order]) -> list[tuple[Order, list[tuple[str, str]]]]:
    """`orders` belong to one customer, so that one snapshot covers all of them."""
    if not (rows := list(orders)):
        return []
    customer = load_customer_snapshot(rows[0].customer_id, [order.number for order in rows])
    links = {snapshot.id: _build_start_links(snapshot) for snapshot in customer.orders}
    return [(order, links.get(order.pk, [])) for order in rows]


def _build_start_links(order: OrderSnapshot) -> list[tuple[str, str]]:
    """The URL and label of each start page that applies to `order`."""
    return [
        (reverse(f"admin:bookstore_review_start_{kind}", args=[order.id]), handler.start_link_label)
        for kind, handler in get_handlers().items()
        if handler.can_staff_start(order)
    ]


@register.filter
def has_exact_amount(card: Card) -> bool:
    return get_kind(card.kind).has_exact_amount
