"""What has become of the copies of an order that were cancelled, returned or reported."""

from collections import Counter, defaultdict

from django.utils.translation import gettext as _

from bookstore.core.action_kinds import ActionKind
from bookstore.models import Order, OrderLine, Refund, ReturnLine, Review

CLAIM_KINDS = (ActionKind.RETURN, ActionKind.PROBLEM)


def list_line_states(order: Order) -> list[tuple[OrderLine, list[str]]]:
    """Return each line of `order` with texts such as "1 refunded"."""
    counts: dict[int, Counter[str]] = defaultdict(Counter)
    books = ReturnLine.objects.filter(review__order=order, review__kind__in=CLAIM_KINDS)
    for book in books.select_related("review__refund"):
        if book.review.status in Review.UNDECIDED:
            is_return = book.review.kind == ActionKind.RETURN
            label = _("%(count)s in a return") if is_return else _("%(count)s reported")
            counts[book.line_id][label] += book.quantity
        elif book.review.status == Review.Status.APPROVED:
            counts[book.line_id][_get_settled_label(book.review)] += book.refunded
    undecided: Counter[int] = Counter()
    refunds = order.refunds.filter(status=Refund.Status.AWAITING_REVIEW)
    for copies in refunds.filter(kind=ActionKind.ITEM_CANCELLATION).values_list(
        "copies", flat=True
    ):
        undecided.update(dict(copies))

    rows = []
    for line in order.lines.all():
        states = counts[line.pk]
        states[_("%(count)s returned or reported")] = line.returned - states.total()
        states[_("%(count)s awaiting cancellation")] = undecided[line.pk]
        states[_("%(count)s cancelled")] = line.cancelled - undecided[line.pk]
        # The shop's count includes the copies that were refunded here.
        shop_count = line.refunded_quantity - line.cancelled - line.returned
        states[_("%(count)s refunded by the shop")] = shop_count
        rows.append((line, [label % {"count": n} for label, n in (+states).items()]))
    return rows


def _get_settled_label(review: Review) -> str:
    if review.is_replaced:
        return _("%(count)s with a replacement approved")
    refund = getattr(review, "refund", None)
    if refund and refund.status == Refund.Status.PAID:
        return _("%(count)s refunded")
    if refund and refund.status in Refund.OWED:
        return _("%(count)s with a refund owed")
    return _("%(count)s closed without a refund")
