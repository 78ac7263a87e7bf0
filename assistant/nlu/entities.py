"""Replaces the customer's order numbers, titles and authors with placeholder tokens."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from rapidfuzz.distance import OSA

from assistant.languages import CURRENCIES, STOP_WORDS, SUFFIX_PATTERN
from assistant.nlu.slot_tagger import SlotTagger
from assistant.nlu.tokenizer import Entity, Token, split_words
from assistant.nlu.vocabulary import STEM_LENGTH, load_vocabulary

if TYPE_CHECKING:
    from bookstore.orders.snapshots import OrderSnapshot

SUBTITLE_PATTERN = re.compile(r"[:(]| - ")
# A shorter order number could be a quantity, so the slot tagger decides.
MIN_NUMBER_LENGTH = 3
MIN_DISTINCTIVE_LENGTH = 4
MIN_PREFIX_LENGTH = 6
CHARACTERS_PER_TYPO = 5
MIN_COMPLETE_PROBABILITY, MIN_PARTIAL_PROBABILITY = 0.1, 0.5


class Catalog(Protocol):
    def find_titles(self, message: str) -> Iterable[str]:
        """Return the product titles that may occur in `message`. Extra titles are harmless."""

    def get_description(self, sku: str) -> str:
        """Return the product's description, or "" if it has none."""


@dataclass(frozen=True, order=True)
class _Match:
    """Sorts from worst to best."""

    word_count: int
    is_ordered: bool
    is_complete: bool
    start: int
    stop: int


def matches_word(key: str, word: str) -> bool:
    """Return whether the typed `key` is `word`, shortened, with a suffix or with typos."""
    if key == word:
        return True
    if len(word) < 3 or key[0] != word[0] or not word.isalpha():
        return False
    is_known = key in load_vocabulary()
    if not is_known and len(key) >= MIN_PREFIX_LENGTH and word.startswith(key):
        return True
    max_distance = 0 if is_known else min(len(word) // CHARACTERS_PER_TYPO, 2)
    return any(
        SUFFIX_PATTERN.fullmatch(key[length:]) and OSA.distance(key[:length], word) <= max_distance
        for length in range(len(word) - 1, len(word) + 2)
    )


def group_titles_by_name(orders: Sequence[OrderSnapshot]) -> dict[str, set[str]]:
    names = defaultdict(set)
    for order in orders:
        for line in order.lines:
            # "Gift card" is a kind of product, which help questions mention too.
            if line.type == "gift_card":
                continue
            for name in (line.title, SUBTITLE_PATTERN.split(line.title)[0], line.author):
                names[name].add(line.title)
    return names


def _continues_title(tokens: Sequence[Token]) -> bool:
    """A rare word suggests another title: "Clean Architecture" is not "Clean Code"."""
    return any(
        token.key.isalpha()
        and len(token.key) >= MIN_PREFIX_LENGTH
        and not any(
            word.startswith(token.key[:STEM_LENGTH]) for word in load_vocabulary().frequent_words
        )
        for token in tokens
    )


def _match_name(
    name: str, tokens: Sequence[Token], is_ordered: bool, tagger: SlotTagger
) -> Iterator[_Match]:
    all_words = split_words(name)
    words = [word for word in all_words if word not in STOP_WORDS] or all_words
    for start in range(len(tokens)):
        remaining, matched, stop = words, [], start
        for index, token in enumerate(tokens[start:], start):
            word = next((word for word in remaining if matches_word(token.key, word)), None)
            if word and not token.entity:
                remaining, stop = remaining[remaining.index(word) + 1 :], index + 1
                matched.append(token)
            elif not matched or (token.key not in all_words and token.key not in STOP_WORDS):
                break
        is_complete = len(matched) == len(words)
        is_distinctive = any(
            len(token.key) >= MIN_DISTINCTIVE_LENGTH - is_complete
            and token.key not in load_vocabulary()
            for token in matched
        )
        is_fragment = not is_complete and sum(len(t.key) for t in matched) < MIN_DISTINCTIVE_LENGTH
        if not is_complete and len(matched) == 1 and _continues_title(tokens[stop : stop + 1]):
            continue
        if is_fragment or (len(matched) == 1 and not (is_ordered or is_complete)):
            continue
        if len(matched) == 1 and not is_distinctive:
            # An everyday word is a title only where a title would stand: "cancel wonder".
            threshold = MIN_COMPLETE_PROBABILITY if is_complete else MIN_PARTIAL_PROBABILITY
            is_generic = not is_complete and matched[0].key in load_vocabulary().frequent_words
            is_distinctive = (
                not is_generic and tagger.compute_title_probability(tokens, start) >= threshold
            )
        if len(matched) > 1 or is_distinctive:
            yield _Match(len(matched), is_ordered, is_complete, start, stop)


def _replace_span(tokens: list[Token], span: range, entity: Entity, values: Iterable[str]) -> None:
    """Every index keeps a token until all spans are replaced, so that other spans stay valid."""
    text = "1042" if entity is Entity.ORDER else "book"
    start, end = tokens[span[0]].start, tokens[span[-1]].end
    token = Token(text, text, start, end, entity, tuple(sorted(values)))
    tokens[span.start : span.stop] = [token] * len(span)


def find_entities(
    tokens: Sequence[Token],
    orders: Sequence[OrderSnapshot],
    catalog_titles: Iterable[str],
    tagger: SlotTagger,
) -> list[Token]:
    """A catalogue title that is in no order becomes a book entity without values."""
    result, keys = list(tokens), [token.key for token in tokens]
    for order in orders:
        words = split_words(order.number)
        for start in range(len(keys) if len(order.number) >= MIN_NUMBER_LENGTH else 0):
            stop = start + len(words)
            if keys[start:stop] == words and CURRENCIES.isdisjoint(keys[stop : stop + 1]):
                _replace_span(result, range(start, stop), Entity.ORDER, [order.number])

    matches: dict[_Match, set[str]] = defaultdict(set)
    names: dict[str, set[str]] = {title: set() for title in catalog_titles}
    names |= group_titles_by_name(orders)
    for name, titles in names.items():
        for match in _match_name(name, result, bool(titles), tagger):
            matches[match] |= titles
    for match in sorted(matches, reverse=True):
        if not any(token.entity for token in result[match.start : match.stop]):
            _replace_span(result, range(match.start, match.stop), Entity.BOOK, matches[match])
    return list(dict.fromkeys(result))
