"""Merges an update's shipments with the stored ones, and derives the order's status from them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from bookstore.core import bulk
from bookstore.core.review_reasons import ReviewReason
from bookstore.integrations.updates import OrderUpdate, ShipmentUpdate
from bookstore.integrations.upsert.lines import LineChanges, StoredLine
from bookstore.models import Order, OrderLine, Shipment


class ShipmentRow(NamedTuple):
    carrier: str = ""
    tracking_number: str = ""
    tracking_url: str = ""
    shipped_at: datetime | None = None
    expected_at: datetime | None = None
    delivered_at: datetime | None = None
    # [line id, count] pairs, with the ids of `LineChanges.line_ids`. None means every copy.
    copies: list[list[int]] | None = None


def load_shipments(order_ids: Sequence[int]) -> dict[int, list[ShipmentRow]]:
    rows = Shipment.objects.filter(order__in=bulk.build_id_array(order_ids))
    shipments = defaultdict(list)
    for order_id, *values in rows.values_list("order", *ShipmentRow._fields):
        shipments[order_id].append(ShipmentRow(*values))
    return shipments


def write_shipments(
    shipments_by_order: Mapping[int, Sequence[ShipmentRow]], new_line_ids: Mapping[int, list[int]]
) -> None:
    """Replace those orders' shipments. `new_line_ids` is the result of `write_lines`."""
    if shipments_by_order:
        bulk.delete_rows(Shipment, "order_id", list(shipments_by_order))
    rows = []
    for order_id, shipments in shipments_by_order.items():
        for shipment in shipments:
            copies = shipment.copies and sorted(
                [new_line_ids[order_id][~line_id] if line_id < 0 else line_id, count]
                for line_id, count in shipment.copies
            )
            rows.append({**shipment._asdict(), "order_id": order_id, "copies": copies})
    bulk.insert_rows(Shipment, rows)


def build_shipment_rows(
    update: OrderUpdate, stored: Sequence[ShipmentRow], changes: LineChanges
) -> list[ShipmentRow]:
    """The order's shipments if `update` is accepted."""
    if not update.shipments:
        return _replace_deleted_lines(stored, changes)
    return [_build_row(shipment, update, stored, changes) for shipment in update.shipments]


def count_shippable_copies(lines: Sequence[StoredLine], changes: LineChanges) -> Counter[int]:
    """By line id, the physical copies that are neither cancelled nor refunded after `changes`."""
    current = [
        (line.id, changes.updates.get(line.id, line.values), line.cancelled, line.returned)
        for line in lines
        if line.id not in changes.deletes
    ] + [(~index, values, 0, 0) for index, values in enumerate(changes.inserts)]
    return Counter(
        {
            line_id: values.quantity - max(cancelled, (values.refunded_quantity or 0) - returned)
            for line_id, values, cancelled, returned in current
            if values.type == OrderLine.Type.PHYSICAL
        }
    )


def derive_status(
    update: OrderUpdate, shipments: Sequence[ShipmentRow], shippable: Counter[int]
) -> OrderUpdate:
    """Return `update` with the status that follows from `shipments`, its own or the stored ones."""
    is_cancelled = update.status == Order.Status.CANCELLED
    if not (update.shipments or is_cancelled or update.status in Order.SHIPPED_STATUSES):
        return update
    is_complete = is_cancelled or any(shipment.copies is None for shipment in shipments)
    has_unshipped = not is_complete and bool(shippable - _count_copies(shipments, shippable))
    dates = [shipment.delivered_at for shipment in shipments if shipment.delivered_at]
    is_stated_delivered = update.status == Order.Status.DELIVERED
    is_delivered = not has_unshipped and (is_stated_delivered or len(dates) == len(shipments))

    doubts = dict(update.doubts)
    if update.status == Order.Status.PENDING:
        doubts[ReviewReason.SHOP_PENDING] = "status"
    # Either status may mean that the remaining copies have shipped too.
    is_unclear = update.status == "unknown" or (is_stated_delivered and not update.shipments)
    if has_unshipped and is_unclear:
        doubts[ReviewReason.UNREAD_FULFILMENT] = "status"
    status = "delivered" if is_delivered else "shipped"
    delivered_at = (update.delivered_at or max(dates, default=None)) if is_delivered else None
    current = update.status, update.delivered_at, update.is_remainder_cancelled, update.doubts
    # The usual case in a file, where `replace` would be a large part of the planning time.
    if current == (status, delivered_at, is_cancelled, doubts):
        return update
    return replace(
        update,
        status=status,
        delivered_at=delivered_at,
        is_remainder_cancelled=is_cancelled,
        doubts=doubts,
    )


