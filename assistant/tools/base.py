"""A tool's one declaration, used by the model's prompt, validation, MCP, evaluation and docs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import BaseModel, ConfigDict, ValidationError

from assistant.turns.outcomes import MAX_LISTED_ORDERS, Outcome
from bookstore.orders.snapshots import CustomerSnapshot, OrderSnapshot

# The router's training process imports this module without setting up Django's models.
if TYPE_CHECKING:
    from assistant.cards.propose import Proposal


class NoArguments(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")


@dataclass(frozen=True)
class PastTurn:
    # Empty unless the model decides the current turn.
    text: str
    tool: str | None = None
    # The order numbers that the reply was about.
    orders: tuple[str, ...] = ()
    # The reply asked "which order?" for `tool`, offering `orders`.
    asked: bool = False


@dataclass(frozen=True)
class ToolContext:
    """The facts of a turn. They come from the server: the customer is never a tool's argument."""

    snapshot: CustomerSnapshot
    # The customer's message. It is masked, as is every text in `earlier`.
    text: str
    language: str
    # The conversation's previous turns, oldest first.
    earlier: Sequence[PastTurn] = ()
    # The visitor has not signed in, so `snapshot` is empty.
    is_guest: bool = field(default=False, kw_only=True)

    @property
    def orders(self) -> Sequence[OrderSnapshot]:
        return self.snapshot.orders

    @property
    def focus(self) -> tuple[str, ...]:
        """The order numbers that "it" and "them" refer to. Small talk does not change them."""
        return next((turn.orders for turn in reversed(self.earlier) if turn.orders), ())


@dataclass
class ToolResult:
    # For the customer, through the renderer.
    outcomes: list[Outcome] = field(default_factory=list)
    # For the model: no personal data.
    rows: list[dict[str, Any]] = field(default_factory=list)
    offset: int = 0
    # For the audit trail: the refusal's code, by order number.
    refused: dict[str, str] = field(default_factory=dict)
    # Only those of a ProposingTool become cards.
    proposals: list[Proposal] = field(default_factory=list)

    def build_response(self) -> dict[str, Any]:
        end = self.offset + MAX_LISTED_ORDERS
        cursor = {"cursor": end} if end < len(self.rows) else {}
        return {"count": len(self.rows), "rows": self.rows[self.offset : end], **cursor}


@dataclass(eq=False)
class ToolError(Exception):
    """A refused or failed call. Its `response` to the model never repeats the input."""

    code: str
    advice: str = "Stop."
    argument: str = ""
    # For the customer. Empty if the model can still correct the call.
    outcomes: list[Outcome] = field(default_factory=list)

    @property
    def response(self) -> dict[str, Any]:
        return {"error": self.code, "field": self.argument, "next": self.advice}


@dataclass(frozen=True, kw_only=True)
class Tool[Arguments: BaseModel]:
    # A verb and an object. No two tools share a verb.
    name: str
    does: str
    use_when: str
    # Names the tool to use instead.
    not_when: str
    # A customer's message.
    example: str
    arguments: type[Arguments]
    run: Callable[[Arguments, ToolContext], ToolResult]
    # Whether the hourly limits on calls and cards apply. They never apply to a ReadTool.
    is_rate_limited: bool = True

    proposes: ClassVar[bool]

    @property
    def description(self) -> str:
        return f'{self.does} {self.use_when} {self.not_when} Example: "{self.example}"'

    def validate_arguments(self, arguments: object) -> Arguments:
        try:
            return self.arguments.model_validate(arguments)
        except ValidationError as error:
            detail, fields = error.errors(include_input=False)[0], self.arguments.model_fields
        if detail["loc"] and detail["loc"][0] in fields:
            raise ToolError("bad_argument", detail["msg"], str(detail["loc"][0]))
        names = ", ".join(fields) or "none"
        raise ToolError("bad_argument", f"Give an object with only these fields: {names}.")


class ReadTool[Arguments: BaseModel](Tool[Arguments]):
    proposes = False


class ProposingTool[Arguments: BaseModel](Tool[Arguments]):
    """Issues cards, under the rate limits. It changes nothing until the customer clicks."""

    proposes = True
