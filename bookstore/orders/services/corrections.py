"""Correcting a refund that staff recorded as paid by mistake."""

from datetime import datetime

from django.db.models import Q

from audit.codes import AuditAction
from audit.models import AuditEntry
from audit.writer import Actor
from bookstore.core.errors import Refusal, RefusalCode
from bookstore.models import Conflict, Refund, ShopEvent
from bookstore.orders.services.base import change_order, transition_status
from bookstore.orders.services.holds import describe_refund, open_conflict
from bookstore.outbox.mail import enqueue_mail
from bookstore.outbox.shop_events import HANDLE_SHOP_EVENT, cancel_payment_request


def check_correctable(refund: Refund) -> None:
    """Raise Refusal unless a staff member's entry is the only evidence that `refund` was paid."""
    if refund.status != Refund.Status.PAID:
        raise Refusal(RefusalCode.ILLEGAL_MOVE)
    shop_reports = AuditEntry.objects.filter(
        Q(tool=AuditAction.RECONCILE_REFUND)
        | Q(tool=AuditAction.REPORT_REFUND_PAID, source="shop"),
        order=refund.order.number,
        refund=refund.pk,
        decision="allowed",
    )
    if refund.in_shop_total or shop_reports.exists():
        raise Refusal(RefusalCode.CONFIRMED_BY_SHOP)
    # That conflict tells support to pay in the shop, so a second route could pay twice.
    failure_reports = refund.order.conflicts.filter(
        Q(resolved_at=None) | Q(resolved_at__gte=refund.paid_at),
        kind=Conflict.Kind.PAID_FAILED,
        amount__gt=0,
    )
    if failure_reports.exists():
        raise Refusal(RefusalCode.FAILURE_REPORTED)


def correct_paid_refund(
    *, refund: Refund, paid_at: datetime, reason: str, actor: Actor
) -> Conflict:
    """Hold `refund` under a conflict, and return the conflict. `paid_at` is the value shown.

    No payment is requested here. Settling the conflict can request one, which is capped by the
    order's other refunds and keeps its `payment_id`, because `attempt` does not change.
    """
    order = refund.order
    with change_order(
        order, actor, AuditAction.CORRECT_REFUND, permission=HANDLE_SHOP_EVENT
    ) as entry:
        refund = order.refunds.get(pk=refund.pk)
        describe_refund(entry, refund).arguments["reason_length"] = len(reason)
        if actor.source != "staff":
            raise Refusal(RefusalCode.NOT_SUPPORT)
        check_correctable(refund)
        if refund.paid_at != paid_at:
            raise Refusal(RefusalCode.ILLEGAL_MOVE)
        if not reason.strip():
            raise Refusal(RefusalCode.CORRECTION_NEEDS_REASON)

        transition_status(
            refund, Refund.Status.HELD, paid_at=None, reference="", in_shop_total=None
        )
        entry.result = refund.status
        to_do_items = refund.events.filter(
            kind=ShopEvent.Kind.REFUND_DUE,
            channel=ShopEvent.Channel.LIST,
            refund_attempt=refund.attempt,
        )
        to_do_items.update(status=ShopEvent.Status.DROPPED)
        cancel_payment_request(refund)
        # An amount of 0 distinguishes a correction from a failure that the shop reported.
        open_conflict(order, Conflict.Kind.PAID_FAILED, actor)
        conflict = order.conflicts.get(kind=Conflict.Kind.PAID_FAILED, resolved_at=None)
        conflict.note = f"{conflict.note}\n{reason}".strip()
        conflict.save(update_fields=["note"])
        enqueue_mail("refund_corrected", refund.customer_id, order=order, refund=str(refund.pk))
        return conflict
