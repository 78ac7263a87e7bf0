"""The answer to a question about refunds: their status, what they cover, and what happens next."""

from collections.abc import Iterator, Sequence
from decimal import Decimal

from django.conf import settings
from django.utils.translation import gettext as _

from assistant.cards.propose import Proposal
from assistant.cards.tool_proposals import evaluate_tool_proposal
from assistant.replies.orders import (
    format_copies,
    format_order_numbers,
    format_order_status,
    format_request_status,
)
from assistant.replies.proposals import describe_card
from assistant.replies.questions import build_next_steps
from assistant.replies.records import Records
from assistant.replies.reply import Part, build_list
from bookstore.core.action_kinds import ActionKind
from bookstore.core.money import format_money, price_copies
from bookstore.models import Order, Refund, Review
from bookstore.orders.notices import describe_shop_refund
from bookstore.orders.snapshots import OrderSnapshot


def render_refunds(orders: Sequence[OrderSnapshot], topic: str, records: Records) -> Iterator[Part]:
    """For `orders`, or for all if it is empty. Without a `topic`, only statuses are given."""
    numbers = [order.number for order in orders]
    requests = records.get_requests(numbers)
    items = [
        " ".join([format_request_status(request), *(_explain_request(request) if topic else ())])
        for request in requests
    ]
    for order in records.get_shop_refunded_orders(numbers):
        sentence = describe_shop_refund(order.number, order.refunded_elsewhere, order.currency)
        items.append(f"{sentence} {_explain_shop_refund(order)}" if topic else sentence)

    reviews = [r if isinstance(r, Review) else r.review for r in requests]
    is_accepted = any(review and review.status == Review.Status.ACCEPTED for review in reviews)
    if topic == "instructions" and not is_accepted:
        yield Part(
            _("Send books back only after support has accepted the return. Then:"),
            (str(settings.RETURN_INSTRUCTIONS),),
        )
    if items:
        yield build_list(_("Here is where your refunds and requests stand:"), items)
    card_items = [
        item
        for card in (records.open_cards if topic else ())
        if card.order and card.amount and (not numbers or card.order.number in numbers)
        if (item := describe_card(card, records))
    ]
    if card_items:
        yield Part(_("This still waits for you to press the button on its card:"), (*card_items,))
    elif not items:
        yield from _render_no_refund(orders, topic, records)


def _render_no_refund(
    orders: Sequence[OrderSnapshot], topic: str, records: Records
) -> Iterator[Part]:
    if not orders:
        yield Part(_("No refund or request has been made here."))
        return
    if topic == "amount" and len(orders) == 1:
        order, customer = orders[0], records.snapshot
        for tool, text in (
            (
                "preview_cancellation",
                _(
                    "A cancellation on order %(order)s would refund up to %(amount)s. "
                    "You have not asked for one."
                ),
            ),
            (
                "start_return",
                _(
                    "A return on order %(order)s would refund up to %(amount)s. "
                    "You have not asked for one."
                ),
            ),
        ):
            if isinstance(proposal := evaluate_tool_proposal(tool, order, customer), Proposal):
                amount = format_money(proposal.offer.amount, order.currency)
                choices = build_next_steps([tool], order, customer)
                yield Part(text % {"order": order.number, "amount": amount}, choices=choices)
                return
    text = _("No refund or request has been made here for %(orders)s.")
    subject = format_order_numbers([order.number for order in orders])
    yield Part(text % {"orders": subject}, tuple(map(format_order_status, orders)))


def _explain_request(request: Refund | Review) -> Iterator[str]:
    review = request if isinstance(request, Review) else request.review
    is_undecided = review is not None and review.status in Review.UNDECIDED
    if isinstance(request, Refund) and (is_undecided or request.status in Refund.OWED):
        if is_undecided and request.kind in (ActionKind.RETURN, ActionKind.PROBLEM):
            amount = format_money(request.amount, request.currency)
            yield _("The refund is up to %(amount)s.") % {"amount": amount}
        yield from _explain_amount(request)
    if review and review.status == Review.Status.ACCEPTED:
        yield str(settings.RETURN_INSTRUCTIONS)
    elif is_undecided:
        yield _("You will get an e-mail when support has decided.")


def _explain_amount(refund: Refund) -> Iterator[str]:
    order, counts = refund.order, dict(refund.copies)
    if refund.review and not counts:
        is_decided = refund.review.status == Review.Status.APPROVED
        books = refund.review.books.all()
        counts = {book.line_id: book.refunded if is_decided else book.quantity for book in books}
    if refund.kind == ActionKind.CANCELLATION:
        if refund.amount != order.total:
            text = _(
                "That is what was paid for the order, which comes to %(total)s, "
                "less any other refunds."
            )
            yield text % {"total": format_money(order.total, order.currency)}
            return
        counts = {line.id: line.quantity for line in order.lines.all()}
    if not (lines := [line for line in order.lines.all() if counts.get(line.id)]):
        return
    books_text = format_copies((line.title, counts[line.id]) for line in lines)
    yield _("It covers %(books)s.") % {"books": books_text}
    if order.shipping_total and all(line.total is not None for line in lines):
        value = sum(
            price_copies(line.total or Decimal(0), line.quantity, 0, counts[line.id])
            for line in lines
        )
        values = {"amount": format_money(order.shipping_total, order.currency)}
        if refund.amount <= value:
            yield _("The shipping charge of %(amount)s is not included.") % values
        elif refund.amount == value + order.shipping_total:
            yield _("That includes %(amount)s for shipping.") % values


def _explain_shop_refund(order: Order) -> str:
    lines = order.lines.all()
    everything = [(line.title, line.quantity) for line in lines]
    # The shop's count includes the copies that we refunded.
    copies = [
        (line.title, count)
        for line in lines
        if (count := line.refunded_quantity - line.cancelled - line.returned) > 0
    ]
    if copies or order.refunded_elsewhere >= order.total:
        return _("It covers %(books)s.") % {"books": format_copies(copies or everything)}
    text = _("The order contains %(books)s, and the shop has not said what the refund covers.")
    return text % {"books": format_copies(everything)}
