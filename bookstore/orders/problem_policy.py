"""Which copies a problem report can name. There is no age limit: support decides. No I/O here."""

from collections.abc import Collection, Mapping
from datetime import datetime
from decimal import Decimal

from django.utils.timezone import localdate

from bookstore.core.errors import RefusalCode
from bookstore.core.review_reasons import ReviewReason
from bookstore.orders.fulfilment import is_overdue
from bookstore.orders.policy import ZERO, Offer, get_refundable_amount, get_return_amount
from bookstore.orders.return_policy import (
    STATUS_REFUSALS,
    build_refusal,
    count_unclaimed_copies,
    find_excluded_lines,
    is_on_time,
)
from bookstore.orders.snapshots import LineSnapshot, OrderSnapshot, ShipmentSnapshot

NOT_RECEIVED = "not_received"


def get_claimable_copies(order: OrderSnapshot, now: datetime, problem: str = "") -> dict[int, int]:
    """By line id. With no `problem`, the copies that are eligible for any problem."""
    if order.status in STATUS_REFUSALS:
        return {}
    parcels = [each for each in order.shipments if _is_claimable(order, each, now, problem)]
    return {
        line.id: count
        for line in order.lines
        if (count := _count_claimable_copies(order, line, parcels, now))
    }


def get_problem_offer(
    order: OrderSnapshot,
    now: datetime,
    selected: Mapping[int, int] | None = None,
    problem: str = "",
) -> Offer:
    """The maximum refund of a report. Refuses with the reason if a `selected` copy is excluded."""
    copies = get_claimable_copies(order, now, problem)
    excluded = find_excluded_lines(order, copies, selected or {})
    if excluded or not copies:
        raise build_refusal(order, _find_refusal_code(excluded or order.lines, copies))
    amount = get_return_amount(order, copies)
    if covers_whole_order(order, copies):
        amount = min(amount + get_shipping_cost(order), get_refundable_amount(order))
    return Offer(amount, ReviewReason.PROBLEM)


def covers_whole_order(order: OrderSnapshot, copies: Mapping[int, int]) -> bool:
    """Whether `copies` include every printed copy that is not cancelled."""
    books = [line for line in order.lines if line.type == "physical"]
    return any(copies.get(line.id) for line in books) and all(
        copies.get(line.id, 0) >= line.quantity - line.cancelled for line in books
    )


def get_shipping_cost(order: OrderSnapshot) -> Decimal:
    """As the shop reports it, or else the part of the total that no line accounts for."""
    if order.shipping_total is not None:
        return order.shipping_total
    totals = [line.total for line in order.lines if line.total is not None]
    return max(order.total - sum(totals), ZERO) if len(totals) == len(order.lines) else ZERO


def _is_claimable(
    order: OrderSnapshot, parcel: ShipmentSnapshot, now: datetime, problem: str
) -> bool:
    if problem == NOT_RECEIVED:
        return parcel.is_delivered or is_overdue(order, parcel, now)
    return not is_on_time(order, parcel, now)


def _count_claimable_copies(
    order: OrderSnapshot, line: LineSnapshot, parcels: Collection[ShipmentSnapshot], now: datetime
) -> int:
    is_released = not line.release_date or line.release_date <= localdate(now)
    if line.type != "physical" and is_released:
        # A download or a code reaches the customer without a parcel.
        return line.unshipped + line.in_transit + line.delivered
    return count_unclaimed_copies(order, line, parcels, now)


def _find_refusal_code(
    lines: Collection[LineSnapshot], claimable: Mapping[int, int]
) -> RefusalCode:
    """Why `lines` have copies outside `claimable`."""
    if any(line.delivered + line.in_transit > claimable.get(line.id, 0) for line in lines):
        return RefusalCode.NOT_OVERDUE
    if any(line.returned for line in lines) and not any(line.unshipped for line in lines):
        return RefusalCode.ALREADY_CLAIMED
    return RefusalCode.NOTHING_SHIPPED
