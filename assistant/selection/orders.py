"""The schema for selecting orders, and the resolution of a selection to orders."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from assistant.selection.titles import find_best_titles, score_title
from bookstore.orders.snapshots import OrderSnapshot

MAX_NUMBERS = 50
MAX_TITLES = 10
MAX_TITLE_LENGTH = 300
MAX_COUNT = 10

Which = Literal[
    "named", "all", "both", "it", "them", "other", "unclear",
    "latest", "oldest", "cheapest", "dearest", "today", "yesterday",
]  # fmt: skip
ExceptWhich = Literal[
    "named", "it", "them", "latest", "oldest", "cheapest", "dearest", "today", "yesterday"
]
Status = Literal["any", "processing", "shipped", "delivered", "cancelled"]
Orders = list[OrderSnapshot]

# Sort keys that put the order meant first.
RANKINGS: dict[str, Callable[[OrderSnapshot], Any]] = {
    "latest": lambda order: -order.placed_at.timestamp(),
    "oldest": lambda order: order.placed_at.timestamp(),
    "cheapest": lambda order: order.total,
    "dearest": lambda order: -order.total,
}
DAYS_AGO = {"today": 0, "yesterday": 1}


def _coerce_number(value: object) -> object:
    """Models write 1042 and "#1042" as readily as "1042"."""
    if type(value) is int:
        return str(value)
    return value.removeprefix("#") if isinstance(value, str) else value


Number = Annotated[str, Field(pattern=r"^[A-Za-z0-9-]{1,32}$"), BeforeValidator(_coerce_number)]
Title = Annotated[str, Field(min_length=1, max_length=MAX_TITLE_LENGTH)]


class Selection(BaseModel):
    """Which of the customer's orders are meant. Leave out whatever was not said."""

    model_config = ConfigDict(strict=True, extra="forbid", frozen=True)

    numbers: list[Number] = Field(
        default=[], max_length=MAX_NUMBERS, description="Order numbers given."
    )
    titles: list[Title] = Field(default=[], max_length=MAX_TITLES, description="Book titles given.")
    which: Which = Field(default="named", description="Orders described instead of named.")
    count: int = Field(default=1, ge=1, le=MAX_COUNT, description="2 for 'the latest two'.")
    status: Status = Field(default="any", description="Only orders in this status.")
    except_numbers: list[Number] = Field(
        default=[], max_length=MAX_NUMBERS, description="Order numbers to leave out."
    )
    except_titles: list[Title] = Field(
        default=[], max_length=MAX_TITLES, description="Book titles to leave out."
    )
    except_which: ExceptWhich = Field(default="named", description="Described orders to leave out.")

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {k: v for k, v in data.items() if v is not None or k not in cls.model_fields}

    @property
    def empty(self) -> bool:
        return not self.as_arguments()

    def as_arguments(self) -> dict[str, Any]:
        return self.model_dump(exclude_defaults=True)


@dataclass(frozen=True)
class Resolution:
    # Those that are certain, eligible or not. There may be some even when the rest is unclear.
    orders: tuple[OrderSnapshot, ...] = ()
    # Numbers that match none of the customer's orders.
    missing: tuple[str, ...] = ()
    # Ask "which order?", with `candidates` as buttons. There are none if nothing is eligible.
    unclear: bool = False
    candidates: tuple[OrderSnapshot, ...] = ()
    # Those of `orders` of which only some books are selected.
    partial: tuple[OrderSnapshot, ...] = ()


def resolve_selection(
    selection: Selection,
    orders: Sequence[OrderSnapshot],
    focus: Sequence[str],
    eligible: Callable[[OrderSnapshot], bool],
) -> Resolution:
    """`focus` is what the previous turn was about; `eligible`, what the tool could act on."""
    index = _OrderIndex(orders, focus, eligible)
    named, missing = index.find_by_numbers(selection.numbers)
    if selection.which in ("it", "them") and focus and not index.find_by_numbers(focus)[0]:
        return Resolution(
            missing=tuple(focus)
        )  # "Where is 1043?" was not about an order of the customer's.
    excluded = index.get_excluded(selection)
    if excluded is None:
        # Guessing here would act on an order that the customer excluded.
        return Resolution(missing=missing, unclear=True, candidates=index.get_candidates([]))

    pool = [order for order in orders if selection.status in ("any", order.status)]
    whole, by_title = list(named), []
    ambiguous: list[Orders] = []

    for title in selection.titles:
        if selection.which in ("all", "both"):
            found = [o for o in pool if any(score_title(title, own) for own in o.titles)]
        else:
            found = index.find_by_title(title, pool)
        if twice := [order for order in named if order in found]:
            # "Dune from order 458" names one order, and perhaps only one of its books.
            whole, found = [order for order in whole if order not in twice], twice[:1]
        if len(found) == 1 or (found and selection.which in ("all", "both")):
            by_title += found
        elif found and selection.which in RANKINGS:
            by_title += sorted(found, key=RANKINGS[selection.which])[: selection.count]
        else:
            ambiguous.append(found)

    if not selection.titles and not (selection.numbers and selection.which not in RANKINGS):
        found, certain = index.find_by_description(selection.which, selection.count, pool)
        if selection.which == "named":
            # "Return my book" is clear enough where only one can be returned.
            found = [o for o in found if eligible(o) and o.number not in excluded] or found
            certain = len(found) == 1
        if certain:
            whole += found
        else:
            ambiguous.append(found)

    asked_for = set(_get_numbers(named + by_title))
    chosen, partial = [], []
    for order in {order.number: order for order in whole + by_title}.values():
        if order.number in excluded:
            # One book is included and another of the same order excluded.
            if order.number in asked_for and selection.except_titles and len(order.lines) > 1:
                chosen.append(order)
                partial.append(order)
            continue
        chosen.append(order)
        if order in by_title and order not in whole and not _covers_order(selection.titles, order):
            partial.append(order)

    if not chosen and not missing and not ambiguous and orders:
        ambiguous.append([])
    offered = [order for found in ambiguous for order in found]
    return Resolution(
        orders=tuple(chosen),
        missing=missing,
        unclear=bool(ambiguous),
        candidates=index.get_candidates(offered, excluded | set(_get_numbers(chosen)))
        if ambiguous
        else (),
        partial=tuple(partial),
    )


