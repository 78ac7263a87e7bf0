"""Queueing shop events. Call these inside the change's transaction, with the order locked."""

from collections.abc import Iterable, Sequence
from uuid import UUID

from django.conf import settings
from django.db.models import Min, Q, QuerySet
from django.utils import timezone
from django.utils.crypto import salted_hmac

from bookstore.core.action_kinds import ActionKind
from bookstore.core.task_queue import enqueue_task
from bookstore.models import Order, OrderLine, OrderLink, Refund, ShopConnection, ShopEvent
from bookstore.outbox.mail import enqueue_mail

Kind, Channel, Status = ShopEvent.Kind, ShopEvent.Channel, ShopEvent.Status
Reason = ShopEvent.Reason

SEND_WEBHOOKS = "bookstore.integrations.tasks.send_webhooks"
SEND_CONNECTOR_EVENTS = "bookstore.integrations.tasks.send_connector_events"
# The permission to complete and resend events, and to retry refunds.
HANDLE_SHOP_EVENT = "bookstore.handle_shopevent"

# The to-do list keeps only the latest event on a subject. A webhook gets every event, in order.
SUPERSEDED_KINDS = {
    Kind.HELD: [Kind.RELEASED],
    Kind.RELEASED: [Kind.HELD],
    Kind.CANCELLED: [Kind.HELD, Kind.RELEASED, Kind.ADDRESS_CHANGED],
    Kind.ITEMS_CANCELLED: [],
    Kind.REPLACEMENT_DUE: [],
    Kind.ADDRESS_CHANGED: [Kind.ADDRESS_CHANGED],
    Kind.REFUND_DUE: [Kind.REFUND_HELD],
    Kind.REFUND_HELD: [Kind.REFUND_HELD],
}
# A receiver may acknowledge a type that it does not know, so these need WEBHOOK_EXTRA_EVENTS.
EXTRA_KINDS = (Kind.ITEMS_CANCELLED, Kind.REPLACEMENT_DUE)


def enqueue_shop_event(
    kind: ShopEvent.Kind,
    order: Order,
    refund: Refund | None = None,
    *,
    copies: Iterable[Sequence[int]] = (),
) -> None:
    """`copies` holds the (line id, count) pairs to remove or to replace."""
    if refund and kind == Kind.REFUND_DUE and order.conflicts.filter(resolved_at=None).exists():
        # Every payment request passes here, so none can bypass an open conflict.
        refund.status = Refund.Status.HELD
        refund.save(update_fields=["status"])
        return
    if refund and kind == Kind.REFUND_DUE and is_awaiting_removal(refund):
        return
    event = ShopEvent(kind=kind, order=order, refund=refund, copies=sorted(map(list, copies)))
    event.channel, event.reason = _choose_channel(kind, order)
    if refund:
        event.amount, event.refund_attempt = refund.amount, refund.attempt
        if earlier := refund.events.filter(refund_attempt=refund.attempt).order_by("id").last():
            event.channel, event.payment_id = earlier.channel, earlier.payment_id
            event.reason, event.error = earlier.reason, earlier.error
        else:
            event.payment_id = derive_payment_id(refund)
    drop_events(get_todo_events(order).filter(kind__in=SUPERSEDED_KINDS[kind], refund=refund))
    event.save()
    if event.channel == Channel.WEBHOOK:
        enqueue_task(SEND_WEBHOOKS)
    elif event.channel == Channel.CONNECTOR:
        enqueue_task(SEND_CONNECTOR_EVENTS)


def _choose_channel(kind: ShopEvent.Kind, order: Order) -> tuple[str, str]:
    """Return the channel and, for the to-do list, the `Reason` why it is not the connector.

    Switching a channel on or off never splits one order's queue in two.
    """
    unfinished = order.events.filter(status__in=ShopEvent.UNFINISHED)
    reason = ""
    if settings.CONNECTOR:
        channels = set(unfinished.values_list("channel", flat=True))
        connection = ShopConnection.objects.filter(url=settings.CONNECTOR_URL)
        if kind == Kind.REPLACEMENT_DUE:
            reason = Reason.UNSUPPORTED
        elif Channel.CONNECTOR in channels:
            return Channel.CONNECTOR, ""
        elif not connection.filter(is_writing_enabled=True).exists():
            reason = Reason.READ_ONLY
        elif not OrderLink.objects.filter(order=order).exists():
            reason = Reason.UNREADABLE
        elif channels:
            reason = Reason.BLOCKED
        else:
            return Channel.CONNECTOR, ""
    is_subscribed = kind not in EXTRA_KINDS or kind in settings.WEBHOOK_EXTRA_EVENTS
    if settings.WEBHOOK_URL and is_subscribed and not get_todo_events(order).exists():
        return Channel.WEBHOOK, ""
    return Channel.LIST, reason


def move_to_list(event: ShopEvent, reason: str, error: str = "") -> list[ShopEvent]:
    """Hand a connector event to staff, with those that wait behind it. Return the moved events.

    The reason of any event that the shop may have executed is UNCLEAR.
    """
    queued = event.order.events.filter(channel=Channel.CONNECTOR, status=Status.OPEN)
    moved = list(queued.filter(pk__gte=event.pk).order_by("id"))
    if not moved or moved[0] != event:
        return []
    moved[0].error = error or moved[0].error
    for row in moved:
        todo_events = get_todo_events(event.order).filter(refund=row.refund_id)
        drop_events(todo_events.filter(kind__in=SUPERSEDED_KINDS[Kind(row.kind)]))
        row.channel, row.reason = Channel.LIST, reason if row == event else Reason.BLOCKED
        if reason != Reason.SHIPPED and get_sent_events(row):
            row.reason = Reason.UNCLEAR
        row.save(update_fields=["channel", "reason", "error"])
    return moved


