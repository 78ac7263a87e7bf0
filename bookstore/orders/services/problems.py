"""Problem reports. A report has no refund until support chooses one as its remedy."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from decimal import Decimal

from django.conf import settings
from django.db.models import QuerySet, Sum
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from audit.codes import AuditAction
from audit.writer import Actor
from bookstore.core.action_kinds import ActionKind
from bookstore.core.errors import Refusal, RefusalCode
from bookstore.models import Order, Photo, Refund, ReturnLine, Review, ShopEvent
from bookstore.orders.policy import ZERO, Offer, get_refundable_amount, get_return_amount
from bookstore.orders.problem_policy import (
    covers_whole_order,
    get_claimable_copies,
    get_problem_offer,
    get_shipping_cost,
)
from bookstore.orders.selectors import load_order_snapshot
from bookstore.orders.services.base import NO_CARD, ChangeResult, Origin, change_order
from bookstore.orders.services.decisions import get_return_value
from bookstore.orders.services.returns import (
    ReturnReview,
    accept_return,
    open_copies_review,
    receive_return,
    validate_copies,
)
from bookstore.orders.services.review_requests import ApprovalTerms, ReviewStep, settle_return_lines
from bookstore.orders.snapshots import OrderSnapshot
from bookstore.outbox.mail import enqueue_customer_mail
from bookstore.outbox.shop_events import enqueue_shop_event

Problem, Remedy = Review.Problem, Review.Remedy


def report_problem(
    *,
    order: Order,
    copies: Mapping[int, int],
    problem: str,
    remedy: str,
    note: str = "",
    photos: Sequence[bytes] = (),
    actor: Actor,
    origin: Origin = NO_CARD,
) -> ChangeResult:
    """Open a review for `copies`, by line id. `photos` are results of `reencode_photo`."""
    with change_order(order, actor, AuditAction.CONFIRM_PROBLEM, origin) as entry:
        if problem not in Problem or remedy not in Remedy:
            raise Refusal(RefusalCode.PROBLEM_REQUIRED)
        snapshot, now = load_order_snapshot(order), timezone.now()
        copies = validate_copies(copies, get_claimable_copies(snapshot, now))
        reason = get_problem_offer(snapshot, now, copies, problem).review_reason
        offer = Offer(get_return_amount(snapshot, copies), reason)
        choices = {"problem": problem, "remedy": remedy}
        entry.arguments.update(choices, photo_count=len(photos))
        result = open_copies_review(
            order, ActionKind.PROBLEM, offer, entry, origin, copies, note, **choices
        )
        Photo.objects.bulk_create(Photo(review=result.review, data=data) for data in photos)
        return result


def ask_for_books(*, review: Review, actor: Actor) -> None:
    if not review.has_books_to_send_back:
        raise Refusal(RefusalCode.ILLEGAL_MOVE)
    accept_return(review=review, actor=actor)


class ProblemReview(ReturnReview):
    code = ActionKind.PROBLEM
    has_refund = False
    steps = {
        "accept": ReviewStep(
            ask_for_books, _("The customer is asked to send back the books of order %(order)s.")
        ),
        "receive": ReviewStep(receive_return),
    }

    def get_resolutions(self, review: Review, terms: ApprovalTerms) -> dict[str, ApprovalTerms]:
        order, approved = load_order_snapshot(review.order), _get_approved_claims(review)
        refunded_shipping = approved.aggregate(sum=Sum("refunded_shipping", default=ZERO))["sum"]
        shipping = min(
            get_shipping_cost(order) - refunded_shipping,
            get_refundable_amount(order) - terms.amount,
        )
        refund = replace(terms, remedy=Remedy.REFUND)
        resolutions = {"refund": refund}
        if shipping > 0:
            if _is_whole_order_lost(review, order, terms.copies):
                resolutions.clear()
            resolutions["refund_with_shipping"] = replace(
                refund, amount=terms.amount + shipping, shipping=shipping
            )
        value = _get_replacement_value(order, terms.copies)
        return resolutions | {
            "replacement": replace(terms, amount=value, remedy=Remedy.REPLACEMENT)
        }

    def count_required_approvers(self, review: Review, amount: Decimal) -> int:
        """Earlier replacements count like refunds, so that splitting a claim avoids no approver."""
        order = load_order_snapshot(review.order)
        replacements = _get_approved_claims(review).filter(granted_remedy=Remedy.REPLACEMENT)
        amount += _get_replacement_value(order, _count_compensated_copies(replacements))
        return int(settings.POLICY.count_required_approvers(order, amount))

    def apply(self, review: Review, due: Refund | None, copies: Mapping[int, int]) -> None:
        settle_return_lines(review, copies)
        if review.is_replaced:
            pairs = [list(pair) for pair in sorted(copies.items())]
            enqueue_shop_event(ShopEvent.Kind.REPLACEMENT_DUE, review.order, copies=pairs)
        elif due:
            enqueue_shop_event(ShopEvent.Kind.REFUND_DUE, review.order, due)
        enqueue_customer_mail("problem_resolved", review.order, review)

    def check_approvable(self, review: Review) -> None:
        if review.status == Review.Status.ACCEPTED:
            raise Refusal(RefusalCode.NOT_RECEIVED)
        # Its refund covered every copy.
        if review.order.status == Order.Status.CANCELLED:
            raise Refusal(RefusalCode.ALREADY_CANCELLED, order=review.order.number)

    def get_justified_amount(self, refund: Refund) -> Decimal:
        assert refund.review is not None
        return min(refund.amount, get_return_value(refund.review) + refund.review.refunded_shipping)


def _get_approved_claims(review: Review) -> QuerySet[Review]:
    return review.order.reviews.filter(kind=ActionKind.PROBLEM, status=Review.Status.APPROVED)


def _count_compensated_copies(reviews: QuerySet[Review]) -> Counter[int]:
    books = ReturnLine.objects.filter(review__in=reviews).order_by().values_list("line")
    return Counter(dict(books.annotate(Sum("refunded"))))


def _get_replacement_value(order: OrderSnapshot, copies: Mapping[int, int]) -> Decimal:
    """The price of `copies`, regardless of what was paid or refunded."""
    return get_return_amount(replace(order, paid=None, refunded=ZERO), copies, {})


def _is_whole_order_lost(review: Review, order: OrderSnapshot, copies: Mapping[int, int]) -> bool:
    """Each lost parcel of an order may have had its own report."""
    earlier = _get_approved_claims(review).filter(
        problem=Problem.NOT_RECEIVED, granted_remedy=Remedy.REFUND
    )
    lost_copies = _count_compensated_copies(earlier) + Counter(copies)
    return review.problem == Problem.NOT_RECEIVED and covers_whole_order(order, lost_copies)
