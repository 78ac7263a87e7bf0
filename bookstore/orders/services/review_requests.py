"""Opening and closing a review, with its hold and its refund. The caller holds the locks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, NamedTuple

from django.conf import settings
from django.db.models import F
from django.utils import timezone

from audit.codes import AuditResult
from audit.writer import Entry
from bookstore.core.action_kinds import ActionKind, load_registry
from bookstore.core.errors import Refusal, RefusalCode
from bookstore.models import Order, OrderLine, Refund, Review, ShopEvent
from bookstore.orders.policy import ZERO, Offer
from bookstore.orders.selectors import load_order_snapshot
from bookstore.orders.services.base import ChangeResult, Origin, transition_status
from bookstore.outbox.mail import enqueue_customer_mail, enqueue_support_mail
from bookstore.outbox.shop_events import enqueue_shop_event


@dataclass(frozen=True)
class ApprovalTerms:
    """What an approval would refund, given the order's current state."""

    amount: Decimal
    # Codes of the doubts about this refund, each of which the approver must acknowledge.
    warnings: tuple[str, ...] = ()
    # The copies to refund, by line id, and whether they exclude any that were requested.
    copies: Mapping[int, int] = field(default_factory=dict)
    is_partial: bool = False
    # A `Review.Remedy`, if the kind offers a choice. For a replacement, `amount` is its value.
    remedy: str = ""
    # The part of `amount` that is for shipping.
    shipping: Decimal = ZERO

    @property
    def is_amount_uncertain(self) -> bool:
        """With a warning, `amount` is only an upper bound, and the agent enters the refund."""
        return bool(self.warnings) and self.remedy != Review.Remedy.REPLACEMENT

    @property
    def books(self) -> list[list[int]]:
        """The copies, as an Approval stores them."""
        return [list(pair) for pair in sorted(self.copies.items())]


class ReviewStep(NamedTuple):
    """A button of the decision page that takes no form."""

    # Called with the keywords `review` and `actor`.
    run: Callable[..., None]
    # With a message, which may use %(order)s, the agent goes on to the next review.
    success_message: Any = ""


class ReviewHandler(ABC):
    """What differs between kinds of review. Each kind's service module defines a subclass."""

    code: ActionKind
    # A refund awaits review from the start.
    has_refund = True
    # The kind's own steps, by the button's value.
    steps: Mapping[str, ReviewStep] = {}

    @abstractmethod
    def get_terms(self, review: Review, copies: Mapping[int, int] | None) -> ApprovalTerms:
        """`copies` selects among the review's books. None selects all."""

    @abstractmethod
    def apply(self, review: Review, due: Refund | None, copies: Mapping[int, int]) -> None:
        """Execute an approved review, and request the payment of `due`."""

    def revert(self, review: Review) -> None:  # noqa: B027
        """Undo what the kind's own service did when it opened the unapproved `review`."""

    def get_resolutions(self, review: Review, terms: ApprovalTerms) -> dict[str, ApprovalTerms]:
        """The variants of `terms`, by code, of which the approver must choose one if any exist."""
        return {}

    def count_required_approvers(self, review: Review, amount: Decimal) -> int:
        if not self.has_refund:
            return 1
        order = load_order_snapshot(review.order)
        return int(settings.POLICY.count_required_approvers(order, amount))

    def check_approvable(self, review: Review) -> None:
        if review.holds_order and review.order.status != Order.Status.HELD:
            raise Refusal(RefusalCode.ILLEGAL_MOVE)

    def get_justified_amount(self, refund: Refund) -> Decimal:
        """The part of an approved `refund` that the order's current prices justify."""
        return refund.amount


def get_review_handler(kind: str) -> ReviewHandler:
    """Raises KeyError for an unknown `kind`."""
    handlers: dict[str, ReviewHandler] = load_registry(ReviewHandler, "bookstore.orders.services")
    return handlers[kind]


def open_review(
    order: Order, kind: str, offer: Offer, entry: Entry, origin: Origin, **details: object
) -> ChangeResult:
    assert entry.actor.user_id is not None
    review = order.reviews.create(
        kind=kind,
        customer_id=order.customer_id,
        reason=offer.review_reason,
        started_by_id=entry.actor.user_id,
        conversation=origin.conversation,
        **details,
    )
    if review.holds_order:
        transition_status(order, Order.Status.HELD)
        enqueue_shop_event(ShopEvent.Kind.HELD, order)
    if get_review_handler(kind).has_refund:
        entry.refund = create_refund(order, kind, offer, review).pk
    entry.review, entry.reason, entry.result = review.pk, review.reason, AuditResult.SENT_TO_REVIEW
    enqueue_customer_mail("review_opened", order, review)
    enqueue_support_mail("review_waiting", review)
    return ChangeResult(entry.result, review)


def create_refund(order: Order, kind: str, offer: Offer, review: Review | None = None) -> Refund:
    return order.refunds.create(
        customer_id=order.customer_id,
        review=review,
        kind=kind,
        route=offer.route,
        status=Refund.Status.AWAITING_REVIEW if review else Refund.Status.DUE,
        amount=offer.amount,
        currency=order.currency,
    )


def close_unapproved(review: Review, status: str, **changes: object) -> None:
    """End a review as declined, withdrawn or overtaken, and reverse `open_review`."""
    order = review.order
    transition_status(review, status, decided_at=timezone.now(), granted_remedy="", **changes)
    if refund := Refund.objects.filter(review=review).first():
        is_declined = status == Review.Status.DECLINED
        transition_status(
            refund, Refund.Status.DECLINED if is_declined else Refund.Status.WITHDRAWN
        )
    settle_return_lines(review, {})
    get_review_handler(review.kind).revert(review)
    if review.holds_order and order.status == Order.Status.HELD:
        release_order(order)
    enqueue_customer_mail(f"review_{status}", order, review)


def settle_return_lines(review: Review, refunded: Mapping[int, int]) -> None:
    """Record the copies refunded, by line id. Only the others can ever be in a return again."""
    for book in review.books.all():
        book.refunded = refunded.get(book.line_id, 0)
        book.save(update_fields=["refunded"])
        OrderLine.objects.filter(pk=book.line_id).update(returned=F("returned") - book.left_out)


def release_order(order: Order) -> None:
    transition_status(order, Order.Status.PROCESSING)
    enqueue_shop_event(ShopEvent.Kind.RELEASED, order)
