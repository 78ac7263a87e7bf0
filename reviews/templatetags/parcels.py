from django import template
from django.utils import timezone

from assistant.replies.book_groups import BookGroup, build_book_groups
from assistant.replies.reply import build_external_link
from bookstore.models import Order
from bookstore.orders.selectors import load_order_snapshot

register = template.Library()
register.simple_tag(build_external_link)


@register.simple_tag
def load_book_groups(order: Order) -> list[BookGroup]:
    return build_book_groups(load_order_snapshot(order), timezone.now())
