"""Carries out the outbox through the connector, in order for each order.

Each attempt reads the order, commits the attempt under the order's lock, and then writes. After a
crash or a timeout the committed attempt shows that the shop may have executed the write. The caller
holds DISPATCH_LOCK, so there is never a second sender.
"""

from collections.abc import Mapping
from datetime import datetime, timedelta

from django.conf import settings
from django.db import OperationalError, transaction
from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from audit.codes import AuditAction, AuditResult
from audit.writer import SHOP, SYSTEM, write_entry
from bookstore.core.pubsub import publish_update
from bookstore.integrations.connectors import protocol
from bookstore.integrations.connectors.connection import save_columns
from bookstore.integrations.connectors.ingest import read_order
from bookstore.integrations.connectors.operations import (
    build_operation,
    find_final_status,
    find_obstacle,
)
from bookstore.integrations.connectors.own_changes import find_refund
from bookstore.integrations.connectors.protocol import Operation, RefundState, ShopOrder, ShopRefund
from bookstore.integrations.connectors.refresh import request_refresh
from bookstore.integrations.connectors.registry import get_connector
from bookstore.integrations.connectors.status import find_connection
from bookstore.integrations.connectors.validation import clean_text
from bookstore.models import OrderLink, ShopEvent
from bookstore.orders.services.base import build_order_entry, lock_order
from bookstore.orders.services.payments import report_paid
from bookstore.outbox import shop_events

Kind, Channel, Status = ShopEvent.Kind, ShopEvent.Channel, ShopEvent.Status
Reason = ShopEvent.Reason

DISPATCH_LOCK = "connector-outbox"
# A retry waits a quarter of the event's age, within these bounds.
MIN_RETRY_DELAY, MAX_RETRY_DELAY = timedelta(seconds=2), timedelta(minutes=30)
# A gateway may take days to settle a refund.
PENDING_REFUND_TIMEOUT = timedelta(days=10)
# Such a refund has a `job_id`, and does not delay the order's later events.
PENDING_REFUND = Q(refund__isnull=False) & ~Q(job_id="")


def find_due_event() -> ShopEvent | None:
    events = ShopEvent.objects.filter(channel=Channel.CONNECTOR, status=Status.OPEN)
    earlier = events.filter(order=OuterRef("order"), pk__lt=OuterRef("pk")).exclude(PENDING_REFUND)
    due = events.filter(~Exists(earlier), next_attempt_at__lte=timezone.now())
    return due.select_related("order").order_by("next_attempt_at").first()


def dispatch_event(event: ShopEvent) -> None:
    """Make one attempt. `event` is then finished, on the to-do list, or scheduled again."""
    # Scheduled first, so that an event which raises does not block the others.
    _schedule_retry(event)
    link = OrderLink.objects.filter(order=event.order_id).first()
    # Even with writing switched off, the outcome of an earlier write is looked up.
    is_verifiable = find_connection() and shop_events.get_sent_events(event)
    if not link or not (is_verifiable or _is_writing_enabled()):
        _hand_over(event, Reason.READ_ONLY)
        return
    try:
        _attempt_event(event, link.external_id)
    except protocol.ShopUnavailable as error:
        _handle_unavailable(event, error)
    except OperationalError:
        # A deadlock or a restart of PostgreSQL, after which the next attempt succeeds.
        raise
    except Exception as error:
        # A defect must not leave the event unseen.
        _hand_over(event, Reason.UNSUPPORTED, type(error).__name__)
        raise


