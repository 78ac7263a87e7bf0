"""The state of each copy, and when a parcel is expected. No I/O here."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date, datetime, timedelta
from typing import Any, NamedTuple

from django.conf import settings
from django.utils.timezone import localdate

from bookstore.orders.snapshots import LineSnapshot, OrderSnapshot, ShipmentSnapshot

OVERDUE_AFTER = timedelta(days=2)

type Row = Mapping[str, Any]


class ExpectedDelivery(NamedTuple):
    day: date
    # Computed from the dispatch and transit days, and not reported by the shop.
    is_estimate: bool


def build_shipments(
    order: Row, lines: Sequence[Row], shipments: Sequence[Row]
) -> tuple[ShipmentSnapshot, ...]:
    is_delivered = order["status"] == "delivered"
    if not shipments and (is_delivered or order["status"] == "shipped"):
        shipments = [{"tracking_number": order["tracking"], "delivered_at": order["delivered_at"]}]
    all_copies = {line["id"]: n for line in lines if (n := line["quantity"] - line["cancelled"])}
    return tuple(
        replace(
            ShipmentSnapshot(**row),
            copies=all_copies if row.get("copies") is None else dict(row["copies"]),
            is_delivered=is_delivered or bool(row["delivered_at"]),
        )
        for row in shipments
    )


def build_line(row: Row, shipments: Sequence[ShipmentSnapshot], order_status: str) -> LineSnapshot:
    """Assign each of the line's copies to exactly one state."""
    columns = dict(row)
    remaining = row["quantity"] - row["cancelled"]
    delivered = min(sum(s.copies.get(row["id"], 0) for s in shipments if s.is_delivered), remaining)
    shipped = min(sum(s.copies.get(row["id"], 0) for s in shipments), remaining)
    counts = {
        "unshipped": remaining - shipped,
        "delivered": delivered,
        "in_transit": shipped - delivered,
    }
    # The shop's count includes the copies that we refunded.
    shop_refunded = max(columns.pop("refunded_quantity") - row["cancelled"] - row["returned"], 0)
    _subtract_copies(counts, row["returned"], ("delivered", "in_transit", "unshipped"))
    columns["returned"] += _subtract_copies(counts, shop_refunded, tuple(counts))
    if order_status == "cancelled":
        columns["cancelled"] += counts.pop("unshipped")
    return LineSnapshot(**columns | counts)


def get_expected_delivery(
    order: OrderSnapshot, shipment: ShipmentSnapshot | None, now: datetime
) -> ExpectedDelivery:
    """When `shipment` should arrive or, with None, the order's unshipped copies."""
    if shipment and shipment.expected_at:
        return ExpectedDelivery(localdate(shipment.expected_at), is_estimate=False)
    dispatch_day = localdate(order.placed_at) + timedelta(days=settings.DISPATCH_DAYS)
    if shipment is None:
        releases = [line.release_date for line in order.lines if line.unshipped]
        dispatch_day = max(dispatch_day, localdate(now), *filter(None, releases))
    elif shipment.shipped_at:
        dispatch_day = localdate(shipment.shipped_at)
    return ExpectedDelivery(dispatch_day + timedelta(days=settings.TRANSIT_DAYS), is_estimate=True)


def estimate_unshipped_delivery(order: OrderSnapshot, now: datetime) -> date | None:
    """None if no printed copy is unshipped, or if `order.status` allows no estimate."""
    has_unshipped = any(line.unshipped for line in order.lines if line.type == "physical")
    is_active = order.status in ("processing", "shipped")
    return get_expected_delivery(order, None, now).day if has_unshipped and is_active else None


def is_overdue(order: OrderSnapshot, shipment: ShipmentSnapshot, now: datetime) -> bool:
    expected_day = get_expected_delivery(order, shipment, now).day
    return not shipment.is_delivered and localdate(now) >= expected_day + OVERDUE_AFTER


def _subtract_copies(counts: dict[str, int], count: int, states: Sequence[str]) -> int:
    """Take up to `count` copies from `states`, in that order. Returns how many were taken."""
    remaining = count
    for state in states:
        taken = min(counts[state], remaining)
        counts[state], remaining = counts[state] - taken, remaining - taken
    return count - remaining
