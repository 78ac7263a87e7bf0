"""The sentences that explain an open card's button, for the page, the JSON API and MCP."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from django.conf import settings
from django.utils.translation import gettext_lazy as _

from assistant.cards.kinds import get_kind
from assistant.models import Card
from bookstore.core.money import format_money
from bookstore.core.review_reasons import ReviewReason
from bookstore.orders.selectors import load_shared_snapshot
from bookstore.orders.snapshots import CustomerSnapshot, OrderSnapshot

UNCLEAR_REFUNDS = _(
    "We can't see whether the shop has already refunded part of this order, "
    "so support has to check it."
)
OUTDATED_RECORD = _("Our record of this order may be out of date, so support has to check it.")
UNCLEAR_PRICES = _("We can't see exactly what was paid for each book, so support has to check it.")

# The customer's text for every review reason.
REASON_MESSAGES = {
    ReviewReason.RETURN: _("Support checks every return, and refunds you once the books are back."),
    ReviewReason.DIGITAL_ITEM: _(
        "This includes a digital item or a gift card, so support has to approve it."
    ),
    ReviewReason.LATE_RETURN: _("The return period has ended, so support has to approve it."),
    ReviewReason.PROBLEM: _("Support checks every problem report."),
    ReviewReason.OVER_LIMIT: _("This is over %(limit)s, so support has to approve it."),
    ReviewReason.OVER_DAILY_LIMIT: _(
        "This would take your refunds past %(limit)s in a day, so support has to approve it."
    ),
    ReviewReason.OVER_ADDRESS_LIMIT: _(
        "You have reached the daily limit for address changes, so support has to approve this one."
    ),
    # A card has this reason only if the stored address has no country.
    ReviewReason.COUNTRY_CHANGED: _(
        "We can't see which country this order is going to, so support has to approve "
        "a new address."
    ),
    ReviewReason.OTHER_CURRENCY: _(
        "This order is in another currency, so support has to approve it."
    ),
    ReviewReason.STALE_IMPORT: _(
        "This order may have shipped since we last heard, so support has to check it."
    ),
    ReviewReason.UNKNOWN_PAYMENT: _(
        "We can't see what was paid for this order, so support has to check it."
    ),
    ReviewReason.PAY_ON_DELIVERY: _(
        "This order seems to be paid on delivery, so support has to check what has been paid."
    ),
    ReviewReason.TOTAL_CHANGED: _(
        "The total of this order has changed, so support has to check what was paid."
    ),
    ReviewReason.SHOP_PENDING: _(
        "The shop has put this order or its payment on hold, so support has to check it."
    ),
    ReviewReason.PARTLY_PAID: _(
        "Only part of this order seems to be paid, so support has to check the refund."
    ),
    ReviewReason.UNKNOWN_REFUNDS: UNCLEAR_REFUNDS,
    ReviewReason.UNREAD_REFUND: UNCLEAR_REFUNDS,
    ReviewReason.UNVERIFIED_REFUND: UNCLEAR_REFUNDS,
    ReviewReason.REFUNDS_DECREASED: UNCLEAR_REFUNDS,
    ReviewReason.SHOP_REFUND: _("Support will check whether these books were already refunded."),
    ReviewReason.UNREAD_FULFILMENT: _(
        "Part of this order may have shipped already, so support has to check it."
    ),
    ReviewReason.CONTRADICTED: _(
        "The shop's record of this order differs from ours, so support has to check it."
    ),
    ReviewReason.LEGACY_IMPORT: OUTDATED_RECORD,
    ReviewReason.RESTORED: OUTDATED_RECORD,
    ReviewReason.UNEXPLAINED_DISCOUNT: UNCLEAR_PRICES,
    ReviewReason.UNKNOWN_PRICE: UNCLEAR_PRICES,
    ReviewReason.LINE_CHANGED: _(
        "The shop has changed the books on this order, so support has to check the refund."
    ),
}


@dataclass(frozen=True)
class CardTerms:
    # Why the request needs review.
    reasons: tuple[str, ...] = ()
    # The shop's own refunds, or the rule for another country.
    notes: tuple[str, ...] = ()
    # The order has doubts, so support determines the amount.
    is_amount_uncertain: bool = False

    @property
    def sentences(self) -> list[str]:
        return [*self.notes, *self.reasons]


class SelectedBook(NamedTuple):
    line: int
    title: str
    quantity: int


def get_selected_books(card: Card) -> list[SelectedBook]:
    """The copies that `card` acts on or preselects. For many cards, prefetch `order__lines`."""
    lines, counts = card.order.lines.all() if card.order else (), card.copies
    if get_kind(card.kind).is_whole_order_only:
        counts = {line.pk: line.quantity - line.cancelled for line in lines}
    return [
        SelectedBook(line.pk, line.title, counts[line.pk])
        for line in lines
        # An expired card was never validated against its order.
        if 0 < counts.get(line.pk, 0) <= line.quantity
    ]


def load_card_snapshot(cards: Sequence[Card]) -> CustomerSnapshot:
    """A snapshot with the orders of one customer's open and expired `cards`."""
    numbers = [card.order.number for card in cards if card.order and card.status == "open"]
    return load_shared_snapshot(cards[0].customer_id, numbers) if cards else CustomerSnapshot(())


def load_card_orders(cards: Sequence[Card]) -> dict[int | None, OrderSnapshot]:
    """The orders of one customer's open `cards`, by id."""
    return {order.id: order for order in load_card_snapshot(cards).orders}


def build_terms(card: Card, order: OrderSnapshot | None) -> CardTerms:
    """In the active language. Empty unless `card` is open and has an order."""
    if order is None or card.state != "open":
        return CardTerms()
    kind, policy = get_kind(card.kind), settings.POLICY
    warnings, note = kind.get_selection_warnings(order, card.copies), kind.get_note(card, order)
    messages = REASON_MESSAGES | kind.get_reason_messages(order)
    reasons = []
    for reason in map(ReviewReason, filter(None, [card.review_reason, *warnings])):
        is_daily = reason == ReviewReason.OVER_DAILY_LIMIT
        limit = policy.daily_limit if is_daily else policy.self_service_limit
        reasons.append(messages[reason] % {"limit": format_money(limit, policy.currency)})
    return CardTerms(tuple(dict.fromkeys(reasons)), (note,) if note else (), bool(warnings))
