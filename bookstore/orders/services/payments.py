"""Records the report, from the shop or from the to-do list, that a refund was paid or failed."""

from decimal import Decimal

from django.utils import timezone

from audit.codes import AuditAction, AuditResult
from audit.writer import Actor
from bookstore.core.errors import Refusal, RefusalCode
from bookstore.models import Conflict, Refund, ShopEvent
from bookstore.orders.services.base import change_order, transition_status
from bookstore.orders.services.holds import describe_refund, open_conflict
from bookstore.orders.services.shop_events import can_report_payment
from bookstore.outbox.mail import enqueue_refund_mail
from bookstore.outbox.shop_events import (
    HANDLE_SHOP_EVENT,
    alert_support,
    cancel_payment_request,
    complete_events,
    drop_events,
    enqueue_shop_event,
)

Status = Refund.Status


def report_paid(
    *, request: ShopEvent, reference: str, amount: Decimal | None = None, actor: Actor
) -> Refund:
    """`request` is the event that requested the payment. A repeated report changes nothing."""
    order, action = request.order, AuditAction.REPORT_REFUND_PAID
    with change_order(order, actor, action, permission=HANDLE_SHOP_EVENT) as entry:
        refund = order.refunds.get(events=request)
        describe_refund(entry, refund).result = AuditResult.PAID
        if amount is not None and amount != refund.amount:
            raise Refusal(RefusalCode.WRONG_AMOUNT, amount=refund.amount)
        is_other_attempt = request.refund_attempt != refund.attempt
        if refund.status != Status.PAID:
            if is_other_attempt:
                # An earlier attempt succeeded, and support may have requested a retry.
                cancel_payment_request(refund)
            refund.attempt = request.refund_attempt or refund.attempt
            mark_paid(refund, actor, reference)
        elif is_other_attempt:
            _open_conflict_once(refund, Conflict.Kind.WITHDRAWN_PAID, actor)
        elif actor.source == "staff":
            raise Refusal(RefusalCode.ALREADY_PAID)
        else:
            entry.result, refund.reference = AuditResult.REPEATED, refund.reference or reference
            refund.save(update_fields=["reference"])
        return refund


def report_failed(*, request: ShopEvent, reason: str, actor: Actor) -> Refund:
    """No money moved. A repeated report changes nothing, even after a retry."""
    order, action = request.order, AuditAction.REPORT_REFUND_FAILED
    with change_order(order, actor, action, permission=HANDLE_SHOP_EVENT) as entry:
        refund = order.refunds.get(events=request)
        describe_refund(entry, refund).result = AuditResult.FAILED
        # A retry is a new payment, so staff may not fail one that is still being sent.
        if actor.source == "staff" and not can_report_payment(order.events.get(pk=request.pk)):
            raise Refusal(RefusalCode.ILLEGAL_MOVE)
        if request.refund_attempt != refund.attempt:
            entry.result = AuditResult.REPEATED
        elif refund.status == Status.PAID:
            _open_conflict_once(refund, Conflict.Kind.PAID_FAILED, actor)
        else:
            _close_requests(refund, actor, reason)
            refund.attempt, refund.reference = refund.attempt + 1, reason
            refund.save(update_fields=["attempt", "reference"])
            if refund.status == Status.DUE:
                transition_status(refund, Status.FAILED)
                alert_support("refund_failed", order, refund=refund.pk)
        return refund


def retry_refund(*, refund: Refund, attempt: int, actor: Actor) -> None:
    """Request a new payment. `attempt` is the value that the page showed."""
    order = refund.order
    with change_order(
        order, actor, AuditAction.RETRY_REFUND, permission=HANDLE_SHOP_EVENT
    ) as entry:
        refund = order.refunds.get(pk=refund.pk)
        describe_refund(entry, refund).result = AuditResult.DUE
        if refund.status != Status.FAILED or refund.attempt != attempt:
            raise Refusal(RefusalCode.ILLEGAL_MOVE)
        transition_status(refund, Status.DUE, reference="")
        enqueue_shop_event(ShopEvent.Kind.REFUND_DUE, order, refund)


def mark_paid(refund: Refund, actor: Actor, reference: str = "") -> None:
    """The caller holds the order's lock, and audits."""
    order, was_withdrawn = refund.order, refund.status == Status.WITHDRAWN
    paid = {"paid_at": timezone.now(), "reference": reference, "attempt": refund.attempt}
    transition_status(refund, Status.PAID, **paid)
    _close_requests(refund, actor, reference)
    if was_withdrawn:
        open_conflict(order, Conflict.Kind.WITHDRAWN_PAID, actor, refund.amount)
    enqueue_refund_mail(refund)


def _close_requests(refund: Refund, actor: Actor, reference: str) -> None:
    events = refund.events.filter(refund_attempt=refund.attempt)
    requests = events.filter(kind=ShopEvent.Kind.REFUND_DUE)
    complete_events(requests, done_by=actor.user_id, reference=reference)
    drop_events(events)


def _open_conflict_once(refund: Refund, kind: str, actor: Actor) -> None:
    """The report may be repeated after support has settled it."""
    if not refund.order.conflicts.filter(kind=kind, created_at__gte=refund.paid_at).exists():
        open_conflict(refund.order, kind, actor, refund.amount)
