"""Decides whether an event still applies to the order as just read, and builds its operation."""

from collections import Counter
from decimal import Decimal

from django.utils.translation import gettext as _

from bookstore.core.action_kinds import ActionKind
from bookstore.integrations.connectors.protocol import (
    LineSelection,
    Operation,
    ShopOrder,
    Unsupported,
)
from bookstore.integrations.upsert.lines import compare_lines, load_lines
from bookstore.models import Conflict, Order, ReturnLine, ShopEvent
from bookstore.outbox.shop_events import get_todo_events

Kind, Reason, Status = ShopEvent.Kind, ShopEvent.Reason, ShopEvent.Status


def find_final_status(event: ShopEvent, shop_order: ShopOrder) -> ShopEvent.Status | None:
    """Return DONE or DROPPED if `event` needs no write."""
    status, has_shipped = shop_order.update.status, _has_shipped(shop_order)
    is_cancelled = status == Order.Status.CANCELLED
    match event.kind:
        case Kind.HELD:
            # A hold that was sent is finished, so that its release cannot overtake it.
            is_obsolete = event.order.status != Order.Status.HELD and not event.attempts
            if is_obsolete or is_cancelled or status in Order.SHIPPED_STATUSES:
                return Status.DROPPED
        case Kind.RELEASED | Kind.ADDRESS_CHANGED if is_cancelled:
            return Status.DROPPED
        case Kind.ADDRESS_CHANGED if has_shipped:
            # For a parcel with the old address, the upsert has already dropped the event.
            return Status.DONE
        case Kind.CANCELLED if is_cancelled and not has_shipped and not event.job_id:
            return Status.DONE
        case Kind.ITEMS_CANCELLED if is_cancelled and not _has_shipped_copies(event):
            return Status.DONE
    return None


def find_obstacle(event: ShopEvent, shop_order: ShopOrder) -> ShopEvent.Reason | None:
    """Return why a person must take over `event`, if so."""
    if event.kind == Kind.CANCELLED and _has_shipped(shop_order):
        return Reason.SHIPPED
    if event.kind == Kind.ITEMS_CANCELLED and _has_shipped_copies(event):
        return Reason.SHIPPED
    if get_todo_events(event.order).filter(pk__lt=event.pk).exists():
        return Reason.BLOCKED
    is_for_whole_order = event.refund and event.refund.kind == ActionKind.CANCELLATION
    if is_for_whole_order and shop_order.update.status != Order.Status.CANCELLED:
        return Reason.NOT_CANCELLED
    return None


def build_operation(event: ShopEvent, shop_order: ShopOrder, *, is_repeat: bool) -> Operation:
    """Raises Unsupported if a line to remove is not in `shop_order`."""
    return Operation(
        order=shop_order,
        key=event.payment_id or event.public_id,
        is_repeat=is_repeat,
        job_id=event.job_id,
        lines=_select_lines(event, shop_order),
        address=event.order.address if event.kind == Kind.ADDRESS_CHANGED else {},
        amount=event.amount or Decimal(0),
        refund_kind=event.refund.kind if event.refund else "",
    )


def _has_shipped(shop_order: ShopOrder) -> bool:
    return shop_order.update.status in Order.SHIPPED_STATUSES or bool(shop_order.update.shipments)


def _has_shipped_copies(event: ShopEvent) -> bool:
    conflicts = event.order.conflicts.filter(kind=Conflict.Kind.ITEMS_SHIPPED)
    return conflicts.exclude(resolved_at__lt=event.created_at).exists()


def _select_lines(event: ShopEvent, shop_order: ShopOrder) -> list[LineSelection]:
    copies = dict(event.refund.copies if event.refund else event.copies)
    if event.refund and event.refund.review_id and not copies:
        books = ReturnLine.objects.filter(review=event.refund.review_id, refunded__gt=0)
        copies = dict(books.values_list("line", "refunded"))
    if not copies:
        return []
    stored = load_lines([event.order_id])[event.order_id]
    line_ids = compare_lines(stored, shop_order.update).line_ids
    external_ids = dict(zip(line_ids, shop_order.line_ids, strict=True))
    if event.kind == Kind.ITEMS_CANCELLED and copies.keys() - external_ids.keys():
        raise Unsupported(_("The order in the shop no longer has these books."))

    remaining = Counter({line.id: line.values.quantity for line in stored})
    removals = event.order.events.filter(kind=Kind.ITEMS_CANCELLED, pk__lte=event.pk)
    for pairs in removals.exclude(status=Status.DROPPED).values_list("copies", flat=True):
        remaining -= Counter(dict(pairs))
    return [
        LineSelection(external_ids[line_id], count, remaining[line_id])
        for line_id, count in copies.items()
        if line_id in external_ids
    ]
