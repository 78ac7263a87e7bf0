"""Staff operations on a shop event: marking it done, and resending it."""

from django.utils import timezone

from audit.codes import AuditAction, AuditResult
from audit.writer import Actor
from bookstore.core.errors import Refusal, RefusalCode
from bookstore.core.task_queue import enqueue_task
from bookstore.models import Refund, ShopEvent
from bookstore.orders.services.base import change_order
from bookstore.outbox.shop_events import (
    HANDLE_SHOP_EVENT,
    SEND_WEBHOOKS,
    complete_events,
    request_deferred_refunds,
)

Kind, Channel, Status = ShopEvent.Kind, ShopEvent.Channel, ShopEvent.Status


def can_mark_done(event: ShopEvent) -> bool:
    """A payment request ends only with a report that it was paid or has failed."""
    manual_status = Status.OPEN if event.channel == Channel.LIST else Status.STUCK
    return event.kind != Kind.REFUND_DUE and event.status == manual_status


def can_report_payment(event: ShopEvent) -> bool:
    """Even a cancelled request may have been paid before its cancellation."""
    refund = event.refund
    if not refund or event.kind != Kind.REFUND_DUE or event.refund_attempt != refund.attempt:
        return False
    is_being_sent = event.channel != Channel.LIST and event.status == Status.OPEN
    return refund.status != Refund.Status.PAID and not is_being_sent


def can_resend(event: ShopEvent) -> bool:
    """A delivered event can be resent only while no later event supersedes it."""
    if event.channel != Channel.WEBHOOK or event.status == Status.DROPPED:
        return False
    if event.status != Status.DONE:
        return True
    if (refund := event.refund) and (
        event.refund_attempt != refund.attempt or refund.status == Refund.Status.PAID
    ):
        return False
    return not event.order.events.filter(refund=refund, pk__gt=event.pk).exists()


def mark_event_done(*, event: ShopEvent, reference: str, actor: Actor) -> None:
    with change_order(
        event.order, actor, AuditAction.TICK_OFF, permission=HANDLE_SHOP_EVENT
    ) as entry:
        event.refresh_from_db()
        entry.arguments.update(event=event.pk, kind=event.kind, reference_length=len(reference))
        if not can_mark_done(event):
            raise Refusal(RefusalCode.ILLEGAL_MOVE)
        complete_events(
            ShopEvent.objects.filter(pk=event.pk), done_by=actor.user_id, reference=reference
        )
        entry.result, entry.refund = AuditResult.DONE, event.refund_id
        if event.kind == Kind.ITEMS_CANCELLED:
            request_deferred_refunds(event.order)
        if event.channel == Channel.WEBHOOK:
            enqueue_task(SEND_WEBHOOKS)


def resend_event(*, event: ShopEvent, actor: Actor) -> None:
    """Send `event` immediately under the same id, so that the shop can deduplicate it."""
    order = event.order
    with change_order(
        order, actor, AuditAction.RESEND_WEBHOOK, permission=HANDLE_SHOP_EVENT
    ) as entry:
        event.refresh_from_db()
        entry.arguments.update(event=event.pk, kind=event.kind)
        if not can_resend(event):
            raise Refusal(RefusalCode.ILLEGAL_MOVE)
        event.status, event.next_attempt_at = Status.OPEN, timezone.now()
        event.save(update_fields=["status", "next_attempt_at"])
        entry.result, entry.refund = AuditResult.QUEUED, event.refund_id
        enqueue_task(SEND_WEBHOOKS)
