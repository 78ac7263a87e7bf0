"""What the assistant knows about a conversation when a message arrives."""

from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum, auto
from typing import TYPE_CHECKING, Any

from assistant.dialogue.commands import CARD_KINDS, Command, FrozenModel, Intent, ToolName, get_tool

if TYPE_CHECKING:
    from bookstore.orders.snapshots import OrderSnapshot, RequestSnapshot


class DialogueContext(StrEnum):
    """The summary of the state that the intent classifier sees."""

    START = auto()
    ORDER = auto()
    REFUND = auto()
    HELP = auto()
    PRODUCT = auto()
    # The last request's card is open: a cancellation, or a card of another kind.
    CANCELLATION = auto()
    CARD = auto()
    # The last request's card was confirmed or sent to support.
    REQUEST = auto()
    QUESTION = auto()


READ_CONTEXTS: dict[ToolName | None, DialogueContext] = {
    ToolName.GET_MY_ORDERS: DialogueContext.ORDER,
    ToolName.CHECK_REFUNDS: DialogueContext.REFUND,
    ToolName.SEARCH_HELP: DialogueContext.HELP,
    ToolName.FIND_BOOKS: DialogueContext.PRODUCT,
}


class QuestionKind(StrEnum):
    WHICH_ORDER = auto()
    WHICH_BOOK = auto()
    # "Do you want to ...?", which "yes" answers.
    CONFIRM_INTENT = auto()


class Question(FrozenModel):
    kind: QuestionKind
    # What the answer completes.
    command: Command
    numbers: tuple[str, ...] = ()
    titles: tuple[str, ...] = ()


class PlannedCall(FrozenModel):
    tool: ToolName
    arguments: dict[str, Any] = {}
    # Answers `Command.alternative_intent`. Omit its reply if the tool finds nothing.
    is_supplementary: bool = False


class Memory(FrozenModel):
    """Stored with each turn as JSON. The next turn's state starts from the latest one."""

    # The last request that a tool served.
    intent: Intent | None = None
    # The orders, books, product and article in focus.
    numbers: tuple[str, ...] = ()
    titles: tuple[str, ...] = ()
    sku: str | None = None
    article: int | None = None
    # The orders of the last list or question, in the order shown.
    listed_numbers: tuple[str, ...] = ()
    question: Question | None = None
    # A digest of the last reply's content, and how many times it has been repeated.
    reply_digest: str = ""
    repeat_count: int = 0
    miss_count: int = 0


@dataclass(frozen=True)
class OpenCard:
    id: Any
    kind: str
    # None for a hand-over.
    number: str | None
    # The selected quantity by title.
    books: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class DialogueState:
    # In the shop's time zone.
    now: datetime
    # Newest first.
    orders: tuple[OrderSnapshot, ...] = ()
    requests: tuple[RequestSnapshot, ...] = ()
    # Oldest first.
    open_cards: tuple[OpenCard, ...] = ()
    memory: Memory = field(default_factory=Memory)
    # From the order policy: what it would refuse for an order number, and which parcels are late.
    refusals: frozenset[tuple[ToolName, str]] = frozenset()
    overdue_numbers: frozenset[str] = frozenset()

    @property
    def withdrawable_numbers(self) -> set[str]:
        return {request.order for request in self.requests if request.is_withdrawable}

    @property
    def focused_cards(self) -> list[OpenCard]:
        """The open cards that the last request produced."""
        tool = get_tool(self.memory.intent)
        if tool is ToolName.ASK_HUMAN:
            return [card for card in self.open_cards if card.number is None]
        kinds = CARD_KINDS.get(tool, ()) if tool else ()
        return [c for c in self.open_cards if c.kind in kinds and c.number in self.memory.numbers]

    @property
    def context(self) -> DialogueContext:
        tool, question = get_tool(self.memory.intent), self.memory.question
        if question and question.kind is not QuestionKind.CONFIRM_INTENT:
            return DialogueContext.QUESTION
        if self.focused_cards:
            return (
                DialogueContext.CANCELLATION
                if tool is ToolName.PREVIEW_CANCELLATION
                else DialogueContext.CARD
            )
        if tool in CARD_KINDS:
            is_sent = any(request.order in self.memory.numbers for request in self.requests)
            return DialogueContext.REQUEST if is_sent else DialogueContext.ORDER
        return READ_CONTEXTS.get(tool, DialogueContext.START)
