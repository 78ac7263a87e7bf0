"""The schema for selecting books within an order, and its resolution to copies."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pydantic import BaseModel, ConfigDict, Field

from assistant.selection.orders import Selection, Title
from assistant.selection.titles import find_best_titles
from bookstore.orders.snapshots import LineSnapshot, OrderSnapshot

MAX_BOOKS = 50


class Book(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", frozen=True)

    title: Title
    quantity: int | None = Field(
        default=None, ge=1, le=100_000, description="Leave out for all copies."
    )


class BookSelection(Selection):
    """Which orders, and which of their books, are meant. Leave out whatever was not said."""

    books: list[Book] = Field(
        default=[], max_length=MAX_BOOKS, description="Only these books of the order."
    )


@dataclass
class BookResolution:
    # Counts by line id.
    selected: dict[int, int] = field(default_factory=dict)
    # The ids of lines that were named and have no eligible copy.
    ineligible: list[int] = field(default_factory=list)
    # The ids of lines with different titles that match one stated title equally well.
    ambiguous: list[int] = field(default_factory=list)


def find_lines(title: str, order: OrderSnapshot) -> list[LineSnapshot]:
    best = {title} if title in order.titles else find_best_titles(title, order.titles)
    return [line for line in order.lines if line.title in best]


def resolve_books(
    books: Sequence[Book], order: OrderSnapshot, eligible_copies: Mapping[int, int]
) -> BookResolution:
    """A quantity is capped at `eligible_copies`. A title that `order` lacks is ignored."""
    resolution = BookResolution()
    for book in books:
        matches = find_lines(book.title, order)
        lines = [line for line in matches if eligible_copies.get(line.id)]
        if not lines:
            resolution.ineligible += [line.id for line in matches]
        elif len({line.title for line in lines}) > 1:
            resolution.ambiguous += [line.id for line in lines]
        else:
            remaining = book.quantity or sum(eligible_copies.values())
            for line in lines:
                selected_count = resolution.selected.get(line.id, 0)
                if count := min(remaining, eligible_copies[line.id] - selected_count):
                    resolution.selected[line.id] = selected_count + count
                    remaining -= count
    return resolution
