"""Decides which fields of an update to accept, given the stored order. Pure functions."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

from bookstore.core.review_reasons import PAYMENT_DOUBTS, ReviewReason
from bookstore.integrations.updates import OrderUpdate
from bookstore.models import Order

# An order's columns by name.
type OrderRow = dict[str, Any]

# These record only how recent the stored data is.
TIMESTAMP_COLUMNS = ("imported_at", "shop_updated_at", "restored_at")
SHIPPED = Order.SHIPPED_STATUSES
STATUS_RANKS = {
    "pending": 0,
    "processing": 1,
    "held": 1,
    "shipped": 2,
    "delivered": 3,
    "cancelled": 3,
}
# A file that repeats a finished order of this age does not rewrite its row.
SETTLED_AGE = timedelta(days=90)


@dataclass(frozen=True)
class UpdateSource:
    """The origin of updates. `at` is the time of the file's export, or of the request."""

    at: datetime
    is_file: bool
    # The file equals an earlier one and carries that one's time, though it may be a new export.
    is_repeat: bool = False

    def get_timestamp(self, update: OrderUpdate) -> datetime:
        # A date in the future would make all later updates look outdated.
        return min(update.updated_at or self.at, self.at)


def build_order_row(update: OrderUpdate, source: UpdateSource) -> OrderRow:
    return {
        "number": update.number,
        "status": update.status,
        "currency": update.currency,
        "total": update.total,
        "shipping_total": update.shipping_total,
        "paid": update.paid,
        "refunded_elsewhere": update.refunded or 0,
        "placed_at": update.placed_at,
        "delivered_at": update.delivered_at,
        "tracking": update.tracking,
        "invoice_url": update.invoice_url,
        "is_remainder_cancelled": update.is_remainder_cancelled,
        "address": update.address,
        "doubts": sorted(_get_stated_doubts(update)),
        "imported_at": source.at if source.is_file else None,
        "shop_updated_at": source.get_timestamp(update),
        "restored_at": None,
    }


def is_outdated(order: OrderRow, update: OrderUpdate, source: UpdateSource) -> bool:
    """Return whether the stored timestamp is later than the update's."""
    stored_time = order["shop_updated_at"]
    return bool(stored_time and source.get_timestamp(update) < stored_time)


def is_newer(order: OrderRow, update: OrderUpdate, source: UpdateSource) -> bool:
    """Return whether the update's own `updated_at` is later than the stored timestamp."""
    stored_time = order["shop_updated_at"]
    return bool(stored_time and update.updated_at and source.get_timestamp(update) > stored_time)


def is_late(order: OrderRow, update: OrderUpdate, source: UpdateSource) -> bool:
    """Return whether the stored order is newer than `update`, by timestamp or by status."""
    if is_outdated(order, update, source):
        return True
    if is_newer(order, update, source) or reverses_payment(order, update):
        return False
    # The shop may not have acted on our cancellation yet.
    stored_status = "processing" if order["cancelled_at"] else order["status"]
    return STATUS_RANKS.get(update.status, 3) < STATUS_RANKS.get(stored_status, 0)


def get_changed_columns(
    order: OrderRow, update: OrderUpdate, source: UpdateSource, doubts: set[ReviewReason]
) -> OrderRow:
    """Return the columns that `update` changes. `doubts` come from its lines and refunds."""
    late = is_late(order, update, source)
    # A shipment is irreversible, so even a late update that reports one is accepted.
    columns: OrderRow = {"status": _merge_status(order["status"], update.status, late)}
    if update.delivered_at and not (late and order["delivered_at"]):
        columns["delivered_at"] = update.delivered_at
    if update.tracking and not (late and order["tracking"]):
        columns["tracking"] = update.tracking
    if update.invoice_url and not (late and order["invoice_url"]):
        columns["invoice_url"] = update.invoice_url
    if update.is_remainder_cancelled:
        columns["is_remainder_cancelled"] = True
    if not late:
        columns.update(currency=update.currency, total=update.total, placed_at=update.placed_at)
        columns["paid"], payment_doubts = _merge_payment(order, update)
        columns["doubts"] = sorted(doubts | payment_doubts)
        if update.shipping_total is not None:
            columns["shipping_total"] = update.shipping_total
        if update.address and not order["address_changed_at"]:
            columns["address"] = update.address
    elif source.is_repeat and reverses_payment(order, update):
        # An old copy, or a new export of an order that has returned to an earlier state.
        columns |= flag_contradiction(order)
    changed = {name: value for name, value in columns.items() if value != order[name]}
    return changed | _merge_timestamps(order, update, source, late, changed)


