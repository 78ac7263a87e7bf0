from typing import Any

from django import template
from django.contrib import admin
from django.http import HttpRequest

from audit.admin_base import PageAdmin, Tile
from bookstore.core.money import format_money
from bookstore.core.review_reasons import ReviewReason
from bookstore.models import Order
from bookstore.orders import policy
from bookstore.orders.addresses import format_address
from bookstore.orders.ledger import load_ledger
from bookstore.orders.selectors import load_order_snapshot
from reviews.desk.copy_states import list_line_states
from reviews.desk.inbox import get_waiting_chats
from reviews.desk.selectors import get_waiting_reviews

register = template.Library()
register.filter("money", format_money)
register.filter("one_line", format_address)
register.filter(list_line_states)


@register.simple_tag
def get_tiles(request: HttpRequest) -> list[Tile]:
    """Return the tiles of every admin page that the user may view."""
    tiles = [
        tile
        for page in admin.site._registry.values()
        if isinstance(page, PageAdmin) and page.has_view_permission(request)
        for tile in page.get_tiles(request)
    ]
    return sorted(tiles, key=lambda tile: (tile.count is None, tile.priority))


@register.simple_tag
def get_doubt_labels(order: Order) -> list[str]:
    return [
        str(ReviewReason(code).label) for code in dict.fromkeys(load_order_snapshot(order).doubts)
    ]


@register.simple_tag
def get_ledger(order: Order) -> dict[str, Any]:
    """Our refunds on `order`, their sum with the shop's own, and its difference from `paid`."""
    ledger = load_ledger(order)
    refunded = ledger.shop_refunded + ledger.owed
    remaining = 0 if order.paid is None else order.paid - refunded
    return {
        "refunds": ledger.refunds,
        "refunded": refunded,
        "remaining": remaining,
        "excess": max(-remaining, 0),
    }


@register.simple_tag
def count_waiting_reviews() -> int:
    return get_waiting_reviews().count()


@register.simple_tag
def count_waiting_chats() -> int:
    return get_waiting_chats().count()


@register.filter
def may_have_arrived(order: Order) -> bool:
    return policy.may_have_arrived(order.status, order.imported_at)
