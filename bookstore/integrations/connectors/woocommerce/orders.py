"""Converts WooCommerce's JSON for one order into a ShopOrder. No I/O here."""

import html
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import ROUND_HALF_UP, Decimal
from typing import Any

from anyascii import anyascii

from bookstore.core.review_reasons import ReviewReason
from bookstore.integrations.connectors.protocol import RefundState, ShopOrder, ShopRefund, parse_key
from bookstore.integrations.connectors.validation import CENT
from bookstore.integrations.connectors.woocommerce.client import Row
from bookstore.integrations.importers.woocommerce import PAY_ON_DELIVERY, STATUSES
from bookstore.integrations.updates import (
    LineUpdate,
    OrderUpdate,
    ShipmentUpdate,
    parse_currency_code,
    parse_order_number,
)
from bookstore.models import OrderLine

ORDER_FIELDS = (
    "id,number,status,currency,total,shipping_total,shipping_tax,date_created_gmt,date_paid_gmt,"
    "date_completed_gmt,payment_method,payment_method_title,billing,shipping,line_items,refunds,"
    "meta_data"
)
# Abandoned checkouts and deleted orders.
HIDDEN_STATUSES = ("checkout-draft", "auto-draft", "draft", "trash")
# The order's metadata that records our last status change: "held", "cancelled" or "released".
MARKER_KEY = "bookstore_assistant"
FULFILLED_STATUSES = ("fulfilled", "partially_fulfilled")


@dataclass
class OrderDetails:
    """What an order's own JSON lacks."""

    refunds: Sequence[Row] = ()
    fulfillments: Sequence[Row] = ()
    # An `OrderLine.Type`, by the id of a product or variation.
    line_types: Mapping[int, str] = field(default_factory=dict)
    # The names of the destination country's states, by code.
    states: Mapping[str, str] = field(default_factory=dict)


def get_metadata(row: Row) -> dict[str, Any]:
    return {item["key"]: item["value"] for item in row.get("meta_data") or ()}


def get_destination(row: Row) -> Row:
    """A shop that ships to the billing address leaves `shipping` empty."""
    address: Row = row["shipping"] if row["shipping"].get("address_1") else row["billing"]
    return address


def has_fulfillments(row: Row) -> bool:
    return get_metadata(row).get("_fulfillment_status") in FULFILLED_STATUSES


def parse_order(row: Row, details: OrderDetails) -> ShopOrder:
    """Raises ValueError, KeyError, TypeError or ArithmeticError for malformed data."""
    marker, billing = get_metadata(row).get(MARKER_KEY), row["billing"]
    status = STATUSES.get(row["status"], "unknown")
    is_held_by_us = row["status"] == "on-hold" and marker == "held"
    # A full refund replaces the status "completed", and so does a cancellation that came too late.
    is_overwritten = row["status"] == "refunded" or (status == marker == "cancelled")
    if is_held_by_us:
        status = "processing"
    elif is_overwritten and row["date_completed_gmt"]:
        status = "delivered"

    items = [item for item in row["line_items"] if item["quantity"]]
    refunded_counts = _count_refunded_copies(details.refunds)
    lines = [_parse_line(item, refunded_counts[item["id"]], details) for item in items]
    total = Decimal(row["total"])
    paid, doubts = _infer_paid(row, status, total)
    shipments = _parse_shipments(row, status, items, lines, details.fulfillments)
    may_have_shipped = has_fulfillments(row) or row["date_completed_gmt"]
    if may_have_shipped and status == "processing" and not shipments:
        doubts[ReviewReason.UNREAD_FULFILMENT] = ""
    update = OrderUpdate(
        number=parse_order_number(str(row["number"])),
        # An account's address may be unverified, and a guest has no other.
        email=(billing["email"] or "").strip().lower(),
        name=_join_parts(billing, "first_name", "last_name"),
        status=status,
        currency=parse_currency_code(row["currency"]),
        total=total,
        shipping_total=_sum_rounded(row["shipping_total"], row["shipping_tax"]),
        paid=paid,
        paid_is_inferred=bool(paid),
        placed_at=_parse_time(row["date_created_gmt"]),
        address=format_address(get_destination(row), details.states),
        lines=lines,
        shipments=shipments,
        doubts=doubts,
    )
    return ShopOrder(
        external_id=str(row["id"]),
        update=update,
        line_ids=[str(item["id"]) for item in items],
        refunds=_parse_refunds(row, details.refunds),
        is_held_by_us=is_held_by_us,
        raw=row,
    )


def parse_refund(row: Row) -> ShopRefund:
    """A record is saved before the gateway is called, and only this flag shows a payment."""
    state = RefundState.PAID if row["refunded_payment"] is True else RefundState.UNVERIFIED
    return ShopRefund(str(row["id"]), Decimal(row["amount"] or 0), state, parse_key(row["reason"]))


def format_address(address: Row, states: Mapping[str, str]) -> dict[str, str]:
    if not address.get("address_1"):
        return {}
    state = states.get(address["state"], address["state"])
    city = address["city"]
    return {
        "name": _join_parts(address, "first_name", "last_name"),
        "street": _join_parts(address, "address_1", "address_2", separator=", "),
        "city": ", ".join(filter(None, [city, "" if state in city.split(", ") else state])),
        "postcode": address["postcode"],
        "country": address["country"],
    }


