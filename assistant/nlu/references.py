"""Converts tagged tokens into references, with dates, amounts and descriptions looked up."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from itertools import groupby, pairwise
from typing import TYPE_CHECKING

from assistant.dialogue.commands import Reference, ReferenceKind, Role
from assistant.dialogue.state import DialogueState
from assistant.languages import (
    DISJUNCTIONS,
    LANGUAGES,
    NUMERALS,
    ORDER_STEMS,
    PLURAL_BOOK_WORDS,
    STOP_WORDS,
    STREET_WORDS,
)
from assistant.nlu.entities import Catalog, group_titles_by_name, matches_word
from assistant.nlu.examples import NO_TAG
from assistant.nlu.slot_tagger import Slot
from assistant.nlu.tokenizer import Token, split_words
from assistant.nlu.vocabulary import QUANTIFIER_TAGS, STEM_LENGTH, load_vocabulary
from assistant.text.embeddings import embed

if TYPE_CHECKING:
    from bookstore.orders.snapshots import OrderSnapshot

DAYS_AGO = {"today": 0, "yesterday": 1}
RANKING_TAGS = {"latest", "oldest", "cheapest", "dearest", "first"}
COUNTING_KINDS = {
    ReferenceKind.ALL,
    ReferenceKind.BOTH,
    ReferenceKind.DUPLICATE,
    ReferenceKind.OTHER,
}
COUNT_FIELDS = {"quantity": "quantity", "keep": "kept_quantity"}
# The cosine between a description and a book, and its lead over the customer's other books.
MIN_SIMILARITY, MIN_SIMILARITY_LEAD = 0.3, 0.08
MAX_DESCRIBED_ORDERS = 5
MIN_UNKNOWN_NUMBER_LENGTH = 4


def parse_count(token: Token) -> int | None:
    return int(token.key) or None if token.shape == "<digit>" else NUMERALS.get(token.key)


def parse_amount(key: str) -> Decimal:
    """A separator before exactly three digits groups thousands, and any other marks decimals."""
    digits = re.sub(r"[.,](?=\d{3}|.*[.,])|[^\d.,]", "", key)
    return Decimal(digits.replace(",", "."))


def _find_position(key: str, attribute: str) -> int | None:
    for language in LANGUAGES:
        for position, pattern in enumerate(getattr(language, attribute), 1):
            if re.match(pattern, key):
                return position
    return None


def _is_unknown_quantifier(slot: Slot) -> bool:
    """Quantifiers are a closed class, so any other word with such a tag is a title."""
    stem = slot.token.key[:STEM_LENGTH]
    return slot.tag in QUANTIFIER_TAGS and stem not in load_vocabulary().quantifier_stems


@dataclass(frozen=True)
class ReferenceBuilder:
    slots: Sequence[Slot]
    state: DialogueState
    catalog: Catalog
    has_encoder: bool

    def build_references(self) -> tuple[Reference, ...]:
        references: dict[int, Reference] = {}
        # Adjacent words of a title or description form one phrase.
        phrases = groupby(
            enumerate(self.slots),
            lambda pair: (
                pair[1].tag not in ("title", "description")
                or (pair[1].token.entity and pair[0] + 1)
            ),
        )
        for is_separate, pairs in phrases:
            indexes = [index for index, _ in pairs]
            for phrase in [[index] for index in indexes] if is_separate else [indexes]:
                if reference := self._build_reference(phrase):
                    references[phrase[0]] = reference
        self._attach_counts(references)
        included = {i for i, r in references.items() if r.values and r.role is Role.INCLUDED}
        for index in included:
            keys = [slot.token.key for slot in self.slots[index + 1 : index + 3]]
            if index + 2 in included and keys[0] in DISJUNCTIONS:
                references[index + 1] = Reference(kind=ReferenceKind.UNCLEAR)
            elif (
                references[index].kind is ReferenceKind.ORDER
                and index > min(included)
                and not STREET_WORDS.isdisjoint(keys)
            ):
                # A house number: "send 502 to 466 Poplar Street".
                del references[index]
        if self._has_plural_author(references):
            references[len(self.slots)] = Reference(kind=ReferenceKind.ALL)
        has_title = any(r.kind is ReferenceKind.TITLE for r in references.values())
        if not has_title and any(slot.token.key.startswith(ORDER_STEMS) for slot in self.slots):
            references[len(self.slots)] = Reference(kind=ReferenceKind.WHOLE)
        return tuple(references.values())

    def has_unread_count(self, references: Sequence[Reference]) -> bool:
        """Return whether a number that no reference holds could count a line's copies."""
        if self._has_uncounted_title(references):
            return True
        if any(r.quantity or r.kept_quantity or r.kind in COUNTING_KINDS for r in references):
            return False
        if any(slot.tag == ReferenceKind.WHOLE for slot in self.slots):
            return False
        counts = [count for s in self.slots if (count := parse_count(s.token) or 0) > 1]
        names = {value for r in references if r.role is Role.INCLUDED for value in r.values}
        numbers = names or self.state.memory.numbers or {o.number for o in self.state.orders}
        return any(
            line.quantity > 1
            if line.title in names
            else order.number in numbers and count < line.quantity
            for order in self.state.orders
            for line in order.lines
            for count in counts
        )

    def _has_uncounted_title(self, references: Sequence[Reference]) -> bool:
        """Return whether an untagged number precedes a title of which there are more copies."""
        counts = {
            title: count
            for previous, slot in pairwise(self.slots)
            if previous.tag == NO_TAG and previous.token.is_number
            if (count := parse_count(previous.token))
            for title in slot.token.values
        }
        return any(
            counts.get(line.title, line.quantity) < line.quantity
            for reference in references
            if not (reference.quantity or reference.kept_quantity)
            for order in self.state.orders
            for line in order.lines
            if line.title in reference.values
        )

    def _has_plural_author(self, references: dict[int, Reference]) -> bool:
        """Return whether a name with several titles precedes "books", and nothing counts them."""
        return not any(
            r.quantity or r.kept_quantity or r.kind is ReferenceKind.SOME
            for r in references.values()
        ) and any(
            len(reference.values) > 1 and slot.token.key in PLURAL_BOOK_WORDS
            for index, reference in references.items()
            if reference.kind is ReferenceKind.TITLE and reference.role is Role.INCLUDED
            for slot in self.slots[index + 1 : index + 2]
        )

    def _build_reference(self, indexes: list[int]) -> Reference | None:
        slot = self.slots[indexes[0]]
        kind, values = slot.tag, slot.token.values
        if slot.tag == "order" and not slot.token.entity:
            lengths = [MIN_UNKNOWN_NUMBER_LENGTH, *(len(o.number) for o in self.state.orders)]
            if not slot.token.key.isdigit() or len(slot.token.key) < min(lengths):
                return None
            # A telephone number is written in groups of digits.
            following = self.slots[indexes[0] + 1 : indexes[0] + 2]
            if any(
                s.token.key.isdigit() and not s.token.entity and s.tag != "order" for s in following
            ):
                return None
            if slot.token.key[0] == "0" and all(o.number[0] != "0" for o in self.state.orders):
                return None
            values = (slot.token.key,)
        elif (slot.tag in ("title", "description") or _is_unknown_quantifier(slot)) and not (
            slot.token.entity
        ):
            kind, values = "title", self._match_phrase([self.slots[index] for index in indexes])
        elif predicate := self._build_predicate(indexes[0]):
            kind, values = "matching", tuple(o.number for o in self.state.orders if predicate(o))
        if kind not in ReferenceKind:
            return None
        return Reference(kind=ReferenceKind(kind), values=values, role=slot.role)

    def _build_predicate(self, index: int) -> Callable[[OrderSnapshot], bool] | None:
        slot, now = self.slots[index], self.state.now
        key, tags = slot.token.key, {other.tag for other in self.slots}
        if slot.tag == "amount" and slot.token.is_number:
            amount = parse_amount(key)
            if tags & {"over", "under"}:
                return lambda order: (
                    order.total > amount if "over" in tags else order.total < amount
                )
            return lambda order: amount in (order.total, int(order.total))
        nearby = self.slots[max(0, index - 3) : index + 3]
        if slot.tag == "date" and not _find_position(key, "weekday_patterns"):
            if not (month := _find_position(key, "month_patterns")):
                return None
            days = {parse_count(other.token) for other in nearby if other.token.is_number}
            year = now.year - (month > now.month)
            return lambda order: (
                (placed := order.placed_at.astimezone(now.tzinfo)).timetuple()[:2] == (year, month)
                and days <= {placed.day}
            )
        if slot.tag == "date":
            age = (now.isoweekday() - (_find_position(key, "weekday_patterns") or 0)) % 7
            # On a Friday, "Friday" is today or a week ago.
            ages = [age, age or 7]
        elif slot.tag == "ago":
            ages = [parse_count(other.token) or 0 for other in nearby if other.tag == "quantity"]
        elif slot.tag in DAYS_AGO:
            ages = [DAYS_AGO[slot.tag]]
        else:
            return None
        dates = {now.date() - timedelta(days=age) for age in ages}
        return lambda order: order.placed_at.astimezone(now.tzinfo).date() in dates

    def _match_phrase(self, phrase: Sequence[Slot]) -> tuple[str, ...]:
        """Return the customer's titles that contain the phrase's words, or that it describes."""
        keys = [slot.token.key for slot in phrase if slot.token.key not in STOP_WORDS]
        titles = {
            title
            for name, named_titles in group_titles_by_name(self.state.orders).items()
            if keys and all(any(matches_word(k, word) for word in split_words(name)) for k in keys)
            for title in named_titles
        }
        is_description = any(slot.tag == "description" for slot in phrase)
        if titles or not (is_description and self.has_encoder and self.state.orders):
            return tuple(sorted(titles))
        texts = {
            line.title: f"{line.title}. {self.catalog.get_description(line.sku)}"
            for order in self.state.orders[:MAX_DESCRIBED_ORDERS]
            for line in order.lines
        }
        embeddings = embed([" ".join(slot.token.text for slot in phrase), *texts.values()])
        similarities = dict(zip(texts, embeddings[1:] @ embeddings[0], strict=True))
        cutoff = max(MIN_SIMILARITY, max(similarities.values()) - MIN_SIMILARITY_LEAD)
        matches = tuple(title for title, similarity in similarities.items() if similarity >= cutoff)
        # If the book to keep is uncertain, so is everything else.
        return () if len(matches) > 1 and phrase[0].role is Role.EXCLUDED else matches

    def _attach_counts(self, references: dict[int, Reference]) -> None:
        """Attach a number of copies to the nearest title, and one of orders to its ranking."""
        for index, slot in enumerate(self.slots):
            count = parse_count(slot.token)
            nearby_tags = {other.tag for other in self.slots[max(0, index - 1) : index + 3]}
            if slot.tag not in COUNT_FIELDS or not count or nearby_tags & {"ago", "all"}:
                continue
            kinds = (nearby_tags & RANKING_TAGS) or {"title"}
            owners = [
                position
                for position, reference in references.items()
                if reference.kind in kinds
                and (reference.values or "title" not in kinds)
                and (
                    reference.role is not Role.EXCLUDED
                    or (slot.tag == "keep" and abs(position - index) < 4)
                )
            ]
            owner = min(owners, key=lambda position: abs(position - index - 0.5), default=index)
            reference = references.get(owner, Reference(kind=ReferenceKind.COPIES))
            update = {COUNT_FIELDS[slot.tag]: count, "role": Role.INCLUDED}
            references[owner] = reference.model_copy(update=update)
