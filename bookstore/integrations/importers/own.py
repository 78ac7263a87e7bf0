"""Our own layout: a row for each book, with the order's cells on its first row or on every row."""

from collections import defaultdict
from decimal import Decimal
from typing import Any

from django.utils.translation import gettext as _

from bookstore.core.review_reasons import ReviewReason
from bookstore.integrations.importers.cells import ZERO, Record, parse_quantity
from bookstore.integrations.importers.notation import CENT
from bookstore.integrations.importers.table import Layout
from bookstore.integrations.updates import (
    MAX_SHIPMENTS,
    STATUS_ALIASES,
    LineUpdate,
    ShipmentUpdate,
    parse_https_url,
)
from bookstore.models import Order, OrderLine


def parse_order(order: Record) -> dict[str, Any]:
    if not order.get_text("email"):
        order.add_problem("email", _("A value is needed here."))
    for item in _get_items(order):
        if not item.get_text("title"):
            item.add_problem("title", _("A value is needed here."))
    status = order.map_status(order.get_lowercase("status"), STATUS_ALIASES)
    refunded, lines = order.parse_amount("refunded"), _parse_lines(order)
    shipments = _parse_shipments(order, status)
    recipient_key = "recipient" if "recipient" in order.values else "name"
    doubts = _find_doubts(order, status, refunded or ZERO, lines)
    if not shipments and status not in Order.SHIPPED_STATUSES:
        for key in SHIPPED_KEYS:
            if any(item.has_value(key) for item in order.items):
                doubts[ReviewReason.UNREAD_FULFILMENT] = order.header.get_heading(key)
    return {
        "email": order.parse_email(),
        "name": order.get_text("name"),
        "status": status,
        "total": order.parse_amount("total"),
        "shipping_total": order.parse_amount("shipping_total"),
        "paid": order.parse_amount("paid"),
        "refunded": refunded,
        "delivered_at": order.parse_datetime("delivered_at"),
        "updated_at": order.parse_datetime("updated_at"),
        "tracking": order.get_identifier("tracking"),
        "address": order.get_address(name=(recipient_key,)),
        "invoice_url": order.parse("invoice_url", parse_https_url) or "",
        "lines": lines,
        "shipments": shipments,
        "doubts": doubts,
    }


def compute_item_excess(order: Record) -> Decimal | None:
    line_totals = [line.total for line in _parse_lines(order)]
    total = order.parse_amount("total")
    if total is None or not line_totals or None in line_totals:
        return None
    shipping = order.parse_amount("shipping_total") or ZERO
    return sum(filter(None, line_totals), shipping) - total


def _parse_lines(order: Record) -> list[LineUpdate]:
    lines = []
    for item in _get_items(order):
        if _is_refund_line(item):
            continue
        quantity, unit_price = item.parse_quantity(), item.parse_amount("unit_price")
        total = item.parse_amount("line_total")
        if total is None and unit_price is not None:
            total = unit_price * quantity
        release_time = item.parse_datetime("release_date")
        line = LineUpdate(
            item.get_text("title"),
            quantity,
            total,
            item.get_sku(),
            author=item.get_text("author"),
            type=item.parse("type", _parse_type) or "",
            release_date=release_time.date() if release_time else None,
            refunded_quantity=_parse_copy_count(item, "refunded_quantity"),
        )
        lines.append(line)
    return lines


def _get_items(order: Record) -> list[Record]:
    """A row that has only a parcel's cells is no line."""
    return [item for item in order.items if item.values.keys() & {"title", *LINE_KEYS}]


def _parse_type(cell: str) -> str:
    if (line_type := cell.lower().replace(" ", "_")) not in OrderLine.Type:
        raise ValueError(_("This must be physical, digital or gift_card."))
    return line_type


def _parse_copy_count(item: Record, key: str) -> int | None:
    count = item.parse(key, parse_quantity)
    if item.is_negative(key) or (count or 0) > item.parse_quantity():
        item.add_problem(key, _("This must be between 0 and the row's quantity."))
    return count


