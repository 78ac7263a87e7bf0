"""The decision that a turn's command handlers build together."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum, auto
from typing import Any

from assistant.dialogue.commands import (
    TOOL_CALLS,
    Command,
    Intent,
)
from assistant.dialogue.eligibility import (
    count_eligible,
    list_preferences,
)
from assistant.dialogue.resolution import (
    Item,
    ItemResolution,
    Resolver,
    list_numbers,
    list_titles,
)
from assistant.dialogue.state import (
    DialogueState,
    Memory,
    OpenCard,
    PlannedCall,
    Question,
    QuestionKind,
)

# Below these a command is escalated. Without a language model, a card is confirmed by a question.
MIN_CONFIDENCE = 0.5
MIN_CARD_CONFIDENCE = 0.6
MIN_SELECTION_CONFIDENCE = 0.75
# The limits of the tools' arguments.
MAX_NUMBERS, MAX_TITLES = 50, 10

type Handler = Callable[[TurnPlan, Command], None]
type Handlers = Mapping[Intent, Handler]


class SmallTalk(StrEnum):
    """Replies that need no tool."""

    GREETING = auto()
    THANKS = auto()
    CAPABILITIES = auto()
    UNRELATED = auto()
    NOT_UNDERSTOOD = auto()
    APOLOGY = auto()
    NOTHING_CHANGED = auto()
    # Only the card's button confirms it.
    USE_BUTTON = auto()
    BOOK_NOT_ORDERED = auto()
    # The customer wants to undo something that has been carried out.
    ALREADY_DONE = auto()


@dataclass
class Decision:
    """Close the cards first, then make the calls, then say the small talk and the question."""

    memory: Memory
    closed_cards: list[OpenCard] = field(default_factory=list)
    calls: list[PlannedCall] = field(default_factory=list)
    small_talk: list[SmallTalk] = field(default_factory=list)
    question: Question | None = None
    # Ask the language model for commands. The other fields are what to do if it cannot answer.
    should_escalate: bool = False


class TurnPlan:
    def __init__(self, state: DialogueState, handlers: Handlers) -> None:
        self.initial_state = self.state = state
        self.decision = Decision(state.memory)
        self.has_opened_card = False
        self.handlers = handlers

    def update_memory(self, **fields: Any) -> None:
        self.decision.memory = self.decision.memory.model_copy(update=fields)

    def set_focus(self, items: Sequence[Item], numbers: Sequence[str] = ()) -> None:
        numbers = (*list_numbers(items), *numbers)
        is_partial = len(items) < sum(
            len(o.lines) for o in self.state.orders if o.number in numbers
        )
        titles = list_titles(items)
        self.update_memory(
            numbers=numbers, titles=titles if is_partial and len(titles) <= MAX_TITLES else ()
        )
        if len(numbers) > 1:
            self.update_memory(listed_numbers=numbers)

    def add_call(self, intent: Intent, **arguments: Any) -> None:
        tool, fixed_arguments = TOOL_CALLS[intent]
        stated = {name: value for name, value in arguments.items() if value}
        calls, merged = self.decision.calls, fixed_arguments | stated
        if "numbers" in merged:
            # One call serves several whole orders, which saves the turn's call budget.
            previous = calls[-1].arguments if calls and calls[-1].tool is tool else {}
            if (
                "books" not in merged
                and previous | {"numbers": merged["numbers"]} == merged
                and "numbers" in previous
            ):
                merged["numbers"] = calls.pop().arguments["numbers"] + merged["numbers"]
            merged["numbers"] = list(dict.fromkeys(merged["numbers"]))[:MAX_NUMBERS]
        calls.append(PlannedCall(tool=tool, arguments=merged))
        self.update_memory(intent=intent)

    def add_small_talk(self, small_talk: SmallTalk) -> None:
        self.decision.small_talk.append(small_talk)

    def ask_question(self, kind: QuestionKind, command: Command, items: Sequence[Item]) -> None:
        confirmed = command.model_copy(
            update={"confidence": 1, "selection_confidence": 1, "alternative_intent": None}
        )
        titles = list_titles(items) if kind is QuestionKind.WHICH_BOOK else ()
        question = Question(
            kind=kind, command=confirmed, numbers=list_numbers(items), titles=titles
        )
        self.decision.question = question
        self.update_memory(question=question)
        if kind is not QuestionKind.CONFIRM_INTENT:
            self.set_focus(items)
            self.update_memory(intent=command.intent)

    def close_cards(self, cards: Iterable[OpenCard]) -> None:
        self.decision.closed_cards += [c for c in cards if c not in self.decision.closed_cards]

    def resolve_items(self, command: Command, *, use_focus: bool = True) -> ItemResolution:
        state = self.state if use_focus else replace(self.state, memory=Memory())
        return Resolver(
            command.references, state, list_preferences(state, command.intent)
        ).resolve()

    def is_eligible(self, intent: Intent, items: Iterable[Item]) -> bool:
        return any(count_eligible(self.state, intent, item) for item in items)

    def dispatch(self, command: Command, intent: Intent | None = None) -> None:
        """Run the handler of `intent`, which defaults to the command's own."""
        intent = intent or command.intent
        self.handlers[intent](self, command.model_copy(update={"intent": intent}))