def filter_by_day(days_ago: int, orders: Iterable[OrderSnapshot]) -> Orders:
    """Days are the shop's: Django gives the process its time zone."""
    date = datetime.now().astimezone().date() - timedelta(days=days_ago)
    return [order for order in orders if order.placed_at.astimezone().date() == date]


def _get_numbers(orders: Iterable[OrderSnapshot]) -> list[str]:
    return [order.number for order in orders]


def _covers_order(stated: Sequence[str], order: OrderSnapshot) -> bool:
    return all(any(score_title(title, own) for title in stated) for own in order.titles)


@dataclass(frozen=True)
class _OrderIndex:
    """One customer's orders, and the ways to pick from them."""

    orders: Sequence[OrderSnapshot]
    focus: Sequence[str]
    eligible: Callable[[OrderSnapshot], bool]

    def find_by_numbers(self, numbers: Sequence[str]) -> tuple[Orders, tuple[str, ...]]:
        """Exact but for letter case: a near miss may be someone else's order."""
        own = {order.number.lower(): order for order in self.orders}
        own |= {order.number: order for order in self.orders}
        found = {number: own.get(number) or own.get(number.lower()) for number in numbers}
        return (
            [order for order in found.values() if order],
            tuple(number for number, order in found.items() if not order),
        )

    def find_by_title(self, title: str, pool: Sequence[OrderSnapshot]) -> Orders:
        best = find_best_titles(title, {own for order in pool for own in order.titles})
        found = [order for order in pool if best.intersection(order.titles)]
        return [order for order in found if self.eligible(order)] or found

    def find_by_description(self, which: str, count: int, pool: Orders) -> tuple[Orders, bool]:
        """The orders that fit, and whether they are certainly the ones meant."""
        if which in RANKINGS:
            key = RANKINGS[which]
            ranked = sorted(pool, key=key)
            tied = [o for o in ranked[count:] if key(o) == key(ranked[count - 1])]
            return ranked[:count] + tied, not tied
        if which in DAYS_AGO:
            found = filter_by_day(DAYS_AGO[which], pool)
            return found, len(found) == 1
        if which in ("all", "named"):
            return pool, True
        if which == "unclear":
            return [], False

        focus = set(self.focus)
        in_focus = [order for order in pool if order.number in focus]
        if which == "them":
            return in_focus, bool(in_focus)
        if which == "other":
            rest = [o for o in pool if o.number not in focus and self.eligible(o)]
            return rest, bool(in_focus) and len(rest) == 1
        found = in_focus or pool
        size = 2 if which == "both" else 1
        if len(found) < size:
            found = pool
        if len(found) > size:
            found = [order for order in found if self.eligible(order)]
        return found, len(found) == size

    def get_excluded(self, selection: Selection) -> set[str] | None:
        """None if any exception cannot be resolved."""
        found, missing = self.find_by_numbers(selection.except_numbers)
        if missing:
            return None
        for title in selection.except_titles:
            titled = self.find_by_title(title, self.orders)
            if not titled:
                return None
            found += titled
        if selection.except_which != "named":
            described, certain = self.find_by_description(
                selection.except_which, 1, list(self.orders)
            )
            if not certain:
                return None
            found += described
        return set(_get_numbers(found))

    def get_candidates(
        self, matches: Orders, without: Iterable[str] = ()
    ) -> tuple[OrderSnapshot, ...]:
        skip = set(without)
        for group in (matches, self.orders):
            offered = {o.number: o for o in group if o.number not in skip and self.eligible(o)}
            if offered:
                return tuple(offered.values())
        return ()