def _attempt_event(event: ShopEvent, external_id: str) -> None:
    if not (shop_order := read_order(external_id)):
        _hand_over(event, Reason.UNREADABLE)
        return
    previous = {"attempts": event.attempts, "sent_at": event.sent_at}
    try:
        if operation := _claim_event(event, shop_order):
            _execute_operation(event, operation)
            request_refresh(protocol.Resource.ORDER, external_id)
    except protocol.ShopUnavailable:
        save_columns(event, **previous)
        raise
    except protocol.ShopRefused as error:
        _record_refusal(event, error, previous)
        request_refresh(protocol.Resource.ORDER, external_id)
    except protocol.JobPending as pending:
        save_columns(event, job_id=pending.job_id)
        _wait_for_outcome(event, timedelta(seconds=settings.CONNECTOR_OUTAGE_SECONDS), pending)
    except protocol.OutcomeUnknown as error:
        save_columns(event, error=event.error or clean_text(error))
        if operation and operation.is_repeat:
            _wait_for_outcome(event, timedelta(seconds=settings.CONNECTOR_VERIFY_SECONDS))


@transaction.atomic
def _claim_event(event: ShopEvent, shop_order: ShopOrder) -> Operation | None:
    """Commit an attempt and return its operation, or return None if nothing is to be sent now."""
    lock_order(order := event.order)
    # Storing the order may have finished the event, as when it showed the refund as paid.
    event.refresh_from_db()
    event.order = order
    if event.status != Status.OPEN or event.channel != Channel.CONNECTOR:
        return None
    sent_events = shop_events.get_sent_events(event)
    if event.refund_id and not _may_send_refund(event, shop_order, sent_events):
        return None
    if status := find_final_status(event, shop_order):
        _finish_event(event, status)
        return None
    reason = find_obstacle(event, shop_order) if _is_writing_enabled() else Reason.READ_ONLY
    if reason:
        _hand_over(event, reason)
        return None
    operation = build_operation(event, shop_order, is_repeat=bool(sent_events))
    save_columns(event, attempts=event.attempts + 1, sent_at=event.sent_at or timezone.now())
    _audit_event(event, AuditResult.SENT)
    return operation


def _may_send_refund(event: ShopEvent, shop_order: ShopOrder, sent_events: list[ShopEvent]) -> bool:
    """Whether sending cannot pay twice. If it can, this waits, or hands `event` to a person."""
    record = find_refund(shop_order.refunds, event.payment_id)
    if record and record.state == RefundState.PENDING:
        save_columns(event, job_id=record.external_id)
        _wait_for_outcome(event, PENDING_REFUND_TIMEOUT)
        return False
    if not record and event.kind == Kind.REFUND_DUE and _may_be_paid_earlier(event, shop_order):
        _hand_over(event, Reason.UNCLEAR, "The shop still has the record of an earlier attempt.")
        return False
    if not record and not sent_events:
        if event.kind == Kind.REFUND_HELD:
            _finish_event(event, Status.DONE)
        return event.kind == Kind.REFUND_DUE
    window, now = get_connector().refund_idempotency_window, timezone.now()
    is_deduplicated = all(
        sent.amount == event.amount and sent.sent_at and now < sent.sent_at + window
        for sent in sent_events
    )
    if not record and event.kind == Kind.REFUND_DUE and is_deduplicated:
        return True
    _wait_for_outcome(event, timedelta(seconds=settings.CONNECTOR_VERIFY_SECONDS))
    return False


def _may_be_paid_earlier(event: ShopEvent, shop_order: ShopOrder) -> bool:
    """A retry has a new payment id, so the shop would pay it in addition to an earlier attempt."""
    requests = ShopEvent.objects.filter(refund=event.refund_id)
    keys = set(requests.values_list("payment_id", flat=True)) - {None}
    return any(each.key in keys and each.state != RefundState.FAILED for each in shop_order.refunds)


def _execute_operation(event: ShopEvent, operation: Operation) -> None:
    connector = get_connector()
    if event.kind == Kind.REFUND_DUE:
        _record_refund(event, connector.send_refund(operation))
        return
    methods = {
        Kind.HELD: connector.hold_order,
        Kind.RELEASED: connector.release_order,
        Kind.CANCELLED: connector.cancel_order,
        Kind.ITEMS_CANCELLED: connector.remove_copies,
        Kind.ADDRESS_CHANGED: connector.change_address,
    }
    methods[Kind(event.kind)](operation)
    _finish_event(event, Status.DONE)


