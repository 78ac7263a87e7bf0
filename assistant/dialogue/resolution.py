"""Resolves a command's references to order lines. An ambiguous reference yields candidates."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from assistant.dialogue.commands import MODIFIERS, Reference, Role
from assistant.dialogue.commands import ReferenceKind as Kind
from assistant.dialogue.state import DialogueState

if TYPE_CHECKING:
    from bookstore.orders.snapshots import LineSnapshot, OrderSnapshot


@dataclass(frozen=True, eq=False)
class Item:
    order: OrderSnapshot
    line: LineSnapshot


type Predicate = Callable[[Item], object]

LINE_FILTERS: dict[Kind, Predicate] = {
    Kind.PROCESSING: lambda item: item.line.unshipped,
    Kind.SHIPPED: lambda item: item.line.in_transit,
    Kind.DELIVERED: lambda item: item.line.delivered,
    Kind.CANCELLED: lambda item: item.line.cancelled,
    Kind.PREORDER: lambda item: (
        item.line.release_date and item.line.release_date > item.order.placed_at.date()
    ),
    Kind.DIGITAL: lambda item: item.line.type == "digital",
    Kind.GIFT_CARD: lambda item: item.line.type == "gift_card",
}
# Sort keys that put the order meant first.
RANKINGS: dict[Kind, Callable[[Item], Any]] = {
    Kind.LATEST: lambda item: -item.order.placed_at.timestamp(),
    Kind.OLDEST: lambda item: item.order.placed_at.timestamp(),
    Kind.CHEAPEST: lambda item: item.order.total,
    Kind.DEAREST: lambda item: -item.order.total,
}
ORDINALS = {Kind.FIRST: 0, Kind.SECOND: 1, Kind.THIRD: 2}
NAMES = {Kind.ORDER, Kind.TITLE}
FILTERS = {*LINE_FILTERS, Kind.MATCHING}
PLURALS = {Kind.ALL, Kind.EVERY, Kind.THEM, Kind.REST}


@dataclass
class ItemResolution:
    items: list[Item] = field(default_factory=list)
    # The items that were named as books, with the reference that may hold their quantity.
    named_items: dict[Item, Reference] = field(default_factory=dict)
    # One of these is meant.
    candidates: list[Item] = field(default_factory=list)
    # Orders in transit that "all" covers, but to which the tool does not apply.
    skipped_numbers: list[str] = field(default_factory=list)
    unknown_numbers: list[str] = field(default_factory=list)
    # A book was named that is in no order.
    has_unknown_title: bool = False


def list_numbers(items: Iterable[Item]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(item.order.number for item in items))


def list_titles(items: Iterable[Item]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(item.line.title for item in items))


def narrow_items(items: Sequence[Item], *predicates: Predicate) -> list[Item]:
    """Apply each predicate in turn, skipping any that would leave nothing."""
    for predicate in predicates:
        items = [item for item in items if predicate(item)] or items
    return list(items)


class Resolver:
    def __init__(
        self,
        references: Sequence[Reference],
        state: DialogueState,
        preferences: Sequence[Predicate],
    ) -> None:
        """`preferences` narrow an ambiguous reference; the first is whether the tool applies."""
        self.memory, self.preferences = state.memory, preferences
        self.items = [Item(order, line) for order in state.orders for line in order.lines]
        self.included = [r for r in references if r.role is Role.INCLUDED]
        if all(
            r.kind in {*MODIFIERS, Kind.BOTH, Kind.THEM} or (r.kind is Kind.TITLE and not r.values)
            for r in self.included
        ):
            mentioned = [r for r in references if r.role is Role.MENTIONED]
            applicable = [
                r for r in mentioned if any(map(preferences[0], self.select_items(r, self.items)))
            ]
            # If the message refers to nothing else, "it" is the mentioned book, applicable or not.
            self.included += applicable or ([] if self.included else mentioned)
        excluded = [r for r in references if r.role is Role.EXCLUDED]
        if self.included and not any(r.kind in NAMES for r in self.included):
            # "From order 7 keep only Dune": the number says where the kept book is.
            kept_titles = {title for r in excluded if r.kind is Kind.TITLE for title in r.values}
            kept_numbers = list_numbers(i for i in self.items if i.line.title in kept_titles)
            excluded = [
                r for r in excluded if r.kind is not Kind.ORDER or r.values[0] not in kept_numbers
            ]
        self.kinds = {reference.kind for reference in self.included}
        self.exclusions = [
            self.select_items(reference, self.items)
            for reference in excluded
            if reference.kind in {*NAMES, *FILTERS, *RANKINGS}
        ]
        self.excluded = [item for items in self.exclusions for item in items]
        self.result = ItemResolution()

    def select_items(self, reference: Reference, items: Sequence[Item]) -> list[Item]:
        kind = reference.kind
        if kind is Kind.TITLE:
            return [item for item in items if item.line.title in reference.values]
        if kind in LINE_FILTERS:
            return [item for item in items if LINE_FILTERS[kind](item)]
        numbers, count = reference.values, reference.quantity or 1
        listed = self.memory.listed_numbers
        if kind in ORDINALS and listed:
            numbers = listed[ORDINALS[kind] :][:count]
        elif kind in RANKINGS or kind is Kind.FIRST:
            key = RANKINGS.get(kind, RANKINGS[Kind.OLDEST])
            # Orders that tie are all returned, which makes the reference ambiguous.
            keys = sorted({item.order.number: key(item) for item in items}.values())[:count]
            return [item for item in items if key(item) in keys]
        return [item for item in items if item.order.number in numbers]

    def is_focused(self, item: Item) -> bool:
        return item.order.number in self.memory.numbers

    def narrow_by_descriptions(self, items: Sequence[Item]) -> list[Item]:
        for kinds in (FILTERS, {*RANKINGS, *ORDINALS}):
            for reference in self.included:
                if reference.kind in kinds:
                    items = self.select_items(reference, items) or items
        return list(items)

    def resolve(self) -> ItemResolution:
        named = [r for r in self.included if r.kind in NAMES and r.values]
        unknown = [r for r in self.included if r.kind is Kind.TITLE and not r.values]
        if named:
            self.resolve_names(named)
        else:
            self.resolve_descriptions()
        result = self.result
        result.has_unknown_title = bool(unknown) and all(r.kind is Kind.ORDER for r in named)
        # Acting on a guess here could affect the very order that is to be kept.
        is_exclusion_unknown = not all(self.exclusions) and not named and self.kinds & PLURALS
        if (
            Kind.UNCLEAR in self.kinds and len(list_numbers(result.items)) > 1
        ) or is_exclusion_unknown:
            result.items, result.candidates = [], result.items + result.candidates
        return result

    def resolve_names(self, references: Sequence[Reference]) -> None:
        numbers = [r.values[0] for r in references if r.kind is Kind.ORDER]
        self.result.unknown_numbers = [n for n in numbers if n not in list_numbers(self.items)]
        covered_numbers = set(self.result.unknown_numbers)
        titles = [r for r in references if r.kind is Kind.TITLE]
        for reference in titles:
            # In "Austen's Emma" the author only qualifies the title.
            if Kind.ALL not in self.kinds and any(
                set(other.values) < set(reference.values) for other in titles
            ):
                continue
            items = self.select_items(reference, self.items)
            items = narrow_items(items, lambda item: item.order.number in numbers)
            items = narrow_items(items, lambda item: item not in self.excluded)
            items = narrow_items(self.narrow_by_descriptions(items), self.preferences[0])
            if Kind.OTHER in self.kinds:
                items = narrow_items(items, lambda item: item.line.title not in self.memory.titles)
            is_plural = bool(self.kinds & {*PLURALS, Kind.BOTH} - {Kind.REST})
            if not is_plural:
                items = narrow_items(items, self.is_focused, *self.preferences)
            covered_numbers.update(list_numbers(items))
            has_quantity = reference.quantity or reference.kept_quantity
            if Kind.WHOLE in self.kinds and not has_quantity and len(list_numbers(items)) == 1:
                self.result.items += [
                    i for i in self.items if i.order is items[0].order and i not in self.excluded
                ]
            elif len(items) == 1 or is_plural or len(items) == reference.quantity:
                self.result.items += items
                owner = reference if len(items) == 1 else Reference(kind=Kind.TITLE)
                self.result.named_items |= dict.fromkeys(items, owner)
            elif Kind.DUPLICATE in self.kinds and len(list_titles(items)) == 1:
                self.result.items += items[:1]
            else:
                self.result.candidates += items
        for number in dict.fromkeys(numbers):
            if number not in covered_numbers:
                items = [
                    i for i in self.items if i.order.number == number and i not in self.excluded
                ]
                self.result.items += self.narrow_by_descriptions(items)
        self.result.items = list(dict.fromkeys(self.result.items))

    def find_scope(self) -> list[Item]:
        """Return the items among which a command without names chooses."""
        kinds, memory = self.kinds, self.memory
        focused = [item for item in self.items if self.is_focused(item)]
        focused_books = narrow_items(focused, lambda item: item.line.title in memory.titles)
        if kinds & {Kind.EVERY, Kind.ANY}:
            return self.items
        if self.excluded or kinds & {Kind.OTHER, Kind.REST}:
            anchor = self.excluded or focused_books
            others = [item for item in self.items if item not in anchor]
            if Kind.OTHER in kinds and Kind.WHOLE in kinds:
                return [item for item in others if item.order.number not in list_numbers(anchor)]
            siblings = [item for item in others if item.order.number in list_numbers(anchor)]
            # "The rest" of an order that has partly arrived.
            outstanding = [
                item
                for item in focused or self.items
                if not self.excluded
                and (item.line.unshipped or item.line.in_transit)
                and any(
                    o.delivered or (item.line.unshipped and o.in_transit) for o in item.order.lines
                )
            ]
            return siblings or outstanding or others or (focused if memory.question else [])
        if memory.question and focused:
            return focused if kinds & {Kind.WHOLE, Kind.ALL} else focused_books
        if kinds & {*FILTERS, *RANKINGS, *ORDINALS}:
            matching = [r for r in self.included if r.kind in FILTERS]
            is_in_focus = matching and all(self.select_items(r, focused) for r in matching)
            return focused if is_in_focus else self.items
        if kinds & {*PLURALS, Kind.BOTH}:
            return focused if sum(item.line.quantity for item in focused) > 1 else self.items
        if Kind.SOME in kinds:
            return focused if any(map(self.preferences[0], focused)) else self.items
        return (
            focused if Kind.WHOLE in kinds and Kind.COPIES not in kinds else focused_books
        ) or self.items

    def resolve_descriptions(self) -> None:
        scope = [item for item in self.find_scope() if item not in self.excluded]
        items = self.narrow_by_descriptions(scope)
        if self.kinds & {Kind.COPIES, Kind.DUPLICATE}:
            items = narrow_items(items, self.preferences[0], lambda item: item.line.quantity > 1)
        preferences = self.preferences[:1] if self.kinds & PLURALS else self.preferences
        numbers = list_numbers(narrow_items(items, *preferences))
        if self.kinds & {Kind.ALL, Kind.EVERY}:
            in_transit = list_numbers(item for item in items if item.line.in_transit)
            self.result.skipped_numbers = [n for n in in_transit if n not in numbers]
        items = [item for item in items if item.order.number in numbers]
        counts = [r.quantity for r in self.included if r.kind in {*RANKINGS, *ORDINALS}]
        expected_count = 2 if Kind.BOTH in self.kinds else max(filter(None, counts), default=1)
        is_unmatched = any(
            r.kind in {*FILTERS, *ORDINALS} and not self.select_items(r, scope)
            for r in self.included
        )
        if Kind.DUPLICATE in self.kinds and len(numbers) > 1 and len(list_titles(items)) == 1:
            self.result.items = items[:1]
        elif is_unmatched:
            self.result.candidates = items
        elif len(numbers) in (1, expected_count) or self.kinds & PLURALS:
            self.result.items = items
        else:
            self.result.candidates = items
