"""Cancelling some of an order's unshipped copies.

`OrderLine.cancelled` counts a copy from the request on, and `Refund.copies` names it.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal

from django.conf import settings
from django.db.models import F, Sum
from django.utils import timezone

from audit.codes import AuditAction, AuditResult
from audit.writer import Actor, write_entry
from bookstore.core.action_kinds import ActionKind
from bookstore.core.errors import Refusal, RefusalCode
from bookstore.core.money import price_copies
from bookstore.models import Conflict, Order, Refund, Review, ShopEvent
from bookstore.orders import policy
from bookstore.orders.policy import ZERO, Offer
from bookstore.orders.selectors import load_customer_snapshot, load_order_snapshot
from bookstore.orders.services.base import (
    NO_CARD,
    ChangeResult,
    Origin,
    build_order_entry,
    change_order,
    transition_status,
)
from bookstore.orders.services.cancellations import cancel_order
from bookstore.orders.services.holds import open_conflict
from bookstore.orders.services.review_requests import (
    ApprovalTerms,
    ReviewHandler,
    close_unapproved,
    create_refund,
    open_review,
    release_order,
)
from bookstore.outbox.mail import enqueue_customer_mail, enqueue_mail
from bookstore.outbox.shop_events import (
    HANDLE_SHOP_EVENT,
    complete_events,
    drop_events,
    enqueue_shop_event,
    get_removals,
    get_todo_events,
    request_deferred_refunds,
)

KIND, EventKind = ActionKind.ITEM_CANCELLATION, ShopEvent.Kind

# [line id, count] pairs.
type Pairs = Iterable[Sequence[int]]


@dataclass(frozen=True)
class CopyEvidence:
    """What one update of the shop says about copies, beyond the stored shipments."""

    # By line id, the cancelled copies that the update has removed from the order and its total.
    removed: Mapping[int, int] = field(default_factory=dict)
    # The update reports all copies as shipped, without naming them.
    is_complete: bool = False
    # By line id, whether at least one copy has shipped, where the update says so.
    is_shipped_by_id: Mapping[int, bool] = field(default_factory=dict)


NO_EVIDENCE = CopyEvidence()


def cancel_items(
    *, order: Order, copies: Mapping[int, int], shown: Offer, actor: Actor, origin: Origin = NO_CARD
) -> ChangeResult:
    """Execute `shown`: cancel `copies`, by line id, or send that request to review."""
    copies = {line_id: count for line_id, count in copies.items() if count}
    if policy.is_whole_order(load_order_snapshot(order), copies):
        return cancel_order(order=order, shown=shown, actor=actor, origin=origin)
    with change_order(order, actor, AuditAction.CONFIRM_ITEM_CANCELLATION, origin) as entry:
        entry.amount, entry.arguments["copies"] = shown.amount, copies
        customer, now = load_customer_snapshot(order.customer_id, [order.number]), timezone.now()
        snapshot = customer.orders[0]
        offer = settings.POLICY.get_item_cancellation_offer(snapshot, customer, copies, now)
        if not offer.honours(shown) or policy.is_whole_order(snapshot, copies):
            raise Refusal(RefusalCode.OFFER_CHANGED, order=order.number)
        pairs = sorted(copies.items())
        _add_cancelled(order, pairs, 1)
        if shown.review_reason:
            offer = Offer(offer.amount, offer.review_reason or shown.review_reason)
            result = open_review(order, KIND, offer, entry, origin)
            order.refunds.filter(review=result.review).update(copies=pairs)
            # A hold covers the whole order, so it is possible only before the first shipment.
            if order.status == Order.Status.PROCESSING:
                transition_status(order, Order.Status.HELD)
                enqueue_shop_event(EventKind.HELD, order)
            return result

        refund = create_refund(order, KIND, offer) if offer.amount else None
        if refund:
            refund.copies, entry.refund = pairs, refund.pk
            refund.save(update_fields=["copies"])
        _request_removal(order, pairs, refund)
        entry.result = AuditResult.ITEMS_CANCELLED
        entry.approved_by = [actor.user_id] if actor.user_id else []
        return ChangeResult(entry.result)


class ItemCancellationReview(ReviewHandler):
    code = KIND

    def get_terms(self, review: Review, copies: Mapping[int, int] | None) -> ApprovalTerms:
        order, requested = load_order_snapshot(review.order), dict(_get_pairs(review))
        amount = policy.get_item_amount(order, requested, is_reserved=True)
        return ApprovalTerms(amount, tuple(policy.get_item_warnings(order, requested)))

    def apply(self, review: Review, due: Refund | None, copies: Mapping[int, int]) -> None:
        _request_removal(review.order, _get_pairs(review), due, review)
        _release_hold(review)

    def revert(self, review: Review) -> None:
        _add_cancelled(review.order, _get_pairs(review), -1)
        _release_hold(review)

    def get_justified_amount(self, refund: Refund) -> Decimal:
        value = _get_max_value(refund.order, dict(refund.copies))
        return refund.amount if value is None else min(refund.amount, value)


def acknowledge_removals(order: Order, removed: Mapping[int, int]) -> bool:
    """Complete the to-do items that `removed`, by line id, covers. Return whether any exist.

    The caller holds the lock.
    """
    if not removed:
        return False
    # The copies of earlier acknowledgements are assumed to be among `removed`.
    acknowledged = _count_cancelled_copies(order) - _count_unacknowledged_copies(order)
    remaining, event_ids = Counter(removed) - acknowledged, []
    for event in get_todo_events(order).filter(kind=EventKind.ITEMS_CANCELLED).order_by("id"):
        if (copies := Counter(dict(event.copies))) <= remaining:
            remaining -= copies
            event_ids.append(event.pk)
    if event_ids:
        complete_events(order.events.filter(pk__in=event_ids))
        request_deferred_refunds(order)
    return bool(event_ids)


def follow_item_cancellations(
    order: Order, actor: Actor, evidence: CopyEvidence = NO_EVIDENCE
) -> None:
    """Close the review, or open a conflict, if the shop's update overtook cancelled copies.

    The caller holds the lock.
    """
    is_finished = order.status in (*Order.SHIPPED_STATUSES, Order.Status.CANCELLED)
    if not is_finished or not order.lines.filter(cancelled__gt=0).exists():
        return
    if review := _get_open_review(order):
        review.order, pending = order, dict(_get_pairs(review))
        shipped = _count_listed_copies(order, evidence) | _count_implied_copies(order, evidence)
        is_cancelled = order.status == Order.Status.CANCELLED or order.is_remainder_cancelled
        if is_cancelled or shipped.keys() & pending:
            close_unapproved(review, Review.Status.OVERTAKEN)
            entry = build_order_entry(order, actor, AuditAction.CLOSE_REVIEW, review=review.pk)
            entry.arguments["status"], entry.result = order.status, AuditResult.OVERTAKEN
            entry.refund = order.refunds.get(review=review).pk
            write_entry(entry)
    if order.status == Order.Status.CANCELLED:
        return
    implied = _count_implied_copies(order, evidence)
    if not (shipped := _count_listed_copies(order, evidence) | implied):
        return
    # Every later update repeats the shipment, which must not reopen a resolved conflict.
    conflicts = order.conflicts.filter(kind=Conflict.Kind.ITEMS_SHIPPED)
    conflicts = conflicts.exclude(resolution=Conflict.Resolution.WITHDRAW)
    known_value = conflicts.aggregate(total=Sum("amount"))["total"]
    value = _get_max_value(order, shipped)
    increase = (value or ZERO) - (known_value or ZERO)
    # Without prices, a further shipped copy is indistinguishable from a repeated update.
    is_undecidable = value is None and order.refunds.filter(kind=KIND, status="due").exists()
    if implied:
        # Nothing is left to remove, and without these events a repeated update implies no copy.
        drop_events(get_removals(order))
    if implied or known_value is None or increase > 0 or is_undecidable:
        _open_shipment_conflict(order, actor, max(increase, ZERO))


def report_items_shipped(*, event: ShopEvent, actor: Actor) -> None:
    """Record that the copies had already shipped when staff tried to remove them."""
    order, action = event.order, AuditAction.REPORT_SHIPPED
    with change_order(order, actor, action, permission=HANDLE_SHOP_EVENT) as entry:
        if not (events := get_removals(order).filter(pk=event.pk)).exists():
            raise Refusal(RefusalCode.ILLEGAL_MOVE)
        drop_events(events)
        _open_shipment_conflict(order, actor, _get_max_value(order, dict(event.copies)) or ZERO)
        entry.arguments["event"], entry.result = event.pk, AuditResult.CONFLICT


def restore_shipped_copies(refund: Refund) -> None:
    """The customer keeps the copies of the withdrawn `refund`, and can return them."""
    _add_cancelled(refund.order, refund.copies, -1)
    removals = get_removals(refund.order).filter(copies=refund.copies)
    drop_events(ShopEvent.objects.filter(pk__in=removals.order_by("-id").values("pk")[:1]))


def _get_pairs(review: Review) -> list[tuple[int, int]]:
    return [(line_id, count) for line_id, count in Refund.objects.get(review=review).copies]


def _add_cancelled(order: Order, pairs: Pairs, sign: int) -> None:
    for line_id, count in pairs:
        order.lines.filter(pk=line_id).update(cancelled=F("cancelled") + sign * count)


def _request_removal(
    order: Order, pairs: Pairs, due: Refund | None, review: Review | None = None
) -> None:
    counts = {line_id: count for line_id, count in pairs}  # noqa: C416
    enqueue_shop_event(EventKind.ITEMS_CANCELLED, order, copies=counts.items())
    if due:
        # Deferred until the removal is acknowledged, or held under an open conflict.
        enqueue_shop_event(EventKind.REFUND_DUE, order, due)
    books = "\n".join(f"- {counts[line.pk]} × {line}" for line in order.lines.filter(pk__in=counts))
    details = {"books": books, "refund": str(due.pk if due else 0)}
    enqueue_mail(
        "items_cancelled",
        order.customer_id,
        to_support=False,
        order=order,
        review=review,
        **details,
    )


def _release_hold(review: Review) -> None:
    order = review.order
    if order.status == Order.Status.HELD:
        release_order(order)
    elif order.status == Order.Status.SHIPPED and not (
        order.is_remainder_cancelled or _is_fully_shipped(order)
    ):
        # A first parcel left in spite of the hold, which still stops the others.
        holds = order.events.filter(kind=EventKind.HELD, created_at__gte=review.created_at)
        if holds.exclude(status=ShopEvent.Status.DROPPED).exists():
            enqueue_shop_event(EventKind.RELEASED, order)


def _is_fully_shipped(order: Order) -> bool:
    """For a shipped order: whether the shop reported all copies as shipped, without naming them."""
    copies = list(order.shipments.values_list("copies", flat=True))
    return not copies or None in copies


def _get_open_review(order: Order) -> Review | None:
    return order.reviews.filter(kind=KIND, status=Review.Status.OPEN).first()


def _count_cancelled_copies(order: Order) -> Counter[int]:
    return Counter(dict(order.lines.values_list("id", "cancelled")))


def _count_unacknowledged_copies(order: Order) -> Counter[int]:
    """By line id, the cancelled copies that await review or the shop's acknowledgement."""
    review = _get_open_review(order)
    counts = Counter(dict(_get_pairs(review)) if review else {})
    for event in get_removals(order):
        counts.update(dict(event.copies))
    return counts


