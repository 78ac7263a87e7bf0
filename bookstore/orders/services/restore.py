"""Marks a restored database, which lacks every change made since its backup.

No other process is connected while this runs, so it takes no locks.
"""

from dataclasses import asdict, dataclass

from django.db.models import Exists, OuterRef
from django.utils import timezone

from audit.codes import AuditAction, AuditResult
from audit.writer import SYSTEM, Entry
from bookstore.core.errors import audit_change
from bookstore.models import (
    Approval,
    Conflict,
    Mail,
    Order,
    Refund,
    Review,
    ShopConnection,
    ShopEvent,
)
from bookstore.orders.services.base import transition_status
from bookstore.orders.services.holds import audit_refund
from bookstore.outbox.shop_events import (
    SUPERSEDED_KINDS,
    cancel_payment_request,
    drop_events,
    move_to_list,
)

Kind, Channel, Status = ShopEvent.Kind, ShopEvent.Channel, ShopEvent.Status

# A refund that awaited review may have been approved and paid since the backup.
UNSETTLED_REFUND_STATUSES = (
    Refund.Status.AWAITING_REVIEW,
    Refund.Status.DUE,
    Refund.Status.FAILED,
    Refund.Status.HELD,
)
# If stale, these send a parcel out. The other kinds only stop a parcel or a payment.
SHIPPING_EVENT_KINDS = (Kind.RELEASED, Kind.ADDRESS_CHANGED, Kind.REPLACEMENT_DUE)


@dataclass(frozen=True)
class RestoreCounts:
    orders: int
    held_refunds: int
    conflicts: int
    voided_approvals: int
    suspended_webhooks: int
    suspended_mails: int


def mark_restored() -> RestoreCounts:
    """Mark orders, refunds, approvals and both outboxes in one transaction. Safe to repeat."""
    with audit_change(Entry(SYSTEM, AuditAction.MARK_RESTORED)) as entry:
        entry.result = AuditResult.RESTORED
        _reset_connector()
        # Their reviews may have been declined or withdrawn since.
        approvals = Approval.objects.filter(review__status__in=Review.UNDECIDED)
        counts = RestoreCounts(
            orders=Order.objects.update(restored_at=timezone.now()),
            suspended_webhooks=_suspend_shipping_webhooks(),
            conflicts=_open_conflicts(),
            held_refunds=_hold_refunds(),
            voided_approvals=approvals.delete()[0],
            # Each may have been sent since, or its recipient erased. Support can retry it.
            suspended_mails=Mail.objects.filter(status=Mail.Status.WAITING).update(
                status=Mail.Status.FAILED, error="restored from a backup"
            ),
        )
        entry.arguments.update(asdict(counts))
    return counts


def _reset_connector() -> None:
    """Read every order again, and write nothing until staff switch writing on again."""
    ShopConnection.objects.update(is_writing_enabled=False, order_cursor={}, pass_started_at=None)
    queued = ShopEvent.objects.filter(channel=Channel.CONNECTOR, status=Status.OPEN)
    # Even one that waited behind another may have been executed since the backup.
    for event in queued.select_related("order").order_by("id"):
        move_to_list(event, ShopEvent.Reason.RESTORED)
        ShopEvent.objects.filter(pk=event.pk).update(reason=ShopEvent.Reason.RESTORED)


def _suspend_shipping_webhooks() -> int:
    """Mark each as stuck, for staff to resend or complete. Returns their count."""
    webhooks = ShopEvent.objects.filter(channel=Channel.WEBHOOK)
    later_events = webhooks.filter(order=OuterRef("order"), pk__gt=OuterRef("pk"))
    for kind in SHIPPING_EVENT_KINDS:
        # A superseded event must not block the hold or cancellation that is queued behind it.
        superseding = [new for new, old in SUPERSEDED_KINDS.items() if kind in old]
        drop_events(webhooks.filter(Exists(later_events.filter(kind__in=superseding)), kind=kind))
    unsent = webhooks.filter(kind__in=SHIPPING_EVENT_KINDS, status__in=ShopEvent.UNFINISHED)
    return unsent.update(status=Status.STUCK)


def _open_conflicts() -> int:
    """Unlike `open_conflict`, this sends no mail: support's front page shows the count."""
    refunds = Refund.objects.filter(status__in=UNSETTLED_REFUND_STATUSES)
    order_ids = set(refunds.values_list("order", flat=True))
    Conflict.objects.bulk_create(
        [Conflict(order_id=pk, kind=Conflict.Kind.RESTORED) for pk in sorted(order_ids)],
        batch_size=1000,
        ignore_conflicts=True,
    )
    return len(order_ids)


def _hold_refunds() -> int:
    refunds = list(
        Refund.objects.filter(status__in=[Refund.Status.DUE, Refund.Status.FAILED])
        .select_related("order")
        .order_by("id")
    )
    # A request that was unsent at the backup may have reached the shop since.
    ShopEvent.objects.filter(
        kind=Kind.REFUND_DUE, channel=Channel.WEBHOOK, status__in=ShopEvent.UNFINISHED, attempts=0
    ).update(attempts=1)
    for refund in refunds:
        transition_status(refund, Refund.Status.HELD)
        cancel_payment_request(refund)
        audit_refund(refund, SYSTEM, AuditAction.HOLD_REFUND, reason=Conflict.Kind.RESTORED)
    return len(refunds)