def accepts_shipments(
    status: str,
    stored: Sequence[ShipmentRow],
    incoming: Sequence[ShipmentRow],
    shippable: Counter[int],
    *,
    is_late: bool,
    is_newer: bool,
) -> bool:
    """Whether `incoming` replaces `stored`, on an order whose stored status is `status`.

    Shipping is irreversible: a late update can only add shipped or delivered copies, and only one
    that `is_newer` by its own `updated_at` can remove any.
    """
    is_implicit = not stored and status in Order.SHIPPED_STATUSES
    before = _measure_progress([ShipmentRow()] if is_implicit else stored, shippable)
    after = _measure_progress(incoming, shippable)
    if status == Order.Status.DELIVERED and before[0] - after[0]:
        return False
    is_regression = any(old - new for old, new in zip(before, after, strict=True))
    is_advance = any(new - old for old, new in zip(before, after, strict=True))
    # A cancelled copy is not in `shippable`, and its shipment must still be recorded.
    is_advance |= bool(_count_listed_copies(incoming) - (_count_listed_copies(stored) | shippable))
    if is_late:
        return is_advance and not is_regression
    if is_regression:
        return is_implicit or is_newer
    # An export without tracking numbers must not replace the parcels that the API described.
    return is_advance or _has_tracking(incoming) or not _has_tracking(stored)


def _build_row(
    shipment: ShipmentUpdate,
    update: OrderUpdate,
    stored: Sequence[ShipmentRow],
    changes: LineChanges,
) -> ShipmentRow:
    copies = None
    if shipment.lines is not None:
        copies = sorted([changes.line_ids[index], count] for index, count in shipment.lines)
    row = ShipmentRow(*shipment[:-1], copies=copies)
    if len(update.shipments) == 1 and not row.tracking_number:
        row = row._replace(tracking_number=update.tracking)
    # As in the order's own fields, an empty value preserves the stored one.
    if row.tracking_number:
        matches = [old for old in stored if old.tracking_number == row.tracking_number]
    else:
        matches = [old for old in stored if old.copies == copies]
    if len(matches) == 1:
        values = [new or old for new, old in zip(row[:-1], matches[0], strict=False)]
        row = ShipmentRow._make([*values, copies])
    if update.status == Order.Status.DELIVERED and not row.delivered_at:
        row = row._replace(delivered_at=update.delivered_at)
    return row


def _replace_deleted_lines(
    stored: Sequence[ShipmentRow], changes: LineChanges
) -> list[ShipmentRow]:
    """A new line may be a shipped one under another title, so it must not become cancellable."""
    rows, new_copies = [], [[~index, line.quantity] for index, line in enumerate(changes.inserts)]
    for row in stored:
        kept = [pair for pair in row.copies or () if pair[0] not in changes.deletes]
        if row.copies and kept != row.copies:
            row, new_copies = row._replace(copies=kept + new_copies), []
        rows.append(row)
    return rows


def _count_copies(shipments: Iterable[ShipmentRow], shippable: Counter[int]) -> Counter[int]:
    counts: Counter[int] = Counter()
    for shipment in shipments:
        pairs = shippable.items() if shipment.copies is None else shipment.copies
        counts.update({line_id: count for line_id, count in pairs})  # noqa: C416
    return counts & shippable


def _count_listed_copies(shipments: Iterable[ShipmentRow]) -> Counter[int]:
    counts: Counter[int] = Counter()
    for shipment in shipments:
        counts.update({line_id: count for line_id, count in shipment.copies or ()})  # noqa: C416
    return counts


def _measure_progress(
    shipments: Sequence[ShipmentRow], shippable: Counter[int]
) -> tuple[Counter[int], Counter[int]]:
    """The shipped copies and the delivered copies, by line id."""
    delivered = (shipment for shipment in shipments if shipment.delivered_at)
    return _count_copies(shipments, shippable), _count_copies(delivered, shippable)


def _has_tracking(shipments: Sequence[ShipmentRow]) -> bool:
    return any(shipment.tracking_number for shipment in shipments)
