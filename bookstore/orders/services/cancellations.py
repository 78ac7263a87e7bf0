from collections.abc import Mapping

from django.conf import settings
from django.utils import timezone

from audit.codes import AuditAction, AuditResult
from audit.writer import Actor
from bookstore.core.action_kinds import ActionKind
from bookstore.core.errors import Refusal, RefusalCode
from bookstore.models import Order, Refund, Review, ShopEvent
from bookstore.orders.policy import Offer, get_order_warnings, get_refundable_amount
from bookstore.orders.selectors import load_customer_snapshot, load_order_snapshot
from bookstore.orders.services.base import (
    NO_CARD,
    ChangeResult,
    Origin,
    change_order,
    transition_status,
)
from bookstore.orders.services.review_requests import (
    ApprovalTerms,
    ReviewHandler,
    create_refund,
    open_review,
)
from bookstore.outbox.mail import enqueue_mail
from bookstore.outbox.shop_events import enqueue_shop_event


def cancel_order(
    *, order: Order, shown: Offer, actor: Actor, origin: Origin = NO_CARD
) -> ChangeResult:
    """Execute `shown`: cancel the order and request its refund, or hold it for review."""
    with change_order(order, actor, AuditAction.CONFIRM_CANCELLATION, origin) as entry:
        entry.amount = shown.amount
        customer, now = load_customer_snapshot(order.customer_id, [order.number]), timezone.now()
        offer = settings.POLICY.get_cancellation_offer(
            customer.orders[0], customer.self_served_today, now
        )
        if not offer.honours(shown):
            raise Refusal(RefusalCode.OFFER_CHANGED, order=order.number)
        if shown.review_reason:
            offer = Offer(offer.amount, offer.review_reason or shown.review_reason)
            return open_review(order, ActionKind.CANCELLATION, offer, entry, origin)

        refund = create_refund(order, ActionKind.CANCELLATION, offer) if offer.amount else None
        mark_cancelled(order, refund)
        entry.result, entry.refund = AuditResult.CANCELLED, refund.pk if refund else None
        entry.approved_by = [actor.user_id] if actor.user_id else []
        return ChangeResult(entry.result)


def mark_cancelled(order: Order, due: Refund | None, review: Review | None = None) -> None:
    """The caller holds the locks, and has checked the policy or the approvals."""
    transition_status(order, Order.Status.CANCELLED, cancelled_at=timezone.now())
    enqueue_shop_event(ShopEvent.Kind.CANCELLED, order)
    if due:
        enqueue_shop_event(ShopEvent.Kind.REFUND_DUE, order, due)
    # The order may also have refunds for single copies, so the mail names this one.
    refund_id = str(due.pk if due else 0)
    enqueue_mail("order_cancelled", order.customer_id, order=order, review=review, refund=refund_id)


class CancellationReview(ReviewHandler):
    code = ActionKind.CANCELLATION

    def get_terms(self, review: Review, copies: Mapping[int, int] | None) -> ApprovalTerms:
        order = load_order_snapshot(review.order)
        return ApprovalTerms(get_refundable_amount(order), tuple(get_order_warnings(order)))

    def apply(self, review: Review, due: Refund | None, copies: Mapping[int, int]) -> None:
        mark_cancelled(review.order, due, review)
