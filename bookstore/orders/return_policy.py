"""Which copies can be returned, by parcel and by item type. No I/O here."""

from collections.abc import Collection, Iterable, Mapping
from datetime import datetime, timedelta

from django.conf import settings
from django.utils.timezone import localdate

from bookstore.core.errors import Refusal, RefusalCode
from bookstore.core.review_reasons import ReviewReason
from bookstore.orders.fulfilment import OVERDUE_AFTER, get_expected_delivery
from bookstore.orders.policy import Offer, get_return_amount
from bookstore.orders.snapshots import LineSnapshot, OrderSnapshot, ShipmentSnapshot

# An order in one of these statuses takes neither a return nor a problem report.
STATUS_REFUSALS = {"held": RefusalCode.UNDER_REVIEW, "cancelled": RefusalCode.ALREADY_CANCELLED}


def get_returnable_copies(order: OrderSnapshot, now: datetime) -> dict[int, int]:
    """The arrived copies whose parcel is within the return window, by line id."""
    parcels = [each for each in _get_arrived_parcels(order) if _is_in_window(order, each, now)]
    return _count_copies(order, parcels, now)


def get_arrived_copies(order: OrderSnapshot, now: datetime) -> dict[int, int]:
    """The copies that a late return can include, by line id: the window does not apply."""
    return _count_copies(order, _get_arrived_parcels(order), now)


def get_return_offer(
    order: OrderSnapshot, now: datetime, selected: Mapping[int, int] | None = None
) -> Offer:
    """The maximum refund of a return. Refuses with the reason if a `selected` copy is excluded."""
    copies = get_returnable_copies(order, now)
    excluded = find_excluded_lines(order, copies, selected or {})
    if excluded or not copies:
        raise build_refusal(order, _find_refusal_code(order, excluded or order.lines, now))
    return Offer(get_return_amount(order, copies), ReviewReason.RETURN)


def get_late_return_offer(order: OrderSnapshot, now: datetime) -> Offer:
    """The maximum refund of a return that support starts after the window."""
    if not (copies := get_arrived_copies(order, now)):
        raise build_refusal(order, _find_refusal_code(order, order.lines, now))
    return Offer(get_return_amount(order, copies), ReviewReason.LATE_RETURN)


def count_unclaimed_copies(
    order: OrderSnapshot, line: LineSnapshot, parcels: Iterable[ShipmentSnapshot], now: datetime
) -> int:
    """The copies of `line` in `parcels`, less those in a request or already compensated.

    A request does not name its parcel, so it counts against all that are not still on time.
    """
    on_time = [each for each in order.shipments if is_on_time(order, each, now)]
    unclaimed_count = line.delivered + line.in_transit - _count_packed_copies(line.id, on_time)
    return max(min(unclaimed_count, _count_packed_copies(line.id, parcels)), 0)


def find_excluded_lines(
    order: OrderSnapshot, eligible: Mapping[int, int], selected: Mapping[int, int]
) -> list[LineSnapshot]:
    """The lines with more `selected` than `eligible` copies. Refuses an impossible selection."""
    quantities = {line.id: line.quantity for line in order.lines}
    if any(not 0 <= count <= quantities.get(line_id, 0) for line_id, count in selected.items()):
        raise Refusal(RefusalCode.BAD_BOOKS)
    return [line for line in order.lines if selected.get(line.id, 0) > eligible.get(line.id, 0)]


def build_refusal(order: OrderSnapshot, code: RefusalCode) -> Refusal:
    code = STATUS_REFUSALS.get(order.status, code)
    return Refusal(code, order=order.number, days=settings.POLICY.return_days)


def is_on_time(order: OrderSnapshot, parcel: ShipmentSnapshot, now: datetime) -> bool:
    """Whether `parcel` is known to be in transit, and its expected day has not passed."""
    expected_day = get_expected_delivery(order, parcel, now).day
    return parcel not in _get_arrived_parcels(order) and localdate(now) <= expected_day


def _get_arrived_parcels(order: OrderSnapshot) -> list[ShipmentSnapshot]:
    # Some shops' files, Shopify's among them, never advance from shipped to delivered.
    return [each for each in order.shipments if each.is_delivered or order.imported_at]


def _count_copies(
    order: OrderSnapshot, parcels: Collection[ShipmentSnapshot], now: datetime
) -> dict[int, int]:
    if order.status in STATUS_REFUSALS:
        return {}
    return {
        line.id: count
        for line in order.lines
        if line.type == "physical" and (count := count_unclaimed_copies(order, line, parcels, now))
    }


def _count_packed_copies(line_id: int, parcels: Iterable[ShipmentSnapshot]) -> int:
    return sum(parcel.copies.get(line_id, 0) for parcel in parcels)


def _is_in_window(order: OrderSnapshot, parcel: ShipmentSnapshot, now: datetime) -> bool:
    """Without a delivery date, the window starts on the day when the parcel would be overdue."""
    window = timedelta(days=settings.POLICY.return_days)
    if delivered_at := parcel.delivered_at or order.delivered_at:
        return now <= delivered_at + window
    return localdate(now) <= get_expected_delivery(order, parcel, now).day + OVERDUE_AFTER + window


def _find_refusal_code(
    order: OrderSnapshot, lines: Collection[LineSnapshot], now: datetime
) -> RefusalCode:
    """Why `lines` have copies that are not returnable."""
    books = [line for line in lines if line.type == "physical"]
    arrived, returnable = get_arrived_copies(order, now), get_returnable_copies(order, now)
    if lines and not books:
        return RefusalCode.NOT_RETURNABLE
    if any(line.delivered + line.in_transit > arrived.get(line.id, 0) for line in books):
        return RefusalCode.NOT_DELIVERED
    if any(arrived.get(line.id, 0) > returnable.get(line.id, 0) for line in books):
        return RefusalCode.RETURN_WINDOW_CLOSED
    if order.status == "processing" or any(line.unshipped for line in books):
        return RefusalCode.NOT_SHIPPED
    has_other_books = len(lines) < len(order.lines) or returnable
    return RefusalCode.ALREADY_CLAIMED if has_other_books else RefusalCode.ALREADY_RETURNED