def _join_parts(row: Row, *names: str, separator: str = " ") -> str:
    return separator.join(filter(None, (row.get(name) for name in names)))


def _parse_time(text: str) -> datetime:
    time = datetime.fromisoformat(text)
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def _sum_rounded(*amounts: str) -> Decimal:
    return sum((Decimal(amount or 0) for amount in amounts), Decimal(0)).quantize(
        CENT, ROUND_HALF_UP
    )


def _parse_line(item: Row, refunded_count: int, details: OrderDetails) -> LineUpdate:
    if (quantity := item["quantity"]) != int(quantity):
        raise ValueError(f"The quantity {quantity} is not a whole number.")
    return LineUpdate(
        title=html.unescape(item["name"]),
        quantity=int(quantity),
        total=_sum_rounded(item["total"], item["total_tax"]),
        sku=item["sku"] or "",
        type=details.line_types.get(item["variation_id"] or item["product_id"], ""),
        refunded_quantity=min(refunded_count, int(quantity)),
    )


def _count_refunded_copies(refunds: Sequence[Row]) -> Counter[int]:
    counts = Counter[int]()
    for refund in refunds:
        for item in refund["line_items"]:
            counts[int(get_metadata(item).get("_refunded_item_id", 0))] += abs(
                int(item["quantity"])
            )
    return counts


def _parse_refunds(row: Row, refund_rows: Sequence[Row]) -> list[ShopRefund]:
    refunds = [parse_refund(refund) for refund in refund_rows]
    remainder = Decimal(row["total"]) - sum(refund.amount for refund in refunds)
    if row["status"] == "refunded" and remainder > 0:
        # This status claims a full refund, even where no record supports it.
        refunds.append(ShopRefund("", remainder, RefundState.UNVERIFIED))
    return refunds


def _infer_paid(
    row: Row, status: str, total: Decimal
) -> tuple[Decimal | None, dict[ReviewReason, str]]:
    """WooCommerce does not store the amount paid, only a date."""
    if row["status"] == "failed" or (row["status"] == "pending" and not row["date_paid_gmt"]):
        return Decimal(0), {}
    # The date stays when the shop takes an order back, as for a disputed payment.
    if not row["date_paid_gmt"] or status == "pending":
        doubt = ReviewReason.UNKNOWN_PAYMENT
    else:
        doubt = None
    method = anyascii(_join_parts(row, "payment_method", "payment_method_title")).lower()
    if status not in ("delivered", "pending") and PAY_ON_DELIVERY.search(method):
        doubt = ReviewReason.PAY_ON_DELIVERY
    return (None, {doubt: ""}) if doubt else (total, {})


def _parse_shipments(
    row: Row,
    status: str,
    items: Sequence[Row],
    lines: Sequence[LineUpdate],
    fulfillments: Sequence[Row],
) -> list[ShipmentUpdate]:
    indexes = {item["id"]: index for index, item in enumerate(items)}
    shipments, shipped = [], Counter[int]()
    # In a list, this flag is the string "0" or "1".
    for fulfillment in (each for each in fulfillments if each["is_fulfilled"] in (True, "1")):
        metadata, counts = get_metadata(fulfillment), Counter[int]()
        for item in metadata["_items"]:
            if (index := indexes.get(int(item["item_id"]))) is not None:
                counts[index] += int(item["qty"])
        if counts and not fulfillment.get("date_deleted"):
            shipped += counts
            shipped_at = metadata.get("_date_fulfilled")
            shipment = ShipmentUpdate(
                carrier=metadata.get("_provider_name") or metadata.get("_shipment_provider") or "",
                tracking_number=metadata.get("_tracking_number") or "",
                tracking_url=metadata.get("_tracking_url") or "",
                shipped_at=_parse_time(shipped_at) if shipped_at else None,
                lines=tuple(counts.items()),
            )
            shipments.append(shipment)
    if not shipments:
        shipments = _parse_tracking_metadata(row)
        if status == "delivered" and row["date_completed_gmt"]:
            # Shops complete an order on dispatch, so the return period cannot start on this date.
            shipped_at = _parse_time(row["date_completed_gmt"])
            return [next(iter(shipments), ShipmentUpdate())._replace(shipped_at=shipped_at)]
        return shipments
    if status in ("shipped", "delivered"):
        # The status covers the copies that no fulfilment lists.
        ordered = Counter(
            {
                index: line.quantity - (line.refunded_quantity or 0)
                for index, line in enumerate(lines)
                if line.type in ("", OrderLine.Type.PHYSICAL)
            }
        )
        if remainder := ordered - shipped:
            shipments.append(ShipmentUpdate(lines=tuple(remainder.items())))
    return shipments


def _parse_tracking_metadata(row: Row) -> list[ShipmentUpdate]:
    """The Shipment Tracking plug-ins do not list copies, so one parcel stands for all of them."""
    entries = get_metadata(row).get("_wc_shipment_tracking_items") or []
    if not (entries := list(entries.values()) if isinstance(entries, dict) else entries):
        return []
    latest = entries[-1]
    shipment = ShipmentUpdate(
        carrier=latest.get("custom_tracking_provider") or latest.get("tracking_provider") or "",
        tracking_number=", ".join(str(entry.get("tracking_number", "")) for entry in entries),
        tracking_url=latest.get("custom_tracking_link") or "",
    )
    return [shipment]
