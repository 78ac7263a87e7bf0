"""A turn's input as it is stored, and the context that the tiers and the tools get from it."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from assistant.agent.dialogue import build_state, parse_memory
from assistant.dialogue.state import Memory
from assistant.dialogue.steps import Context
from assistant.models import Card, Switch, Turn
from assistant.nlu.language import detect_language
from assistant.tools.base import PastTurn
from assistant.tools.registry import get_enabled_tools
from assistant.turns.outcomes import Outcome, parse_outcomes
from bookstore.accounts.snapshot_reader import read_snapshot
from bookstore.core.masking import mask_personal_data
from bookstore.core.prepared import PreparedQuery
from bookstore.orders.snapshots import CustomerSnapshot

HISTORY_LENGTH = 4


@dataclass(frozen=True)
class TurnInput:
    id: UUID
    conversation_id: UUID
    customer_id: int
    created_at: datetime
    text: str = field(repr=False)
    preset: list[dict[str, Any]]
    language: str
    token_budget: int
    queue: str
    # The text and outcomes of the conversation's previous turns, oldest first.
    history: list[tuple[str, list[Outcome]]] = field(repr=False)
    memory: Memory = field(repr=False)
    # The conversation's, oldest first.
    open_cards: list[Card]
    disabled_switches: set[str]
    is_guest: bool = False

    @property
    def age_seconds(self) -> float:
        return (timezone.now() - self.created_at).total_seconds()


@PreparedQuery
def _fetch_turn(turn_id: UUID) -> Any:
    return Turn.objects.filter(id=turn_id).values(
        *("id", "conversation_id", "customer_id", "created_at"),
        *("text", "preset", "language", "token_budget", "is_guest", "queue"),
    )


@PreparedQuery
def _fetch_previous_turns(conversation_id: UUID, turn_id: UUID) -> QuerySet[Turn, Any]:
    turns = Turn.objects.filter(conversation_id=conversation_id).exclude(id=turn_id)
    newest = turns.order_by("-created_at")[:HISTORY_LENGTH]
    return newest.values_list("text", "outcomes", "dialogue")


@PreparedQuery
def _fetch_open_cards(conversation_id: UUID, now: datetime) -> QuerySet[Card]:
    cards = Card.objects.filter(conversation_id=conversation_id, status=Card.Status.OPEN)
    return (
        cards.filter(expires_at__gt=now)
        .only("kind", "order", "selected")
        .order_by("created_at", "id")
    )


def load_turn_input(turn_id: UUID) -> TurnInput:
    (row,) = _fetch_turn(turn_id)
    rows = _fetch_previous_turns(row["conversation_id"], turn_id)[::-1]
    cards = _fetch_open_cards(row["conversation_id"], timezone.now())
    # Only the model reads earlier messages, and masking them is slow.
    has_texts = row["queue"] == Turn.Queue.MODEL
    history = [(text if has_texts else "", parse_outcomes(outcomes)) for text, outcomes, _ in rows]
    memory = parse_memory([dialogue for *_, dialogue in rows])
    return TurnInput(
        **row,
        history=history,
        memory=memory,
        open_cards=cards,
        disabled_switches=Switch.fetch_disabled_names(),
    )


def build_context(turn: TurnInput, token: str) -> Context:
    # A guest has no orders, and the Orders API refuses a guest's token.
    snapshot = CustomerSnapshot(()) if turn.is_guest else read_snapshot(token, turn.customer_id)
    numbers = {order.number for order in snapshot.orders}
    text = mask_personal_data(turn.text, numbers)
    titles = (title for order in snapshot.orders for title in order.titles)
    return Context(
        snapshot,
        text,
        turn.language if turn.preset else detect_language(text, turn.language, titles),
        [_build_past_turn(*previous, numbers) for previous in turn.history],
        state=build_state(snapshot, turn.open_cards, turn.memory),
        tools=get_enabled_tools(turn.disabled_switches),
        tool_choice=settings.TOOL_CHOICE,
        is_guest=turn.is_guest,
    )


def _build_past_turn(text: str, outcomes: list[Outcome], own_numbers: set[str]) -> PastTurn:
    questions = [outcome for outcome in outcomes if outcome.code == "which_order"]
    outcomes = questions[-1:] or outcomes
    return PastTurn(
        text=text and mask_personal_data(text, own_numbers),
        tool=next((outcome.tool for outcome in reversed(outcomes) if outcome.tool), None),
        orders=tuple(dict.fromkeys(number for outcome in outcomes for number in outcome.orders)),
        asked=bool(questions),
    )
