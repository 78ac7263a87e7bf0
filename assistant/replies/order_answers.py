"""The answer to a question about orders: first what was asked, then the other key facts."""

from collections.abc import Iterator, Sequence

from django.utils.translation import gettext as _

from assistant.replies.orders import (
    format_copies,
    format_date,
    format_order_heading,
    format_order_status,
    format_request_status,
    get_named_lines,
)
from assistant.replies.parcels import render_parcels
from assistant.replies.records import Records
from assistant.replies.reply import Part, build_external_link, build_list
from assistant.turns.outcomes import Outcome
from bookstore.core.money import format_money
from bookstore.models import Order
from bookstore.orders.notices import describe_shop_refund
from bookstore.orders.snapshots import LineSnapshot, OrderSnapshot

# The status of more orders than this is a list with one item for each.
MAX_DETAILED_ORDERS = 3


def render_orders(outcome: Outcome, records: Records) -> Iterator[Part]:
    orders = records.get_orders(outcome.orders)
    is_overview = outcome.topic == "status" and len(orders) > MAX_DETAILED_ORDERS
    if not orders:
        yield Part(_("I found no orders like that in your account."))
    elif is_overview or not outcome.topic:
        items = [" ".join([format_order_status(o), *_list_notices(o, records)]) for o in orders]
        yield build_list(_("Here are your orders:"), items)
    else:
        for order in orders:
            lines = get_named_lines(order, outcome.lines) or order.lines
            yield from _render_order(order, lines, outcome.topic, records, len(orders) == 1)


def _render_order(
    order: OrderSnapshot, lines: Sequence[LineSnapshot], topic: str, records: Records, is_only: bool
) -> Iterator[Part]:
    is_cancelled = order.status == Order.Status.CANCELLED
    # The heading names every book, so it is omitted if the question was about some of them.
    has_heading = is_cancelled or (topic == "status" and len(lines) == len(order.lines))
    invoice = build_external_link(_("Invoice"), order.invoice_url)
    if topic == "total":
        yield Part(" ".join([_describe_total(order), *_describe_payment(order)]))
    elif topic == "invoice" and invoice:
        text = _("Here is the invoice for order %(order)s.")
        yield Part(text % {"order": order.number}, link=invoice)
    elif topic == "invoice":
        text = _("The shop has given us no invoice for order %(order)s. Support can help with one.")
        yield Part(text % {"order": order.number})
    elif topic == "contents":
        items = tuple(_describe_line(line, order.currency) for line in order.lines)
        yield Part(_("Order %(order)s contains:") % {"order": order.number}, items)
    if has_heading:
        yield Part(format_order_heading(order))
    if not is_cancelled:
        yield from render_parcels(order, lines, topic, records.snapshot)

    sentences = [] if is_cancelled else [*_describe_removed_copies(lines)]
    sentences += map(format_request_status, records.get_requests([order.number]))
    sentences += _list_notices(order, records)
    if is_only and topic != "total" and not has_heading:
        sentences.append(_describe_total(order))
    link = invoice if is_only and topic != "invoice" else None
    if sentences or link:
        yield Part(" ".join(sentences or [_("The invoice is ready.")]), link=link)


def _list_notices(order: OrderSnapshot, records: Records) -> list[str]:
    shop_refund = describe_shop_refund(order.number, order.shop_refunded, order.currency)
    return [*records.describe_shipments([order.number]), *filter(None, [shop_refund])]


def _describe_total(order: OrderSnapshot) -> str:
    text = _("Order %(order)s, placed on %(date)s, comes to %(total)s.")
    total = format_money(order.total, order.currency)
    return text % {"order": order.number, "date": format_date(order.placed_at), "total": total}


def _describe_payment(order: OrderSnapshot) -> Iterator[str]:
    if order.shipping_total:
        amount = format_money(order.shipping_total, order.currency)
        yield _("That includes %(amount)s for shipping.") % {"amount": amount}
    if order.paid is None:
        yield _("I can't see how much of it has been paid.")
    elif order.paid >= order.total:
        yield _("It has been paid in full.")
    elif order.status != Order.Status.CANCELLED:
        amount = format_money(order.total - order.paid, order.currency)
        yield _("%(amount)s of it is not recorded as paid yet.") % {"amount": amount}


def _describe_line(line: LineSnapshot, currency: str) -> str:
    book = f"{line.quantity} × {line.title}" + (f" ({line.author})" if line.author else "")
    return book if line.total is None else f"{book}: {format_money(line.total, currency)}"


def _describe_removed_copies(lines: Sequence[LineSnapshot]) -> Iterator[str]:
    if copies := [(line.title, line.cancelled) for line in lines if line.cancelled]:
        text = _("Cancelled, or waiting to be cancelled: %(books)s.")
        yield text % {"books": format_copies(copies)}
    if copies := [(line.title, line.returned) for line in lines if line.returned]:
        text = _("Returned, reported or refunded: %(books)s.")
        yield text % {"books": format_copies(copies)}
