"""The buttons that change no order: a card from "My orders", Renew, and Keep."""

from collections.abc import Mapping
from uuid import UUID

from assistant.cards import current
from assistant.cards.kinds import get_kind
from assistant.cards.propose import evaluate_proposal, issue_card
from assistant.models import Card
from audit.codes import AuditAction, AuditResult
from audit.writer import Actor, Entry, write_entry
from bookstore.core.errors import Refusal, RefusalCode, audit_change
from bookstore.core.locks import lock_customer
from bookstore.core.pubsub import publish_update
from bookstore.orders.selectors import load_customer_snapshot


def offer_card(
    *, customer_id: int, number: str, kind: str, selected: Mapping[int, int] | None = None
) -> Card:
    """Issue the card that the assistant would propose, with no model and no rate limit."""
    entry = Entry(Actor("customer", customer_id), get_kind(kind).tool, customer_id=customer_id)
    with audit_change(entry):
        lock_customer(customer_id)
        customer = load_customer_snapshot(customer_id, [number])
        if not customer.orders:
            raise Refusal(RefusalCode.ORDER_NOT_FOUND, order=number)
        order = customer.orders[0]
        entry.order, entry.currency, entry.arguments = number, order.currency, {"order": number}
        if isinstance(proposal := evaluate_proposal(kind, order, customer, selected), Refusal):
            raise proposal
        card = issue_card(proposal, customer_id, None, None)
        current.describe_card(entry, card)
        publish_update(customer_id)
        return card


def renew_card(
    *, customer_id: int, card_id: UUID, selected: Mapping[int, int] | None = None
) -> Card:
    """Close a card, expired or not, and issue another from current data.

    The new card has the copies `selected`, by line id, or by default those of the old one.
    """
    card = get_own_card(customer_id, card_id, AuditAction.RENEW_CARD)
    entry = current.build_card_entry(Actor("customer", customer_id), AuditAction.RENEW_CARD, card)
    with audit_change(entry):
        lock_open_card(card)
        if selected is not None and not any(selected.values()):
            raise Refusal(RefusalCode.BAD_CANCELLED_BOOKS)
        customer = load_customer_snapshot(customer_id, [card.order.number] if card.order else [])
        if isinstance(proposal := current.evaluate_card(card, customer, selected), Refusal):
            raise proposal
        return current.replace_card(card, proposal, entry)


def dismiss_card(*, customer_id: int, card_id: UUID) -> Card:
    card = get_own_card(customer_id, card_id, AuditAction.DISMISS_CARD)
    entry = current.build_card_entry(Actor("customer", customer_id), AuditAction.DISMISS_CARD, card)
    with audit_change(entry):
        lock_open_card(card)
        current.close_card(card, Card.Status.DISMISSED)
        entry.result = AuditResult.DISMISSED
        return card


def get_own_card(customer_id: int, card_id: UUID, action: str) -> Card:
    """Another customer's card and a missing one get the same refusal, audited under `action`."""
    card = Card.objects.select_related("order").filter(id=card_id, customer_id=customer_id).first()
    if card is None:
        entry = Entry(Actor("customer", customer_id), action, customer_id=customer_id, card=card_id)
        entry.decision, entry.reason = "denied", RefusalCode.CARD_NOT_FOUND
        write_entry(entry)
        raise Refusal(RefusalCode.CARD_NOT_FOUND)
    return card


def lock_open_card(card: Card) -> None:
    # Every writer of cards takes this lock, so of two clicks the second finds the card closed.
    lock_customer(card.customer_id)
    card.refresh_from_db(fields=["status"])
    if card.status != Card.Status.OPEN:
        is_replaced = card.status == Card.Status.REPLACED
        raise Refusal(RefusalCode.REPLACED if is_replaced else RefusalCode.USED)
