"""What a turn's cards offer, and why an order got no card."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from django.conf import settings
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from assistant.cards.kinds import find_kind_by_tool, get_kind, get_kinds
from assistant.cards.tool_proposals import evaluate_tool_proposal
from assistant.models import Card
from assistant.replies.orders import (
    format_copies,
    format_date,
    format_order_numbers,
    format_subject,
    format_titles,
    get_named_lines,
)
from assistant.replies.parcels import get_return_deadline, render_parcels
from assistant.replies.questions import build_next_steps
from assistant.replies.records import Records
from assistant.replies.reply import Part
from assistant.turns.outcomes import Outcome
from bookstore.core.action_kinds import ActionKind
from bookstore.core.errors import Refusal
from bookstore.core.money import format_money
from bookstore.models import OrderLine, Review
from bookstore.orders.snapshots import LineSnapshot, OrderSnapshot

# The tools to offer after each tool's refusal, if the policy allows them.
ALTERNATIVE_TOOLS = {
    "preview_cancellation": ("start_return", "withdraw_request"),
    "start_return": ("preview_cancellation", "report_problem"),
    "report_problem": ("preview_cancellation",),
    "change_address": ("preview_cancellation", "withdraw_request"),
}
# By line type. Each uses %(subject)s.
NOT_RETURNABLE: dict[str, object] = {
    OrderLine.Type.DIGITAL: gettext_lazy("%(subject)s is a digital item, so it can't be returned."),
    OrderLine.Type.GIFT_CARD: gettext_lazy("%(subject)s is a gift card, so it can't be returned."),
}


def render_offers(cards: Sequence[Card], records: Records | None) -> Iterator[Part]:
    """Based on the cards that exist, not on the worker's "offered" outcome.

    With `records`, each card's books and amount are listed.
    """
    groups: dict[tuple[str, str], list[Card]] = defaultdict(list)
    for card in cards:
        groups[card.kind, card.route].append(card)
    for code, kind in get_kinds().items():
        for route, sentence in kind.offered_messages.items():
            if group := groups.get((code, route)):
                numbers = [card.order.number for card in group if card.order]
                items = [item for c in group if records and (item := describe_card(c, records))]
                yield Part(sentence % {"orders": format_order_numbers(numbers)}, tuple(items))


def describe_card(card: Card, records: Records) -> str:
    """Empty unless `card` is open: only an open card's values have been validated."""
    if card.order is None or card.state != "open":
        return ""
    (order,), kind = records.get_orders([card.order.number]), get_kind(card.kind)
    copies = [(line.title, card.copies[line.id]) for line in get_named_lines(order, [*card.copies])]
    books = format_copies(copies) if copies else format_titles(order)
    sentences = [_("Order %(order)s: %(books)s.") % {"order": order.number, "books": books}]
    options = card.options if isinstance(card.options, dict) else {}
    if options.get("problem") in Review.Problem.values:
        label = Review.Problem(options["problem"]).label
        sentences.append(_("Problem: %(problem)s.") % {"problem": label})
    if options.get("remedy") == Review.Remedy.REPLACEMENT:
        sentences.append(_("You are asking for a replacement."))
    # The reply is stored, so it names no amount while the books are still to be chosen.
    elif card.amount and (kind.has_exact_amount or copies or len(order.lines) == 1):
        is_exact = kind.has_exact_amount and not kind.get_selection_warnings(order, card.copies)
        text = _("The refund is %(amount)s.") if is_exact else _("The refund is up to %(amount)s.")
        sentences.append(text % {"amount": format_money(card.amount, order.currency)})
    if card.kind == ActionKind.PROBLEM:
        sentences.append(_("You can attach photos on the card."))
    elif card.kind == ActionKind.RETURN:
        line_ids = card.copies or kind.get_eligible_copies(order)
        parcels = [s for s in order.shipments if not s.copies.keys().isdisjoint(line_ids)]
        deadlines = {get_return_deadline(order, parcel) for parcel in parcels}
        if len(deadlines) == 1 and (deadline := deadlines.pop()):
            text = _("You can ask for a return until %(date)s.")
            sentences.append(text % {"date": format_date(deadline)})
    return " ".join(sentences)


def render_refusal(order: OrderSnapshot, outcome: Outcome, records: Records) -> Iterator[Part]:
    """The policy's reason, what can be done instead, and where the books are."""
    tool, customer = outcome.tool, records.snapshot
    lines = get_named_lines(order, outcome.lines)
    selected = {line.id: line.unshipped or 1 for line in lines}
    refusal = find_kind_by_tool(tool) and evaluate_tool_proposal(tool, order, customer, selected)
    if not isinstance(refusal, Refusal):
        text = _("Order %(order)s has changed since you asked. Please ask again.")
        yield Part(text % {"order": order.number})
        return
    # The policy's message is about the order, whose other books may be in another state.
    reasons = [_explain_line(tool, order, line) or refusal.message for line in lines]
    sentences = [*dict.fromkeys(reasons or [refusal.message])]
    sentences += records.describe_shipments([order.number])
    choices = build_next_steps(ALTERNATIVE_TOOLS.get(tool, ()), order, customer)
    yield Part(" ".join(sentences), choices=choices)
    in_transit = [line for line in lines or order.lines if line.in_transit]
    if len(outcome.orders) == 1:
        yield from render_parcels(order, in_transit, "arrival", customer)


def _explain_line(tool: str, order: OrderSnapshot, line: LineSnapshot) -> str:
    """Why `tool` cannot act on `line`, or an empty string if the reason is not the line's."""
    text: object = ""
    if line.cancelled == line.quantity:
        text = _("%(subject)s is already cancelled, or waiting to be cancelled.")
    elif line.cancelled + line.returned == line.quantity:
        text = _("%(subject)s has already been returned, reported or refunded.")
    elif tool == "preview_cancellation":
        if not line.unshipped and line.type == OrderLine.Type.PHYSICAL:
            text = _(
                "%(subject)s has already shipped, so it can't be cancelled. "
                "You can return it within %(days)s days of delivery."
            )
    elif tool == "start_return" and line.type in NOT_RETURNABLE:
        text = NOT_RETURNABLE[line.type]
    elif not line.delivered and not line.in_transit:
        text = _("%(subject)s has not shipped yet. You can ask to cancel it instead.")
    elif tool == "start_return" and not line.delivered:
        text = _(
            "%(subject)s is still on its way. You can return it within %(days)s days of delivery."
        )
    subject = format_subject(order, [(line.title, 1)])
    return str(text) % {"subject": subject, "days": settings.POLICY.return_days}
