from collections.abc import Mapping
from decimal import Decimal

from django.db.models import F, Sum
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from audit.codes import AuditAction, AuditResult
from audit.writer import Actor, Entry
from bookstore.core.action_kinds import ActionKind
from bookstore.core.errors import Refusal, RefusalCode
from bookstore.core.permissions import ACT_FOR_CUSTOMER, require_support
from bookstore.core.review_reasons import ReviewReason
from bookstore.models import Order, OrderLine, Refund, ReturnLine, Review, ShopEvent
from bookstore.orders.policy import Offer, get_return_amount, get_return_warnings
from bookstore.orders.return_policy import (
    get_arrived_copies,
    get_late_return_offer,
    get_return_offer,
    get_returnable_copies,
)
from bookstore.orders.selectors import get_last_restore_time, load_order_snapshot
from bookstore.orders.services.base import (
    NO_CARD,
    ChangeResult,
    Origin,
    change_order,
    transition_status,
)
from bookstore.orders.services.decisions import decide_review, get_return_value
from bookstore.orders.services.review_requests import (
    ApprovalTerms,
    ReviewHandler,
    ReviewStep,
    get_review_handler,
    open_review,
    settle_return_lines,
)
from bookstore.outbox.mail import enqueue_customer_mail
from bookstore.outbox.shop_events import enqueue_shop_event


def request_return(
    *, order: Order, copies: Mapping[int, int], note: str, actor: Actor, origin: Origin = NO_CARD
) -> ChangeResult:
    """Open a review for the return of `copies`, by line id."""
    with change_order(order, actor, AuditAction.CONFIRM_RETURN, origin) as entry:
        snapshot, now = load_order_snapshot(order), timezone.now()
        reason = get_return_offer(snapshot, now).review_reason
        copies = validate_copies(copies, get_returnable_copies(snapshot, now))
        offer = Offer(get_return_amount(snapshot, copies), reason)
        return open_copies_review(order, ActionKind.RETURN, offer, entry, origin, copies, note)


def request_late_return(
    *, order: Order, copies: Mapping[int, int], note: str, actor: Actor, origin: Origin = NO_CARD
) -> ChangeResult:
    """Support's exception to the return window. `note` is the reason, and is required."""
    with change_order(order, actor, AuditAction.CONFIRM_RETURN, origin) as entry:
        require_support(actor, order.customer_id, ACT_FOR_CUSTOMER)
        snapshot, now = load_order_snapshot(order), timezone.now()
        reason = get_late_return_offer(snapshot, now).review_reason
        copies = validate_copies(copies, get_arrived_copies(snapshot, now))
        if not note.strip():
            raise Refusal(RefusalCode.LATE_NEEDS_REASON)
        offer = Offer(get_return_amount(snapshot, copies), reason)
        return open_copies_review(order, ActionKind.RETURN, offer, entry, origin, copies, note)


def open_copies_review(
    order: Order,
    kind: str,
    offer: Offer,
    entry: Entry,
    origin: Origin,
    copies: Mapping[int, int],
    note: str,
    **details: object,
) -> ChangeResult:
    """`open_review`, which also reserves `copies` so that no other request can include them."""
    entry.amount = offer.amount
    entry.arguments.update(copies=copies, note_length=len(note))
    result = open_review(order, kind, offer, entry, origin, customer_note=note, **details)
    assert result.review is not None
    for line, count in copies.items():
        ReturnLine.objects.create(review=result.review, line_id=line, quantity=count)
        OrderLine.objects.filter(pk=line).update(returned=F("returned") + count)
    return result


def accept_return(*, review: Review, actor: Actor) -> None:
    """Send the customer the postal instructions. No money moves until the books arrive."""
    with decide_review(review, actor, AuditAction.ACCEPT_RETURN) as entry:
        if "accept" not in get_review_handler(review.kind).steps:
            raise Refusal(RefusalCode.ILLEGAL_MOVE)
        if review.reason == ReviewReason.LATE_RETURN and actor.user_id == review.started_by_id:
            raise Refusal(RefusalCode.OWN_REQUEST)
        transition_status(review, Review.Status.ACCEPTED, claimed_by=None)
        entry.result = AuditResult.ACCEPTED
        enqueue_customer_mail(f"{review.kind}_accepted", review.order, review)


def receive_return(*, review: Review, actor: Actor) -> None:
    with decide_review(review, actor, AuditAction.RECEIVE_RETURN) as entry:
        transition_status(
            review, Review.Status.RECEIVED, received_at=timezone.now(), reminded=False
        )
        entry.result = AuditResult.RECEIVED
        enqueue_customer_mail("return_received", review.order, review)


class ReturnReview(ReviewHandler):
    code = ActionKind.RETURN
    steps = {
        "accept": ReviewStep(
            accept_return,
            _("The return of order %(order)s is accepted. The customer gets the instructions."),
        ),
        "receive": ReviewStep(receive_return),
    }

    def get_terms(self, review: Review, copies: Mapping[int, int] | None) -> ApprovalTerms:
        order = load_order_snapshot(review.order)
        requested = dict(review.books.values_list("line", "quantity"))
        copies = validate_copies(requested if copies is None else copies, requested)
        refunded = ReturnLine.objects.filter(line__in=copies).order_by().values_list("line")
        amount = get_return_amount(order, copies, dict(refunded.annotate(Sum("refunded"))))
        warnings = get_return_warnings(order, copies)
        # A return that the backup lacks may have been paid outside the shop, unseen by any update.
        if (restored_at := get_last_restore_time()) and order.placed_at < restored_at:
            warnings.append(ReviewReason.RESTORED.value)
        return ApprovalTerms(amount, tuple(dict.fromkeys(warnings)), copies, copies != requested)

    def apply(self, review: Review, due: Refund | None, copies: Mapping[int, int]) -> None:
        settle_return_lines(review, copies)
        if due:
            enqueue_shop_event(ShopEvent.Kind.REFUND_DUE, review.order, due)
        enqueue_customer_mail("return_refunded", review.order, review)

    def check_approvable(self, review: Review) -> None:
        if review.status != Review.Status.RECEIVED:
            raise Refusal(RefusalCode.NOT_RECEIVED)

    def get_justified_amount(self, refund: Refund) -> Decimal:
        value = get_return_value(refund.review) if refund.review else refund.amount
        return min(refund.amount, value)


def validate_copies(copies: Mapping[int, int], limits: Mapping[int, int]) -> dict[int, int]:
    """Return the non-zero counts. Refuse if there is none, or one is outside its line's limit."""
    copies = {line: count for line, count in copies.items() if count}
    if not copies or any(not 0 < count <= limits.get(line, 0) for line, count in copies.items()):
        raise Refusal(RefusalCode.BAD_BOOKS)
    return copies
