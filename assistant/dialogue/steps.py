"""The data that the tiers and the loop exchange. A tier maps a `Context` to a `Step`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from django.utils import timezone

from assistant.dialogue.commands import Command
from assistant.dialogue.state import DialogueState
from assistant.tools.base import Tool, ToolContext

# Messages that need no tool. `yes` confirms nothing: its reply points to the card's button.
type SmallTalkCode = Literal["greeting", "thanks", "yes", "leave_it", "unrelated"]


@dataclass(frozen=True)
class ToolCall:
    """A tier's output, not yet validated."""

    tool: str
    arguments: Any
    # It answers a second reading of the message, and adds to the reply only if it finds something.
    is_supplementary: bool = False


@dataclass(frozen=True)
class Usage:
    prompt_tokens: int = 0
    output_tokens: int = 0

    @property
    def total_tokens(self) -> int:
        return self.prompt_tokens + self.output_tokens

    def __add__(self, other: Usage) -> Usage:
        prompt_tokens = self.prompt_tokens + other.prompt_tokens
        return Usage(prompt_tokens, self.output_tokens + other.output_tokens)


@dataclass(frozen=True)
class Step:
    """Either `commands` for the dialogue policy, or direct `calls` and `small_talk`."""

    calls: tuple[ToolCall, ...] = ()
    small_talk: SmallTalkCode | None = None
    usage: Usage = Usage()
    # The model must read the results before the turn ends, to act on a look-up.
    needs_results: bool = False
    commands: tuple[Command, ...] = ()


@dataclass(frozen=True)
class ToolCallResult:
    """A call made earlier in this turn, with the result or error that the model may read."""

    call: ToolCall
    result: dict[str, Any]
    failed: bool


@dataclass(frozen=True)
class Context(ToolContext):
    """The facts that the tools get, with what only a tier needs."""

    state: DialogueState = field(default_factory=lambda: DialogueState(timezone.localtime()))
    tools: Sequence[Tool[Any]] = ()
    attempts: Sequence[ToolCallResult] = ()
    # "free", "required", or the name of the one tool to call.
    tool_choice: str = "free"
    # In seconds, for all of this step's requests to the model.
    timeout: float = 300


class ModelUnavailable(Exception):
    """The model's provider is down, is still loading, or did not respond within the timeout."""
