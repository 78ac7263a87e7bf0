"""How a review ends: support approves or declines it, or the customer withdraws it."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from decimal import Decimal

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from audit.codes import AuditAction, AuditResult
from audit.writer import Actor, Entry, write_entry
from bookstore.core.errors import Refusal, RefusalCode
from bookstore.core.permissions import ACT_FOR_CUSTOMER, DECIDE_REVIEW, get_staff_with_permission
from bookstore.models import Approval, Order, Refund, Review
from bookstore.orders.policy import ZERO, Offer, get_return_amount
from bookstore.orders.selectors import load_order_snapshot
from bookstore.orders.services.base import (
    NO_CARD,
    Origin,
    build_order_entry,
    change_order,
    transition_status,
)
from bookstore.orders.services.review_requests import (
    ApprovalTerms,
    close_unapproved,
    create_refund,
    get_review_handler,
)


def get_terms(review: Review, copies: Mapping[int, int] | None = None) -> ApprovalTerms:
    return get_review_handler(review.kind).get_terms(review, copies)


def get_return_value(review: Review) -> Decimal:
    """The value of an approved return's copies at the current prices."""
    copies = dict(review.books.values_list("line", "refunded"))
    return get_return_amount(replace(load_order_snapshot(review.order), refunded=ZERO), copies, {})


@contextmanager
def change_review(review: Review, actor: Actor, action: str, permission: str) -> Iterator[Entry]:
    """`change_order`, for a review that is still undecided."""
    order = review.order
    with change_order(order, actor, action, permission=permission) as entry:
        # Another agent may have decided while we waited for the lock.
        review.refresh_from_db()
        review.order = order
        entry.review = review.pk
        if refund := Refund.objects.filter(review=review).first():
            entry.refund, entry.amount = refund.pk, refund.amount
        if review.status not in Review.UNDECIDED:
            raise Refusal(RefusalCode.ALREADY_DECIDED)
        yield entry


@contextmanager
def decide_review(review: Review, actor: Actor, action: str) -> Iterator[Entry]:
    """`change_review`, for the steps that only support may take."""
    with change_review(review, actor, action, DECIDE_REVIEW) as entry:
        if actor.source != "staff":
            raise Refusal(RefusalCode.NOT_SUPPORT)
        yield entry


def claim_review(*, review: Review, actor: Actor) -> None:
    """Assign the review. A claim is advisory, so an absent agent blocks nothing."""
    with decide_review(review, actor, AuditAction.CLAIM_REVIEW) as entry:
        entry.result, review.claimed_by_id = AuditResult.CLAIMED, actor.user_id
        review.save(update_fields=["claimed_by"])


def unclaim_review(*, review: Review, actor: Actor) -> None:
    with decide_review(review, actor, AuditAction.UNCLAIM_REVIEW) as entry:
        entry.result = AuditResult.UNCLAIMED
        Review.objects.filter(pk=review.pk, claimed_by_id=actor.user_id).update(claimed_by=None)


def approve_review(
    *,
    review: Review,
    amount: Decimal,
    actor: Actor,
    copies: Mapping[int, int] | None = None,
    reason: str = "",
    acknowledged: Collection[str] = (),
    resolution: str = "",
    precondition: Callable[[], None] = lambda: None,
) -> str:
    """Approve the `amount` that the agent saw or entered. Returns APPROVED or FIRST_APPROVAL.

    `copies` are the books to refund, and `reason` tells the customer why any are excluded.
    `acknowledged` holds the codes of the warnings that the agent saw and accepted.
    `resolution` is a key of the handler's `get_resolutions`, for a kind that has any.
    `precondition` runs under the customer's lock, and may raise Refusal.
    """
    with decide_review(review, actor, AuditAction.APPROVE_REVIEW) as entry:
        entry.amount = amount
        check_approver(review, actor)
        precondition()
        terms = get_terms(review, copies)
        if resolutions := get_review_handler(review.kind).get_resolutions(review, terms):
            if resolution not in resolutions:
                raise Refusal(RefusalCode.REMEDY_REQUIRED)
            terms, entry.arguments["resolution"] = resolutions[resolution], resolution
        if terms.copies:
            entry.arguments["copies"] = terms.copies
        if terms.warnings:
            entry.arguments["warnings"] = list(terms.warnings)
        _check_terms(terms, amount, reason, acknowledged)

        _save_remedy(review, terms)
        matching = get_review_approvals(review).filter(amount=amount, books=terms.books)
        review.approvals.exclude(pk__in=matching).delete()
        if matching.filter(agent_id=actor.user_id).exists():
            raise Refusal(RefusalCode.ALREADY_APPROVED)
        assert actor.user_id is not None
        review.approvals.create(
            agent_id=actor.user_id, amount=amount, books=terms.books, policy=settings.POLICY.label
        )
        entry.approved_by = list(matching.order_by("id").values_list("agent", flat=True))
        reason = reason if terms.is_partial or amount < terms.amount or not amount else ""
        if len(entry.approved_by) < count_required_approvers(review, amount):
            entry.result = AuditResult.FIRST_APPROVAL
            # The second agent reads the reason; the customer does not, until it is decided.
            review.claimed_by, review.internal_note = None, reason
            review.save(update_fields=["claimed_by", "internal_note"])
        else:
            entry.result = AuditResult.APPROVED
            decided = {"decided_at": timezone.now(), "decided_by_id": actor.user_id}
            transition_status(
                review, Review.Status.APPROVED, decline_reason=reason, internal_note="", **decided
            )
            if amount and terms.remedy == Review.Remedy.REFUND:
                offer = Offer(amount, review.reason)
                entry.refund = create_refund(review.order, review.kind, offer, review).pk
            _apply_approval(review, amount, terms.copies)
        return entry.result


