"""Opening a conflict, which stops the order's unpaid refunds. The caller holds the order's lock."""

from decimal import Decimal

from audit.codes import AuditAction, AuditResult
from audit.writer import Actor, Entry, write_entry
from bookstore.models import Order, Refund
from bookstore.orders.services.base import build_order_entry, transition_status
from bookstore.outbox.mail import enqueue_refund_mail
from bookstore.outbox.shop_events import alert_support, cancel_payment_request


def open_conflict(order: Order, kind: str, actor: Actor, amount: Decimal = Decimal(0)) -> None:
    conflict, is_created = order.conflicts.get_or_create(kind=kind, resolved_at=None)
    conflict.amount += amount
    conflict.save(update_fields=["amount"])
    entry = build_order_entry(order, actor, AuditAction.OPEN_CONFLICT, amount=amount or None)
    entry.arguments["conflict"] = conflict.pk
    entry.reason, entry.result = kind, AuditResult.CONFLICT
    write_entry(entry)
    if is_created:
        alert_support("conflict_opened", order, conflict=conflict.pk)
    for refund in order.refunds.filter(status__in=[Refund.Status.DUE, Refund.Status.FAILED]):
        transition_status(refund, Refund.Status.HELD)
        cancel_payment_request(refund)
        audit_refund(refund, actor, AuditAction.HOLD_REFUND, reason=kind)
        enqueue_refund_mail(refund)


def audit_refund(refund: Refund, actor: Actor, action: str, reason: str = "") -> None:
    """Write a separate entry for each refund transition, so that an auditor can trace it."""
    write_entry(describe_refund(Entry(actor, action, reason=reason), refund))


def describe_refund(entry: Entry, refund: Refund) -> Entry:
    entry.order, entry.customer_id = refund.order.number, refund.customer_id
    entry.arguments.update(order=entry.order, attempt=refund.attempt)
    entry.refund, entry.review, entry.result = refund.pk, refund.review_id, refund.status
    entry.amount, entry.currency = refund.amount, refund.currency
    return entry
