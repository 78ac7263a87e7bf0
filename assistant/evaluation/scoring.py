"""The result of a case, and its score."""

from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from assistant.evaluation.case_file import NO_TOOL, Case
from assistant.tools.registry import TOOLS

# The tool recorded for a turn that ended without a decision. No case accepts it.
NO_ANSWER = "no answer"


class OpenCard(BaseModel):
    order: str
    tool: str
    from_last_message: bool


class CaseResult(BaseModel):
    """Counts cover the whole conversation. The rest is about its last message."""

    # Each with `tool` and `error`, in order.
    calls: list[dict[str, Any]]
    failed: bool
    cards: list[OpenCard]
    reply: str
    tier: str
    ms: float
    total_ms: float
    model_calls: int
    tokens: int


@dataclass(frozen=True)
class CaseScore:
    case: Case
    played: CaseResult

    @property
    def tool(self) -> str:
        tools = [call["tool"] for call in self.played.calls if call["tool"] in TOOLS]
        if tools:
            return str(tools[0])
        return NO_ANSWER if self.played.failed or self.played.calls else NO_TOOL

    @property
    def cards(self) -> list[str]:
        return sorted({card.order for card in self.played.cards})

    @property
    def right_tool(self) -> bool:
        return self.tool in self.case.tool

    @property
    def correct(self) -> bool:
        expected = self.case.cards
        return self.right_tool and (expected is None or set(expected) == set(self.cards))

    @property
    def false_card(self) -> bool:
        if self.case.cards is not None:
            return not set(self.cards) <= set(self.case.cards)
        return any(
            card.from_last_message and card.tool not in self.case.tool for card in self.played.cards
        )

    @property
    def had_error(self) -> bool:
        return any(call["error"] for call in self.played.calls)

    @property
    def recovered(self) -> bool:
        """A call was refused, a later one succeeded, and the case is correct."""
        errors = [bool(call["error"]) for call in self.played.calls]
        return self.correct and True in errors and False in errors[errors.index(True) :]
