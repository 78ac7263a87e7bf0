"""Keeps open cards current. The web validates each against its order before rendering it."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from assistant.cards.propose import Proposal, evaluate_proposal, issue_card
from assistant.models import Card
from audit.codes import AuditAction, AuditResult
from audit.writer import SYSTEM, Actor, Entry, write_entry
from bookstore.core.errors import Refusal
from bookstore.core.locks import lock_customer
from bookstore.core.prepared import PreparedQuery
from bookstore.core.pubsub import publish_update
from bookstore.orders.selectors import (
    discard_shared_snapshots,
    load_customer_snapshot,
    load_shared_snapshot,
)
from bookstore.orders.snapshots import CustomerSnapshot


def _filter_open_cards(customer_id: int, now: datetime) -> QuerySet[Card]:
    cards = Card.objects.filter(
        customer_id=customer_id, status=Card.Status.OPEN, expires_at__gt=now
    )
    return cards.select_related("order").order_by("created_at", "id")


_fetch_open_cards = PreparedQuery(_filter_open_cards)


def get_open_cards(customer_id: int) -> QuerySet[Card]:
    return _filter_open_cards(customer_id, timezone.now())


def load_open_cards(customer_id: int) -> list[Card]:
    return _fetch_open_cards(customer_id, timezone.now())


def get_current_proposals(customer_id: int, cards: Sequence[Card]) -> list[Proposal | Refusal]:
    """For each card, the proposal from current data, or the refusal."""
    customer = load_customer_snapshot(customer_id, get_order_numbers(cards))
    return [evaluate_card(card, customer) for card in cards]


def get_order_numbers(cards: Sequence[Card]) -> set[str]:
    return {card.order.number for card in cards if card.order}


def evaluate_card(
    card: Card, customer: CustomerSnapshot, selected: Mapping[int, int] | None = None
) -> Proposal | Refusal:
    """`selected` overrides the card's own selection."""
    if not card.order_id:
        return Proposal(card.kind)
    order = next(order for order in customer.orders if order.id == card.order_id)
    return evaluate_proposal(card.kind, order, customer, selected or card.copies, card.form_options)


def refresh_cards(customer_id: int) -> None:
    """Replace the customer's open cards whose proposal has changed."""
    # Usually none is stale, and reading needs no lock.
    if not _find_stale_cards(customer_id):
        return
    with transaction.atomic():
        lock_customer(customer_id)
        discard_shared_snapshots()
        for card, proposal in _find_stale_cards(customer_id):
            entry = build_card_entry(SYSTEM, AuditAction.REPLACE_CARD, card)
            if isinstance(proposal, Refusal):
                close_card(card, Card.Status.REPLACED)
                entry.reason, entry.result = proposal.code, AuditResult.CLOSED
            else:
                replace_card(card, proposal, entry)
            write_entry(entry)


def _find_stale_cards(customer_id: int) -> list[tuple[Card, Proposal | Refusal]]:
    return filter_stale_cards(customer_id, load_open_cards(customer_id))


def filter_stale_cards(
    customer_id: int, cards: Sequence[Card]
) -> list[tuple[Card, Proposal | Refusal]]:
    """The open `cards` whose proposal has changed, each with its current proposal or refusal."""
    cards = [card for card in cards if card.state == "open"]
    customer = load_shared_snapshot(customer_id, get_order_numbers(cards))
    proposals = [evaluate_card(card, customer) for card in cards]
    return [
        (card, proposal)
        for card, proposal in zip(cards, proposals, strict=True)
        if isinstance(proposal, Refusal) or not proposal.is_shown_by(card)
    ]


def close_card(card: Card, status: str) -> None:
    card.status = status
    card.save(update_fields=["status", "review"])
    publish_update(card.customer_id)


def build_card_entry(actor: Actor, action: str, card: Card) -> Entry:
    entry = Entry(actor, action, customer_id=card.customer_id, turn=card.turn_id, card=card.id)
    if card.order:
        entry.order, entry.currency = card.order.number, card.order.currency
        entry.amount = card.amount
        entry.arguments["order"] = card.order.number
    return entry


def describe_card(entry: Entry, card: Card) -> None:
    """Record a newly issued `card` in `entry`."""
    entry.card, entry.amount = card.id, card.amount
    entry.reason, entry.result = card.review_reason, AuditResult.CARD
    if card.copies:
        entry.arguments["copies"] = card.copies


def replace_card(card: Card, proposal: Proposal, entry: Entry) -> Card:
    close_card(card, Card.Status.REPLACED)
    replacement = issue_card(proposal, card.customer_id, card.conversation_id, card.turn_id)
    describe_card(entry, replacement)
    entry.arguments["replaces"] = str(card.id)
    return replacement