def get_sent_events(event: ShopEvent) -> list[ShopEvent]:
    """The events for the same operation or payment that the connector may have executed."""
    lookup = {"payment_id": event.payment_id} if event.payment_id else {"pk": event.pk}
    return list(ShopEvent.objects.filter(attempts__gt=0, **lookup))


def is_awaiting_removal(refund: Refund) -> bool:
    """Whether `refund` is for copies whose removal the shop has not acknowledged."""
    return refund.kind == ActionKind.ITEM_CANCELLATION and get_removals(refund.order).exists()


def get_removals(order: Order) -> QuerySet[ShopEvent]:
    """The requests to remove copies that the shop has not acknowledged."""
    return order.events.filter(kind=Kind.ITEMS_CANCELLED, status__in=ShopEvent.UNFINISHED)


def request_deferred_refunds(order: Order) -> None:
    """Request the payments that waited for a removal. Safe to repeat."""
    for refund in order.refunds.filter(kind=ActionKind.ITEM_CANCELLATION, status=Refund.Status.DUE):
        requests = refund.events.filter(kind=Kind.REFUND_DUE, refund_attempt=refund.attempt)
        latest = requests.order_by("id").last()
        is_called_off = latest and refund.events.filter(pk__gt=latest.pk).exists()
        if not latest or latest.status == Status.DROPPED or is_called_off:
            enqueue_shop_event(Kind.REFUND_DUE, order, refund)


def describe_copies(event: ShopEvent) -> list[dict[str, object]]:
    """The `sku`, `title` and `quantity` of each line in `event.copies`."""
    counts = dict(event.copies)
    return [
        {"sku": line.sku, "title": line.title, "quantity": counts[line.pk]}
        for line in OrderLine._base_manager.filter(pk__in=counts)
    ]


def derive_payment_id(refund: Refund) -> UUID:
    """The id of this attempt's payment, which is the same if it is requested again after a restore.

    A restore can lose a cancellation's row and its order's, so those are identified by the order
    number and the count of earlier cancellation refunds that were requested, and a
    cancellation of some copies also by their titles. Any other refund is identified by its row.
    The key separates installations, and survives a restore.
    """
    identity = f"{refund.pk}:{refund.created_at.timestamp()}"
    if refund.kind == ActionKind.CANCELLATION:
        earlier = refund.order.refunds.filter(kind=refund.kind, pk__lt=refund.pk)
        identity = str(earlier.exclude(events=None).count())
    elif refund.kind == ActionKind.ITEM_CANCELLATION:
        identity = _identify_item_refund(refund)
    message = f"{refund.order.number}:{refund.kind}:{identity}:{refund.attempt}"
    digest = salted_hmac("payment_id", message, settings.AUDIT_KEY, algorithm="sha256").digest()
    # Version 4, like the stored random ids, for receivers that validate the format.
    return UUID(bytes=digest[:16], version=4)


def _identify_item_refund(refund: Refund) -> str:
    """The titles and counts, and the index among the requested refunds that have the same."""
    titles = dict(OrderLine._base_manager.filter(order=refund.order).values_list("id", "title"))

    def get_books(row: Refund) -> list[tuple[str, int]]:
        return sorted((titles.get(line_id, ""), count) for line_id, count in row.copies)

    # Ordered by first request and not by row, since a held refund is requested after later ones.
    requested = refund.order.refunds.filter(kind=refund.kind).annotate(first=Min("events"))
    books = get_books(refund)
    ids = [r.pk for r in requested.exclude(first=None).order_by("first") if get_books(r) == books]
    return f"{books}:{[*ids, refund.pk].index(refund.pk)}"


def cancel_payment_request(refund: Refund) -> None:
    """Drop the payment request, and send REFUND_HELD if it may have reached the shop."""
    # In this order: the update waits for a sender that is just counting an attempt.
    drop_events(refund.events.filter(kind=Kind.REFUND_DUE))
    if may_have_reached_shop(refund):
        enqueue_shop_event(Kind.REFUND_HELD, refund.order, refund)


def get_todo_events(order: Order) -> QuerySet[ShopEvent]:
    return order.events.filter(channel=Channel.LIST, status=Status.OPEN)


def may_have_reached_shop(refund: Refund) -> bool:
    """Whether the request for this attempt can have reached the shop."""
    requests = refund.events.filter(kind=Kind.REFUND_DUE, refund_attempt=refund.attempt)
    return requests.filter(Q(channel=Channel.LIST) | Q(attempts__gt=0)).exists()


def drop_events(events: QuerySet[ShopEvent]) -> None:
    events.filter(status__in=ShopEvent.UNFINISHED).update(status=Status.DROPPED)


def complete_events(events: QuerySet[ShopEvent], **details: object) -> None:
    events.filter(status__in=ShopEvent.UNFINISHED).update(
        status=Status.DONE, done_at=timezone.now(), **details
    )


def alert_support(template: str, order: Order, **ids: int) -> None:
    details = {name: str(value) for name, value in ids.items()}
    enqueue_mail(template, order.customer_id, to_support=True, order=order, review=None, **details)
