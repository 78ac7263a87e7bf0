"""Reads a conversation set: a shop, its help articles and scripted conversations.

docs/understanding.md describes the format.
"""

import re
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from assistant.evaluation.case_file import InvalidCases, describe_error, read_json_lines, read_text
from assistant.evaluation.expectations import ExpectedCard, expand_placeholders

BUNDLED_CONVERSATION_SET = Path(__file__).with_name("conversations")


class ScriptedTurn(BaseModel):
    model_config = ConfigDict(extra="forbid")

    text: str = ""
    # The kinds of card, joined by "|", of which one is confirmed instead of sending `text`.
    confirm: str = ""
    contains: list[str] = []
    excludes: list[str] = []
    cards: list[ExpectedCard] = []

    @model_validator(mode="after")
    def _validate_action(self) -> Self:
        if bool(self.text) == bool(self.confirm):
            raise ValueError("a turn needs either text or confirm")
        return self


class ScriptedConversation(BaseModel):
    id: str
    topic: str
    lang: str
    # Names from shop.json. A guest has none.
    orders: list[str]
    turns: list[ScriptedTurn] = Field(min_length=1)
    # The file and the line.
    place: str = ""

    @model_validator(mode="after")
    def _validate_placeholders(self) -> Self:
        numbers = dict.fromkeys(self.orders, "1")
        for turn in self.turns:
            try:
                expand_placeholders(turn.text, numbers)
                for pattern in turn.contains + turn.excludes:
                    re.compile(expand_placeholders(pattern, numbers))
            except KeyError as error:
                raise ValueError(f"{error} is not among the orders") from None
            except re.PatternError as error:
                raise ValueError(f"{error.pattern!r} is not a regular expression") from None
            if unknown := {card.order for card in turn.cards} - {"", *self.orders}:
                raise ValueError(f"{min(unknown)!r} is not among the orders")
        return self


class Shop(BaseModel):
    """Bodies for the shop API. A date in them is a number of days from now."""

    orders: dict[str, dict[str, Any]]
    products: dict[str, dict[str, Any]] = {}

    @field_validator("orders")
    @classmethod
    def _validate_lines(cls, orders: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
        for name, order in orders.items():
            if not all("unit_price" in line for line in order.get("lines") or [{}]):
                raise ValueError(f"{name} needs lines, each with a unit_price")
        return orders


def read_shop(directory: Path) -> Shop:
    path = directory / "shop.json"
    try:
        return Shop.model_validate_json(read_text(path))
    except ValidationError as error:
        raise InvalidCases(describe_error(str(path), error)) from None


def read_conversations(directory: Path) -> list[ScriptedConversation]:
    shop = read_shop(directory)
    conversations = read_json_lines(directory / "cases.jsonl", ScriptedConversation)
    for conversation in conversations:
        if unknown := set(conversation.orders) - shop.orders.keys():
            raise InvalidCases(f"{conversation.place}: shop.json has no order {min(unknown)!r}")
    return conversations
