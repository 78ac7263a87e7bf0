"""A turn's stored output: codes and ids, which `assistant.replies` renders as text."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

# The maximum number of orders in one outcome. `more` counts the rest.
MAX_LISTED_ORDERS = 10
MAX_OUTCOMES = 40
MAX_IDS = 100

type OutcomeCode = Literal[
    # Look-ups
    "orders", "refunds", "help", "no_help", "products", "no_products", "sign_in",
    # Proposals
    "offered", "not_offered", "nothing_eligible", "only_whole_orders", "too_many_cards",
    "not_found", "book_not_ordered",
    # Questions. "which_action" confirms `tool`, or without one lists what `orders` allow.
    "which_order", "which_book", "which_action",
    # Conversation repair
    "card_closed", "clarify", "already_done", "needs_person",
    # No tool
    "greeting", "thanks", "yes", "leave_it", "unrelated", "not_understood", "person_offered",
    "capabilities",
    # A call that was refused or failed
    "rate_limited", "limiter_down", "tool_off", "tool_failed", "call_not_understood",
    # The turn was aborted
    "budget_spent", "daily_tokens", "model_loading", "model_down", "model_busy", "assistant_off",
    "no_worker", "broke",
    # A person has the conversation, and the assistant is silent
    "with_person",
]  # fmt: skip

# After two consecutive turns with only these, the reply offers a person.
MISS_CODES: set[OutcomeCode] = {
    "no_help",
    "no_products",
    "clarify",
    "unrelated",
    "not_understood",
    "not_found",
    "which_order",
}

Count = Annotated[int, Field(ge=0, lt=2**31)]
Ids = Annotated[list[Annotated[int, Field(ge=0, lt=2**63)]], Field(max_length=MAX_IDS)]


class Outcome(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    code: OutcomeCode
    tool: str = Field(default="", pattern=r"^[a-z_]{0,40}$")
    orders: list[Annotated[str, Field(max_length=32, pattern=r"^[^\x00]*$")]] = Field(
        default=[], max_length=MAX_LISTED_ORDERS
    )
    more: Count = 0
    # What the customer asked about: a `topic` of `tool`.
    topic: str = Field(default="", pattern=r"^[a-z_]{0,40}$")
    # The ids of the order lines that the customer named. Empty for whole orders.
    lines: Ids = []
    products: Ids = []
    # Until the rate limit resets.
    seconds: Count = 0
    article: Count = 0
    # The index of the best passage, and of all passages to quote if there are several.
    passage: Count = 0
    passages: Ids = []
    # The model's rephrasing of the passage. Shown only if the shop has enabled it.
    worded: str = Field(default="", max_length=1000)


@dataclass
class TurnOutput:
    language: str
    outcomes: list[Outcome] = field(default_factory=list)
    calls: list[dict[str, Any]] = field(default_factory=list)
    dialogue: dict[str, Any] = field(default_factory=dict)

    def get_columns(self) -> dict[str, object]:
        return vars(self) | {"outcomes": serialize_outcomes(self.outcomes)}


def build_outcome(
    code: OutcomeCode,
    numbers: list[str],
    tool: str = "",
    seconds: int = 0,
    *,
    topic: str = "",
    lines: Sequence[int] = (),
) -> Outcome:
    """An outcome for any number of orders."""
    more = max(len(numbers) - MAX_LISTED_ORDERS, 0)
    orders = numbers[:MAX_LISTED_ORDERS]
    return Outcome(
        code=code,
        tool=tool,
        orders=orders,
        more=more,
        seconds=seconds,
        topic=topic,
        lines=list(lines[:MAX_IDS]),
    )


def serialize_outcomes(outcomes: list[Outcome]) -> list[dict[str, Any]]:
    return [outcome.model_dump(exclude_defaults=True) for outcome in outcomes]


def parse_outcomes(column: object) -> list[Outcome]:
    """The agent worker wrote the column, so invalid items are dropped."""
    outcomes = []
    for item in column[:MAX_OUTCOMES] if isinstance(column, list) else []:
        with suppress(ValidationError):
            outcomes.append(Outcome.model_validate(item))
    return outcomes


def append_outcome(column: object, outcome: Outcome) -> list[dict[str, Any]]:
    return serialize_outcomes([*parse_outcomes(column)[: MAX_OUTCOMES - 1], outcome])
