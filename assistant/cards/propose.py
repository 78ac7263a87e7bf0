"""Creating a card. It changes no order, so the agent worker and the web share this."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from uuid import UUID

from django.conf import settings
from django.db.models import F, Q, QuerySet
from django.utils import timezone

from assistant.cards.kinds import get_kind
from assistant.models import Card
from bookstore.core.action_kinds import ActionKind
from bookstore.core.errors import Refusal
from bookstore.core.prepared import (
    EqualsAny,
    PreparedQuery,
    insert_row,
    update_rows,
)
from bookstore.orders.policy import ZERO, Offer
from bookstore.orders.snapshots import CustomerSnapshot, OrderSnapshot

# Each can replace the other, so a customer has one open card of these kinds for an order.
CANCELLATION_KINDS = (ActionKind.CANCELLATION, ActionKind.ITEM_CANCELLATION)


@dataclass(frozen=True)
class Proposal:
    kind: str
    order: OrderSnapshot | None = None
    offer: Offer = Offer(ZERO)  # noqa: RUF009
    # The copies that the card acts on or preselects, by line id.
    selected: Mapping[int, int] = field(default_factory=dict)
    # Other preselected form values, as codes.
    options: Mapping[str, str] = field(default_factory=dict)

    @property
    def contents(self) -> str:
        """A digest of the currency and books on the card.

        Open cards store it, so a change of this format needs a data migration.
        """
        shown: list[object] = []
        if self.order:
            shown.append(self.order.currency)
            for line in self.order.lines:
                has_price = get_kind(self.kind).shows_prices and line.total is not None
                price = f"{line.total:.2f}" if has_price else None
                shown.append([line.id, line.title, line.quantity, line.returned, price])
                if line.cancelled:
                    shown.append(line.cancelled)
        if self.selected or self.options:
            shown.append([sorted(self.selected.items()), sorted(self.options.items())])
        return hashlib.sha256(json.dumps(shown).encode()).hexdigest()

    def is_shown_by(self, card: Card) -> bool:
        return card.offer == self.offer and self.has_subject_of(card)

    def has_subject_of(self, card: Card) -> bool:
        """Whether `card` equals this proposal in all but the offer."""
        pairs = sorted(map(list, self.selected.items()))
        stored = (card.kind, card.contents, card.selected, card.options)
        return stored == (self.kind, self.contents, pairs, dict(self.options))


def evaluate_proposal(
    kind: str,
    order: OrderSnapshot,
    customer: CustomerSnapshot,
    selected: Mapping[int, int] | None = None,
    options: Mapping[str, str] | None = None,
) -> Proposal | Refusal:
    """The policy's current offer for `order`, or its refusal. An unknown `kind` raises KeyError.

    An item cancellation of all that is left of an order gives a proposal of kind cancellation.
    """
    selected = {line_id: count for line_id, count in (selected or {}).items() if count}
    card_kind = get_kind(kind).resolve_kind(order, selected)
    if card_kind.code != kind:
        kind, selected = card_kind.code, {}
    try:
        offer = card_kind.get_selection_offer(order, customer, selected)
        options = card_kind.resolve_options(order, customer, options or {})
    except Refusal as refusal:
        return refusal
    return Proposal(kind, order, offer, selected, options)


def get_slot_kinds(kind: str) -> tuple[str, ...]:
    """The kinds whose cards replace a card of `kind`. The first names their slot."""
    return CANCELLATION_KINDS if kind in CANCELLATION_KINDS else (kind,)


@PreparedQuery
def _fetch_open_card_ids(
    customer_id: int, order_id: int | None, kinds: list[str]
) -> QuerySet[Card, UUID]:
    cards = Card.objects.filter(Q(order=order_id), customer_id=customer_id, status=Card.Status.OPEN)
    return cards.filter(EqualsAny(F("kind"), kinds)).values_list("id", flat=True)


def issue_card(
    proposal: Proposal, customer_id: int, conversation_id: UUID | None, turn_id: UUID | None
) -> Card:
    """Replace any open card for the same order and kind. The caller holds the customer's lock."""
    order_id = proposal.order.id if proposal.order else None
    for card_id in _fetch_open_card_ids(customer_id, order_id, [*get_slot_kinds(proposal.kind)]):
        update_rows(Card, {"id": card_id, "status": Card.Status.OPEN}, status=Card.Status.REPLACED)
    card = Card(
        customer_id=customer_id,
        order_id=order_id,
        kind=proposal.kind,
        conversation_id=conversation_id,
        turn_id=turn_id,
        amount=proposal.offer.amount,
        review_reason=proposal.offer.review_reason,
        contents=proposal.contents,
        selected=sorted(map(list, proposal.selected.items())),
        options=dict(proposal.options),
        expires_at=timezone.now() + timedelta(seconds=settings.CARD_SECONDS),
    )
    return insert_row(card)
