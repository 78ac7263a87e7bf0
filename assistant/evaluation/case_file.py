"""Reads cases: one JSON object a line. docs/accuracy.md describes the fields."""

import json
import random
from collections.abc import Sequence
from decimal import Decimal
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from assistant.tools.registry import TOOLS
from assistant.turns.send import clean_text
from bookstore.core.errors import Refusal
from bookstore.models import Order
from bookstore.runtime import demo

BUNDLED_CASE_FILES = sorted(Path(__file__).with_name("cases").glob("*.jsonl"))
NO_TOOL = "none"


class InvalidCases(Exception):
    """The message names the file, the line and the error."""


class CaseOrder(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, str_strip_whitespace=True)

    number: str = Field(pattern=r"^[A-Za-z0-9-]{1,32}$")
    titles: list[Annotated[str, Field(pattern=r"^[^\x00]{1,300}$")]] = Field(min_length=1)
    total: Decimal = Field(ge=0, max_digits=12, decimal_places=2)
    status: Order.Status
    days_ago: float = Field(ge=0, le=36_500)


DEFAULT_ORDERS = [
    CaseOrder(
        number=number,
        titles=list(books),
        total=Decimal(sum(books.values())),
        status=Order.Status(status),
        days_ago=days_ago,
    )
    for number, customer, status, days_ago, books in demo.ORDERS
    if customer == "ada"
]


class Case(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    messages: list[str] = Field(min_length=1)
    tool: list[str] = Field(min_length=1)
    orders: list[CaseOrder] = DEFAULT_ORDERS
    cards: list[str] | None = None
    lang: str = "?"
    source: str = "?"
    # The file and the line.
    place: str = ""

    @model_validator(mode="before")
    @classmethod
    def _reject_misspelt_fields(cls, data: Any) -> Any:
        """An unknown field is ignored, but "card" for "cards" would check nothing."""
        for name in data.keys() - cls.model_fields.keys():
            if matches := get_close_matches(name.strip().lower(), cls.model_fields, 1, 0.85):
                raise ValueError(f"there is no field {name!r}; did you mean {matches[0]!r}?")
        return {name: value for name, value in data.items() if value is not None}

    @field_validator("messages")
    @classmethod
    def _validate_messages(cls, messages: list[str]) -> list[str]:
        try:
            for message in messages:
                clean_text(message)
        except Refusal as refusal:
            raise ValueError(f"the chat would refuse this message ({refusal.code})") from None
        return messages

    @field_validator("tool")
    @classmethod
    def _validate_tools(cls, tools: list[str]) -> list[str]:
        for tool in tools:
            if tool not in (*TOOLS, NO_TOOL):
                raise ValueError(f"{tool!r} is not one of {', '.join(TOOLS)} or {NO_TOOL}")
        return tools

    @model_validator(mode="after")
    def _validate_order_numbers(self) -> Self:
        numbers = {order.number for order in self.orders}
        if len(numbers) < len(self.orders):
            raise ValueError("two orders have the same number")
        if unknown_numbers := set(self.cards or ()) - numbers:
            raise ValueError(f"cards lists {min(unknown_numbers)!r}, which is not among the orders")
        return self


def read_cases(paths: Sequence[Path]) -> list[Case]:
    return [case for path in paths for case in read_json_lines(path, Case)]


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise InvalidCases(f"{path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InvalidCases(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def read_json_lines[Model: BaseModel](path: Path, model: type[Model]) -> list[Model]:
    # splitlines() would also break at separators that JSON allows inside a string.
    lines = enumerate(read_text(path).split("\n"), 1)
    cases = [_parse_line(line, f"{path}:{number}", model) for number, line in lines if line.strip()]
    if not cases:
        raise InvalidCases(f"{path} holds no cases.")
    return cases


def sample_cases[Item](cases: list[Item], size: int | None, seed: int) -> list[Item]:
    if size is None or size >= len(cases):
        return cases
    return [cases[index] for index in sorted(random.Random(seed).sample(range(len(cases)), size))]


def _parse_line[Model: BaseModel](line: str, location: str, model: type[Model]) -> Model:
    try:
        fields = json.loads(line)
    except json.JSONDecodeError as error:
        message = f"{location}: {error.msg} at column {error.colno}. Write one JSON object a line."
        raise InvalidCases(message) from None
    if not isinstance(fields, dict):
        raise InvalidCases(f"{location}: this is not an object. Write one JSON object a line.")
    try:
        return model.model_validate(fields | {"place": location})
    except ValidationError as error:
        raise InvalidCases(describe_error(location, error)) from None


def describe_error(location: str, error: ValidationError) -> str:
    detail = error.errors()[0]
    field = ".".join(map(str, detail["loc"]))
    message = detail["msg"].removeprefix("Value error, ")
    return ": ".join(filter(None, [location, field, message]))