def _parse_shipments(order: Record, status: str) -> list[ShipmentUpdate]:
    """Rows with equal parcel cells form one parcel.

    Only `shipped_quantity` makes a copy of a shipped order unshipped, and thus cancellable:
    empty parcel cells may mean that the file has them on the order's first row only.
    """
    is_shipped = status in Order.SHIPPED_STATUSES
    items = [item for item in _get_items(order) if not _is_refund_line(item)]
    counts = [_parse_copy_count(item, "shipped_quantity") for item in items]
    if not is_shipped and not any(counts):
        return []
    parcels = filter(any, map(_parse_parcel, order.items))
    first_parcel = next(parcels, ShipmentUpdate())
    pairs_by_parcel = defaultdict(list)
    for index, (item, count) in enumerate(zip(items, counts, strict=True)):
        if count is None and (is_shipped or any(map(item.has_value, SHIPPED_KEYS))):
            count = item.parse_quantity()
        if count:
            parcel = _parse_parcel(item)
            pairs_by_parcel[parcel if any(parcel) else first_parcel].append((index, count))
    if len(pairs_by_parcel) > MAX_SHIPMENTS:
        order.add_problem("number", _("An order can have up to 100 parcels."))
    if len(pairs_by_parcel) <= 1 and all(count is None for count in counts):
        return [first_parcel] if any(first_parcel) else []
    return [parcel._replace(lines=tuple(pairs)) for parcel, pairs in pairs_by_parcel.items()]


def _parse_parcel(item: Record) -> ShipmentUpdate:
    return ShipmentUpdate(
        carrier=item.get_text("carrier", max_length=100),
        tracking_number=item.get_identifier("tracking_number"),
        tracking_url=item.parse("tracking_url", parse_https_url) or "",
        shipped_at=item.parse_datetime("shipped_at"),
        expected_at=item.parse_datetime("expected_at"),
        delivered_at=item.parse_datetime("line_delivered_at"),
    )


def _is_refund_line(item: Record) -> bool:
    is_negative = item.is_negative("unit_price") or item.is_negative("line_total")
    return is_negative or not item.parse_quantity()


def _find_doubts(
    order: Record, status: str, refunded: Decimal, lines: list[LineUpdate]
) -> dict[ReviewReason, str]:
    doubts = {}
    has_refund_line = len(lines) < len(_get_items(order))
    # Without `shipping_total`, a shortfall of the lines may be the shipping.
    shortfall = -(compute_item_excess(order) or ZERO) if order.has_value("shipping_total") else ZERO
    rounding_tolerance = CENT * sum(line.quantity for line in lines)
    if (has_refund_line and not refunded) or shortfall > refunded + rounding_tolerance:
        doubts[ReviewReason.UNREAD_REFUND] = order.header.get_heading("refunded")
    if status in ("pending", "processing"):
        for key in filter(order.has_value, ("tracking", "delivered_at")):
            doubts[ReviewReason.UNREAD_FULFILMENT] = order.header.get_heading(key)
    return doubts


ORDER_KEYS = (
    *("email", "name", "status", "placed_at", "currency", "total", "paid", "refunded"),
    *("shipping_total", "delivered_at", "updated_at", "tracking", "invoice_url"),
    *("recipient", "street", "city", "postcode", "country"),
)
LINE_KEYS = ("quantity", "unit_price", "line_total", "sku")
# A carrier or an expected date may be known before the parcel leaves.
SHIPPED_KEYS = ("tracking_number", "tracking_url", "shipped_at", "line_delivered_at")
ITEM_KEYS = (
    *LINE_KEYS,
    *("author", "type", "release_date", "refunded_quantity"),
    *("shipped_quantity", "carrier", "expected_at", *SHIPPED_KEYS),
)
LAYOUT = Layout(
    "Bookstore Assistant",
    {"number": ["number", "order", "order_number"]} | {key: [key] for key in ORDER_KEYS},
    {"title": ["title", "book"]} | {key: [key] for key in ITEM_KEYS},
    required=["number", "email", "placed_at", "total"],
    reads_every_column=True,
)
