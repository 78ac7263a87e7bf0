"""The interface of a model provider. Each provider is a module, registered in `client.py`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from assistant.dialogue.steps import ToolCall, Usage
from assistant.tools.base import Tool

type Message = Mapping[str, Any]
type ModelState = Literal["ready", "loading", "down"]

# Represents output that could not be parsed. The executor refuses it, and the model may retry.
MALFORMED_CALL = ToolCall("", None)


@dataclass(frozen=True)
class ChatRequest:
    # The messages that every request starts with, and those of this request.
    prefix: Sequence[Message]
    suffix: Sequence[Message]
    tools: Sequence[Tool[Any]]
    timeout: float
    max_tokens: int
    # A JSON schema that the response's text must match.
    schema: dict[str, Any] | None = None
    # "free", "required" or a tool's name. Unless it is "free", `schema` describes the same calls,
    # for a provider that has no tool choice.
    tool_choice: str = "free"


@dataclass(frozen=True)
class ChatResponse:
    text: str = ""
    tool_calls: Sequence[ToolCall] = ()
    usage: Usage = field(default_factory=Usage)
    # The probability of `text`, or None if the provider does not report it.
    probability: float | None = None


class Provider(Protocol):
    def complete_chat(self, request: ChatRequest) -> ChatResponse:
        """Raise ModelUnavailable unless a complete response arrives within `request.timeout`."""

    def get_model_state(self) -> ModelState: ...

    def check_model(self) -> None:
        """Raise ModelUnavailable, with a message for the operator, unless the model is usable."""
