"""What happens on Confirm: the only code in which a card becomes a change."""

from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.utils.translation import get_language

from assistant.cards import current
from assistant.cards.buttons import get_own_card, lock_open_card
from assistant.cards.forms import CardInput
from assistant.cards.handlers import Action, get_handler
from assistant.cards.kinds import get_kind
from assistant.models import Card
from audit.writer import Actor, write_entry
from bookstore.core.errors import Refusal, RefusalCode
from bookstore.integrations.connectors.refresh import reread_order
from bookstore.models import Customer
from bookstore.orders.services.base import ChangeResult, Origin, lock_order


def confirm_card(*, customer_id: int, card_id: UUID, card_input: CardInput | None = None) -> str:
    """Execute exactly what the card shows, once. Returns the outcome's code, or raises Refusal."""
    kind = Card.objects.filter(id=card_id).values_list("kind", flat=True).first()
    action = f"confirm_{kind or 'card'}"
    card = get_own_card(customer_id, card_id, action)
    actor = Actor("customer", customer_id)

    # Before any lock is taken, since the shop worker needs the order's.
    is_reread = _requires_reread(card)
    is_confirmed = reread_order(card.order) if is_reread and card.order else True

    # A refusal is raised only after the commit, which keeps its audit entry and any new card.
    with transaction.atomic():
        result = _confirm_locked_card(card, actor, action, card_input or {})
        current.refresh_cards(customer_id)
    if not isinstance(result, Refusal):
        return result.outcome
    if is_reread and result.code == RefusalCode.REPLACED:
        # The customer is told what the shop has just reported, such as a shipment.
        (proposal,) = current.get_current_proposals(customer_id, [card])
        if isinstance(proposal, Refusal):
            raise proposal
        if not is_confirmed:
            raise Refusal(RefusalCode.SHOP_UNREACHABLE)
    raise result


def _requires_reread(card: Card) -> bool:
    """Whether confirming `card` would change, without review, an order that a connector reads."""
    is_self_service = card.state == "open" and card.order and not card.review_reason
    return bool(settings.CONNECTOR and is_self_service and get_handler(card.kind).changes_order)


def _confirm_locked_card(
    card: Card, actor: Actor, action: str, card_input: CardInput
) -> ChangeResult | Refusal:
    try:
        _validate_card(card, card_input)
    except Refusal as refusal:
        entry = current.build_card_entry(actor, action, card)
        entry.decision, entry.reason = "denied", refusal.code
        write_entry(entry)
        return refusal
    handler, origin = get_handler(card.kind), Origin(card.id, card.turn_id, card.conversation_id)
    request = Action(card.order, card.offer, card_input, actor, origin, card.copies, card.options)
    try:
        result = handler.execute(request)
    except Refusal as refusal:
        return refusal
    card.review = result.review
    current.close_card(card, Card.Status.CONFIRMED)
    _save_language(card)
    return result


def _validate_card(card: Card, card_input: CardInput) -> None:
    lock_open_card(card)
    if card.state == "expired":
        raise Refusal(RefusalCode.EXPIRED)
    if card.order:
        lock_order(card.order)
    (proposal,) = current.get_current_proposals(card.customer_id, [card])
    if (
        isinstance(proposal, Refusal)
        or not proposal.has_subject_of(card)
        or not proposal.offer.honours(card.offer)
    ):
        raise Refusal(RefusalCode.REPLACED)
    requested = {line: count for line, count in card_input.get("copies", {}).items() if count}
    if get_kind(card.kind).requires_selection and requested and requested != card.copies:
        raise Refusal(RefusalCode.SELECTION_DIFFERS)
    get_handler(card.kind).validate_input(card_input)


def _save_language(card: Card) -> None:
    """Mail about this request uses the language in which the customer made it."""
    language = card.turn.language if card.turn else (get_language() or settings.LANGUAGE_CODE)[:2]
    customers = Customer.objects.filter(pk=card.customer_id)
    customers.exclude(language=language).update(language=language)