def flag_contradiction(order: OrderRow, *doubts: ReviewReason) -> OrderRow:
    """The change that sends an order to review when an update of it cannot be applied."""
    return {"doubts": sorted({*order["doubts"], ReviewReason.CONTRADICTED, *doubts})}


def reverses_payment(order: OrderRow, update: OrderUpdate) -> bool:
    is_lower = update.paid is not None and update.paid < (order["paid"] or 0)
    return (update.status == "pending" and order["status"] != "pending") or is_lower


def _get_stated_doubts(update: OrderUpdate) -> set[ReviewReason]:
    doubts = set(update.doubts)
    if update.status == "pending":
        doubts.add(ReviewReason.SHOP_PENDING)
    if not update.refunded and any(
        line.refunded_quantity and line.total != 0 for line in update.lines
    ):
        doubts.add(ReviewReason.UNREAD_REFUND)
    if update.refund_is_unverified and update.refunded:
        doubts.add(ReviewReason.UNVERIFIED_REFUND)
    return doubts


def _merge_payment(
    order: OrderRow, update: OrderUpdate
) -> tuple[Decimal | None, set[ReviewReason]]:
    """The amount paid, and the doubts that remain about it."""
    paid, doubts = order["paid"], _get_stated_doubts(update)
    # A hold of ours hides the shop's status, and its release must not make the order self-service.
    if order["status"] == "held" and update.status == "unknown":
        doubts.add(ReviewReason.SHOP_PENDING)
    if update.paid is not None and not update.paid_is_inferred:
        return update.paid, doubts
    if update.paid is None:
        doubts |= PAYMENT_DOUBTS.intersection(map(ReviewReason, order["doubts"]))
    total_changed = update.total != order["total"] or ReviewReason.TOTAL_CHANGED in order["doubts"]
    if paid and total_changed and update.total != paid:
        return paid, doubts | {ReviewReason.TOTAL_CHANGED}
    doubts.discard(ReviewReason.TOTAL_CHANGED)
    if update.paid is not None:
        return update.paid, doubts
    # "Nothing paid" expires once the order advances, which a payment may have caused.
    has_advanced = update.status not in (order["status"], "cancelled", "processing")
    if paid == 0 and (has_advanced or total_changed or doubts & PAYMENT_DOUBTS):
        return None, doubts
    return paid, doubts


def _merge_status(stored_status: str, new_status: str, late: bool) -> str:
    if stored_status == "cancelled" or new_status not in Order.TRANSITIONS[stored_status]:
        return stored_status
    if new_status in ("unknown", "pending", "processing") and (late or stored_status == "held"):
        return stored_status
    return new_status


def _merge_timestamps(
    order: OrderRow, update: OrderUpdate, source: UpdateSource, late: bool, changed: OrderRow
) -> OrderRow:
    timestamps: OrderRow = {}
    is_finished = update.status in (*SHIPPED, "cancelled") and order["status"] == update.status
    is_settled = source.is_file and is_finished and order["placed_at"] < source.at - SETTLED_AGE
    if not late and (changed or update.updated_at or not is_settled):
        timestamps["shop_updated_at"] = source.get_timestamp(update)
    if not late and order["restored_at"] and source.at > order["restored_at"]:
        timestamps["restored_at"] = None
    # Freshness matters only while copies can be cancelled.
    is_partly_shipped = update.status == "shipped" and any(each.lines for each in update.shipments)
    has_unshipped = update.status == "processing" or is_partly_shipped
    is_cancelled = order["cancelled_at"] or update.is_remainder_cancelled
    is_confirmed = source.is_file and has_unshipped and not is_cancelled
    if order["imported_at"] and not source.is_file:
        timestamps["imported_at"] = None
    elif order["imported_at"] and is_confirmed and not late:
        timestamps["imported_at"] = max(source.at, order["imported_at"])
    return {name: value for name, value in timestamps.items() if value != order[name]}