def _count_listed_copies(order: Order, evidence: CopyEvidence) -> Counter[int]:
    """By line id, the cancelled copies that a parcel or a line's status reports as shipped."""
    shipped: Counter[int] = Counter()
    for shipment in order.shipments.all():
        shipped.update(dict(shipment.copies or ()))
    shipped |= Counter(
        {pk: 1 for pk, is_shipped in evidence.is_shipped_by_id.items() if is_shipped}
    )
    cancelled = _count_cancelled_copies(order)
    quantities = Counter(dict(order.lines.values_list("id", "quantity")))
    return (shipped + cancelled - quantities) & cancelled


def _count_implied_copies(order: Order, evidence: CopyEvidence) -> Counter[int]:
    """By line id, the cancelled copies that a shipment of "all copies" may include.

    It excludes those that the shop has acknowledged, removed or reported as unshipped.
    """
    if not (evidence.is_complete or _is_fully_shipped(order)):
        return Counter()
    listed = _count_cancelled_copies(order) - Counter(evidence.removed)
    counts = _count_unacknowledged_copies(order) & listed
    return Counter({pk: n for pk, n in counts.items() if evidence.is_shipped_by_id.get(pk, True)})


def _get_max_value(order: Order, copies: Mapping[int, int]) -> Decimal | None:
    """The most that `copies` are worth at the current prices, or None if a price is unknown."""
    value = ZERO
    for line in load_order_snapshot(order).lines:
        if line.id in copies:
            if line.total is None:
                return None
            value += price_copies(line.total, line.quantity, 0, copies[line.id])
    return value


def _open_shipment_conflict(order: Order, actor: Actor, value: Decimal) -> None:
    enqueue_customer_mail("cancelled_items_shipped", order)
    open_conflict(order, Conflict.Kind.ITEMS_SHIPPED, actor, value)
