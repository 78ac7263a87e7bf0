"""Splits the shop's refund total into our refunds and its own. The caller holds the lock."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from decimal import Decimal
from itertools import combinations

from audit.codes import AuditAction
from audit.writer import Actor
from bookstore.models import Conflict, Order, Refund, Review
from bookstore.orders.ledger import Ledger, load_ledger, sum_amounts
from bookstore.orders.services.holds import audit_refund, open_conflict
from bookstore.orders.services.payments import mark_paid
from bookstore.outbox.shop_events import may_have_reached_shop

# Every combination of this many refunds is tried against an increase of the total.
MAX_COMBINED_REFUNDS = 12


def reconcile_refunds(
    order: Order, total: Decimal, is_unverified: bool, as_of: datetime | None, actor: Actor
) -> bool:
    """Return whether the total rose. `as_of` is when the shop reported it, or None if late."""
    ledger = load_ledger(order)
    increase = total - ledger.reported_total
    explanation = _explain_increase(ledger, increase) if increase > 0 else []
    if as_of:
        # A refund that this total excludes must not explain a later one of the shop's own.
        unreported = ledger.get_unreported(paid_before=as_of)
        excluded = [r for r in unreported if explanation or r.amount > increase]
        set_in_shop_total([refund for refund in excluded if refund not in explanation], False)
    if increase <= 0:
        return False

    if explanation:
        set_in_shop_total(explanation, True)
        unpaid = [refund for refund in explanation if refund.status != Refund.Status.PAID]
        if unpaid and is_unverified:
            open_conflict(order, Conflict.Kind.UNVERIFIED_REFUND, actor, sum_amounts(unpaid))
            return True
        for refund in unpaid:
            mark_paid(refund, actor)
            audit_refund(refund, actor, AuditAction.RECONCILE_REFUND)
        return True

    # Until support says otherwise it is all the shop's own, which minimizes the refundable amount.
    order.refunded_elsewhere += increase
    order.save(update_fields=["refunded_elsewhere"])
    # A review of the whole order is repriced. One that names copies may name the same ones.
    itemized_reviews = order.reviews.filter(books__isnull=False, status__in=Review.UNDECIDED)
    if ledger.owed or itemized_reviews.exists():
        open_conflict(order, Conflict.Kind.UNEXPLAINED_REFUND, actor, increase)
    return True


def set_in_shop_total(refunds: Iterable[Refund], is_included: bool) -> None:
    for refund in refunds:
        refund.in_shop_total = is_included
        refund.save(update_fields=["in_shop_total"])


def _explain_increase(ledger: Ledger, increase: Decimal) -> Sequence[Refund]:
    """The refunds of ours that account for `increase`, or none if it could mean two things."""
    # One that an earlier total excluded was probably paid elsewhere, so it explains nothing.
    paid = [refund for refund in ledger.paid_outside_total if refund.in_shop_total is None]
    if sum_amounts(paid) == increase:
        return paid
    requested = [
        refund
        for refund in ledger.refunds
        if refund.status != Refund.Status.PAID
        and not refund.in_shop_total
        and may_have_reached_shop(refund)
    ]
    candidates = [*ledger.paid_outside_total, *requested][:MAX_COMBINED_REFUNDS]
    matches = [
        group
        for size in range(1, len(candidates) + 1)
        for group in combinations(candidates, size)
        if sum_amounts(group) == increase
    ]
    # With two explanations, a guess could mark the wrong refund paid and pay the other twice.
    if len(matches) == 1 and all(refund.in_shop_total is None for refund in matches[0]):
        return matches[0]
    return []