def _record_refund(event: ShopEvent, record: ShopRefund) -> None:
    """Any outcome but a payment of the exact amount is settled by the next read of the order."""
    assert event.refund
    event.refund.refresh_from_db(fields=["amount"])
    if record.state == RefundState.PAID and record.amount == event.refund.amount:
        report_paid(request=event, reference=record.external_id, actor=SHOP)
    elif record.state == RefundState.PENDING:
        save_columns(event, job_id=record.external_id)


@transaction.atomic
def _record_refusal(
    event: ShopEvent, error: protocol.ShopRefused, previous: Mapping[str, object]
) -> None:
    """Restore the `previous` attempt count only together with the move to the to-do list.

    A shop also reports a refusal when its request to the gateway has timed out, so a refund that
    stays with the connector must still count as sent.
    """
    lock_order(event.order)
    ShopEvent.objects.filter(pk=event.pk, status=Status.OPEN).update(**previous)
    is_unsupported = isinstance(error, protocol.Unsupported)
    _hand_over(event, Reason.UNSUPPORTED if is_unsupported else Reason.REFUSED, error)


def _handle_unavailable(event: ShopEvent, error: protocol.ShopUnavailable) -> None:
    timeout = timedelta(seconds=settings.CONNECTOR_OUTAGE_SECONDS)
    if event.refund_id and event.job_id:
        _wait_for_outcome(event, PENDING_REFUND_TIMEOUT, error)
    elif isinstance(error, protocol.CredentialsRejected):
        _hand_over(event, Reason.REFUSED, error)
    elif timezone.now() > event.created_at + timeout:
        _hand_over(event, Reason.UNREACHABLE, error)
    else:
        save_columns(event, error=clean_text(error))
        _schedule_retry(event, timedelta(seconds=error.retry_after))


def _wait_for_outcome(event: ShopEvent, timeout: timedelta, error: object = "") -> None:
    """Leave `event` for its next attempt, until `timeout` after the first write."""
    times: list[datetime] = [e.sent_at for e in shop_events.get_sent_events(event) if e.sent_at]
    if timezone.now() > min(times, default=event.created_at) + timeout:
        _hand_over(event, Reason.UNCLEAR, error)


def _is_writing_enabled() -> bool:
    return bool((connection := find_connection()) and connection.is_writing_enabled)


def _schedule_retry(event: ShopEvent, min_delay: timedelta = MIN_RETRY_DELAY) -> None:
    now = timezone.now()
    delay = min(max((now - event.created_at) / 4, MIN_RETRY_DELAY), MAX_RETRY_DELAY)
    save_columns(event, next_attempt_at=now + max(delay, min_delay))


@transaction.atomic
def _finish_event(event: ShopEvent, status: ShopEvent.Status) -> None:
    lock_order(event.order)
    events = ShopEvent.objects.filter(pk=event.pk)
    if status == Status.DROPPED:
        shop_events.drop_events(events)
        return
    shop_events.complete_events(events, error="")
    _audit_event(event, AuditResult.DONE)
    if event.kind == Kind.ITEMS_CANCELLED:
        shop_events.request_deferred_refunds(event.order)
    publish_update(event.order.customer_id)


@transaction.atomic
def _hand_over(event: ShopEvent, reason: ShopEvent.Reason, error: object = "") -> None:
    lock_order(event.order)
    for moved in shop_events.move_to_list(event, reason, clean_text(error)):
        _audit_event(moved, AuditResult.HANDED_OVER)
        if moved.reason not in (Reason.READ_ONLY, Reason.BLOCKED):
            shop_events.alert_support("connector_handover", event.order, event=moved.pk)


def _audit_event(event: ShopEvent, result: AuditResult) -> None:
    entry = build_order_entry(event.order, SYSTEM, AuditAction.SEND_SHOP_EVENT, result=result)
    entry.arguments.update(event=event.pk, kind=event.kind, attempt=event.attempts)
    entry.refund, entry.amount, entry.reason = event.refund_id, event.amount, event.reason
    write_entry(entry)
