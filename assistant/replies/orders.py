"""Sentences about orders and money. Every fact in them is read from the database."""

from collections.abc import Iterable, Sequence
from datetime import date, datetime

from babel.lists import format_list
from django.utils.formats import date_format
from django.utils.timezone import localdate
from django.utils.translation import get_language, ngettext
from django.utils.translation import gettext as _

from assistant.cards.kinds import get_kind
from assistant.replies.messages import REFUND
from bookstore.core.money import format_money
from bookstore.models import Order, OrderLine, Refund, Review
from bookstore.orders.snapshots import LineSnapshot, OrderSnapshot

MAX_LISTED_TITLES = 3


def format_order_numbers(numbers: Sequence[str]) -> str:
    """As in "order 1042" or "orders 1042, 1044, and 1047"."""
    listed = format_list(list(numbers), locale=get_language())
    return ngettext("order %(numbers)s", "orders %(numbers)s", len(numbers)) % {"numbers": listed}


def format_titles(order: OrderSnapshot) -> str:
    omitted_count = len(order.titles) - MAX_LISTED_TITLES
    titles = ", ".join(order.titles[:MAX_LISTED_TITLES])
    return f"{titles} +{omitted_count}" if omitted_count > 0 else titles


def format_copies(copies: Iterable[tuple[str, int]]) -> str:
    """(title, count) pairs, as in "Emma and 2 × Dune"."""
    books = [title if count == 1 else f"{count} × {title}" for title, count in copies]
    return format_list(books, locale=get_language())


def format_subject(order: OrderSnapshot, copies: Iterable[tuple[str, int]]) -> str:
    return _("%(books)s (order %(order)s)") % {
        "books": format_copies(copies),
        "order": order.number,
    }


def get_named_lines(order: OrderSnapshot, line_ids: Sequence[int]) -> list[LineSnapshot]:
    return [line for line in order.lines if line.id in line_ids]


def format_status_label(order: OrderSnapshot) -> str:
    is_partly_shipped = order.status == Order.Status.SHIPPED and any(
        line.unshipped for line in order.lines if line.type == OrderLine.Type.PHYSICAL
    )
    return _("partly shipped") if is_partly_shipped else str(Order.Status(order.status).label)


def format_order_heading(order: OrderSnapshot) -> str:
    return _("Order %(order)s, %(books)s (%(total)s, placed %(date)s): %(status)s.") % {
        "order": order.number,
        "books": format_titles(order),
        "total": format_money(order.total, order.currency),
        "date": format_date(order.placed_at),
        "status": format_status_label(order),
    }


def format_order_status(order: OrderSnapshot) -> str:
    line = format_order_heading(order)
    if order.status == Order.Status.DELIVERED and order.delivered_at:
        line += " " + _("It arrived on %(date)s.") % {"date": format_date(order.delivered_at)}
    elif order.status == Order.Status.SHIPPED and order.tracking:
        line += " " + _("Tracking: %(tracking)s") % {"tracking": order.tracking}
    return line


def format_request_status(request: Refund | Review) -> str:
    number = request.order.number
    review = request if isinstance(request, Review) else request.review
    line = get_kind(request.kind).review_status_message
    if review and line and (review is request or review.status in Review.UNDECIDED):
        return str(line % {"order": number, "status": review.get_status_display()})
    assert isinstance(request, Refund)
    line = REFUND[request.status] % {
        "order": number,
        "amount": format_money(request.amount, request.currency),
        "date": format_date(request.paid_at or request.created_at),
    }
    return f"{line} {review.decline_reason}" if review and review.decline_reason else line


def format_date(value: date | datetime) -> str:
    """The day and the month's name, with the year unless it is the current one."""
    day = localdate(value) if isinstance(value, datetime) else value
    return date_format(day, "j F" if day.year == localdate().year else "j F Y")