def get_review_approvals(review: Review) -> QuerySet[Approval]:
    return get_valid_approvals().filter(review=review)


def get_valid_approvals() -> QuerySet[Approval]:
    """An approval is void once the policy changes or its agent loses the permission."""
    return Approval.objects.filter(
        policy=settings.POLICY.label, agent__in=get_staff_with_permission(DECIDE_REVIEW)
    )


def count_required_approvers(review: Review, amount: Decimal) -> int:
    return get_review_handler(review.kind).count_required_approvers(review, amount)


def check_approver(review: Review, actor: Actor) -> None:
    """Refuse if this agent cannot approve yet, whatever the amount."""
    if actor.user_id == review.started_by_id:
        raise Refusal(RefusalCode.OWN_REQUEST)
    get_review_handler(review.kind).check_approvable(review)


def _check_terms(
    terms: ApprovalTerms, amount: Decimal, reason: str, acknowledged: Collection[str]
) -> None:
    if not set(terms.warnings) <= set(acknowledged):
        raise Refusal(RefusalCode.WARNING_NOT_ACKNOWLEDGED)
    if not terms.is_amount_uncertain and amount != terms.amount:
        raise Refusal(RefusalCode.AMOUNT_CHANGED)
    if not 0 <= amount <= terms.amount:
        raise Refusal(RefusalCode.AMOUNT_TOO_HIGH)
    if terms.is_partial and not reason.strip():
        raise Refusal(RefusalCode.BOOKS_LEFT_OUT)
    if terms.remedy == Review.Remedy.REPLACEMENT:
        return
    if not amount and (terms.copies or terms.warnings) and not reason.strip():
        raise Refusal(RefusalCode.ZERO_NEEDS_REASON)


def _save_remedy(review: Review, terms: ApprovalTerms) -> None:
    """An approval of another remedy is void, even for the same amount and books."""
    if (review.granted_remedy, review.refunded_shipping) != (terms.remedy, terms.shipping):
        review.approvals.all().delete()
        review.granted_remedy, review.refunded_shipping = terms.remedy, terms.shipping
        review.save(update_fields=["granted_remedy", "refunded_shipping"])


def _apply_approval(review: Review, amount: Decimal, copies: Mapping[int, int]) -> None:
    if refund := Refund.objects.filter(review=review).first():
        status = Refund.Status.DUE if amount else Refund.Status.WITHDRAWN
        transition_status(refund, status, amount=amount)
    get_review_handler(review.kind).apply(review, refund if amount else None, copies)


def reprice_reviews(order: Order, actor: Actor) -> None:
    """The order's amounts changed, so earlier approvals are void. The caller holds the locks."""
    for refund in order.refunds.filter(status=Refund.Status.AWAITING_REVIEW):
        assert refund.review is not None
        previous_amount, refund.amount = refund.amount, get_terms(refund.review).amount
        voided_count, _counts = refund.review.approvals.all().delete()
        if voided_count or refund.amount != previous_amount:
            refund.save(update_fields=["amount"])
            entry = build_order_entry(order, actor, AuditAction.REPRICE_REVIEW, refund=refund.pk)
            entry.arguments.update(was=str(previous_amount), approvals_voided=voided_count)
            entry.review, entry.amount = refund.review_id, refund.amount
            entry.result = AuditResult.REPRICED
            write_entry(entry)
    for review in order.reviews.filter(status__in=Review.UNDECIDED).exclude(granted_remedy=""):
        if voided_count := review.approvals.all().delete()[0]:
            entry = build_order_entry(order, actor, AuditAction.REPRICE_REVIEW, review=review.pk)
            entry.arguments["approvals_voided"], entry.result = voided_count, AuditResult.REPRICED
            write_entry(entry)


def decline_review(*, review: Review, reason: str, note: str = "", actor: Actor) -> None:
    """`reason` is shown to the customer; `note` stays with support."""
    with decide_review(review, actor, AuditAction.DECLINE_REVIEW) as entry:
        if not reason.strip():
            raise Refusal(RefusalCode.REASON_REQUIRED)
        entry.arguments.update(reason_length=len(reason), note_length=len(note))
        entry.result = AuditResult.DECLINED
        texts = {"decline_reason": reason, "internal_note": note}
        close_unapproved(review, Review.Status.DECLINED, decided_by_id=actor.user_id, **texts)


def withdraw_review(*, review: Review, actor: Actor, origin: Origin = NO_CARD) -> None:
    """By the customer, or by an agent at the customer's request."""
    with change_review(review, actor, AuditAction.WITHDRAW_REVIEW, ACT_FOR_CUSTOMER) as entry:
        entry.result, entry.card, entry.turn = AuditResult.WITHDRAWN, origin.card, origin.turn
        close_unapproved(review, Review.Status.WITHDRAWN)
