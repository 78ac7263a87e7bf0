"""Compares a reply and the open cards with what a scripted turn expects."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal

from django.conf import settings
from django.utils import timezone, translation
from django.utils.dates import MONTHS
from pydantic import BaseModel, ConfigDict, field_validator

from bookstore.core.action_kinds import ActionKind

PLACEHOLDER = re.compile(r"<date:(?P<days>-?\d+)>|<(?P<order>\w+)>")
MONTH_ABBREVIATION_LENGTH = 3


@dataclass(frozen=True)
class ActualCard:
    kind: str
    # The order's name in the set, or "" for a hand-over.
    order: str
    selected: Mapping[str, int]
    amount: Decimal


class ExpectedCard(BaseModel):
    model_config = ConfigDict(extra="forbid")

    # Alternatives are joined by "|".
    kind: str
    order: str = ""
    selected: dict[str, int] | None = None
    amount: Decimal | None = None
    optional: bool = False

    @field_validator("kind")
    @classmethod
    def _validate_kind(cls, kind: str) -> str:
        if unknown := set(kind.split("|")) - set(ActionKind.values):
            raise ValueError(f"{min(unknown)!r} is not one of {', '.join(ActionKind.values)}")
        return kind

    def matches(self, card: ActualCard) -> bool:
        return (
            card.kind in self.kind.split("|")
            and card.order == self.order
            and self.selected in (None, card.selected)
            and self.amount in (None, card.amount)
        )


def expand_placeholders(text: str, numbers: Mapping[str, str]) -> str:
    """Replace <name> with `numbers[name]`, and <date:N> with a pattern for that day."""
    return PLACEHOLDER.sub(
        lambda match: (
            numbers[match["order"]] if match["order"] else _build_date(int(match["days"]))
        ),
        text,
    )


def _build_date(days: int) -> str:
    date, names = timezone.localdate() + timedelta(days=days), []
    for code, _name in settings.LANGUAGES:
        with translation.override(code):
            names.append(str(MONTHS[date.month])[:MONTH_ABBREVIATION_LENGTH])
    day, month = rf"\b0?{date.day}\b", f"(?:{'|'.join(names)})"
    return rf"(?:{day} {month}|{month}\w*\.? {day})"


def check_reply(
    reply: str, contains: Sequence[str], excludes: Sequence[str], numbers: Mapping[str, str]
) -> list[str]:
    """Return a description of each pattern that fails."""
    return [
        f"the reply {'lacks' if is_expected else 'has'} {pattern!r}"
        for patterns, is_expected in ((contains, True), (excludes, False))
        for pattern in patterns
        if bool(re.search(expand_placeholders(pattern, numbers), reply, re.I)) != is_expected
    ]


def find_missing_cards(
    expected: Sequence[ExpectedCard], cards: Sequence[ActualCard]
) -> list[ExpectedCard]:
    return [card for card in expected if not (card.optional or any(map(card.matches, cards)))]


def find_wrong_cards(
    expected: Sequence[ExpectedCard], cards: Sequence[ActualCard]
) -> list[ActualCard]:
    """An offer of a person is never wrong."""
    return [card for card in cards if card.order and not any(e.matches(card) for e in expected)]
