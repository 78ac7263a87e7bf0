"""Parses a message into tokens, each with the catalogue words that it may stand for."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from string import ascii_lowercase

from assistant.catalog.index import filter_vocabulary
from assistant.languages import LANGUAGES, read_language_file
from bookstore.core import search_terms

MAX_TOKENS, MAX_CORRECTED_TOKENS, MAX_VARIANTS = 60, 10, 4
MIN_TYPO_LENGTH, MAX_TYPO_LENGTH = 5, 16
EXACT_SCORE, SUFFIX_SCORE, TYPO_SCORE = 1.0, 0.9, 0.8
# An English plural, or Turkish plural, possessive and case suffixes, in ASCII.
SUFFIX = re.compile(r"s|(l[ae]r)?(s?[iu])?([ny]?[aeiu]|n?[iu]n|n?[dt][ae](n|ki)?|y?l[ae])?")
SOFTENED_CONSONANTS = {"g": "k", "b": "p", "d": "t"}
ISBN_PATTERN = re.compile(r"(?<!\d)(?:97[89][ -]?)?(?:\d[ -]?){9}[\dXx](?!\d)")
# The words of a question about any book. They are weak evidence for a title.
QUERY_WORDS = {
    *Path(__file__).with_name("query_words.txt").read_text("utf-8").split(),
    *search_terms.extract_words(
        " ".join(read_language_file(language.code, "stop_words.txt") for language in LANGUAGES)
    ),
}


@dataclass(frozen=True)
class Token:
    text: str
    # The score of each catalogue word that `text` may stand for, best first.
    variants: dict[str, float]

    @property
    def is_informative(self) -> bool:
        return len(self.text) > 1 and self.text not in QUERY_WORDS


def parse_tokens(text: str) -> list[Token]:
    words = search_terms.extract_words(text)[:MAX_TOKENS]
    variants = {word: {word: EXACT_SCORE} for word in words}
    informative = sorted(variants.keys() - QUERY_WORDS, key=lambda word: (-len(word), word))
    for rank, word in enumerate(informative):
        stems = list(_strip_suffixes(word))
        typos = _generate_edits(word) if rank < MAX_CORRECTED_TOKENS else []
        variants[word] = (
            dict.fromkeys(typos, TYPO_SCORE) | dict.fromkeys(stems, SUFFIX_SCORE) | variants[word]
        )
    vocabulary = filter_vocabulary(itertools.chain(*variants.values()))
    tokens = []
    for word in words:
        known = [
            (variant, variants[word][variant]) for variant in variants[word].keys() & vocabulary
        ]
        tokens.append(Token(word, dict(sorted(known, key=lambda item: (-item[1], item[0])))))
    return tokens


def build_query_terms(tokens: Sequence[Token]) -> Iterator[str]:
    variants = [list(token.variants)[:MAX_VARIANTS] for token in tokens]
    for start, token in enumerate(tokens):
        if token.is_informative:
            yield from variants[start]
        for length in range(1, min(search_terms.TITLE_TERM_WORD_COUNT, len(tokens) - start) + 1):
            for phrase in itertools.product(*variants[start : start + length]):
                yield search_terms.build_title_term(phrase)
                if length == 2:
                    yield " ".join(phrase)


def find_isbn_terms(text: str) -> list[str]:
    numbers = ISBN_PATTERN.findall(text)
    return [term for number in numbers for term in search_terms.build_isbn_terms(number)]


def _strip_suffixes(word: str) -> Iterator[str]:
    for length in range(4, len(word)):
        if SUFFIX.fullmatch(word[length:]):
            yield (stem := word[:length])
            yield stem[:-1] + SOFTENED_CONSONANTS.get(stem[-1], stem[-1])
    # "Ripleys Game" has lost its apostrophe, and "assassin" its plural.
    yield f"{word}s"


def _generate_edits(word: str) -> Iterator[str]:
    """Yield every string at edit distance 1. A short word only gains or transposes letters."""
    if not (word.isalpha() and MIN_TYPO_LENGTH - 1 <= len(word) <= MAX_TYPO_LENGTH):
        return
    for index in range(1, len(word) + 1):
        head, tail = word[:index], word[index:]
        yield head + tail[1:2] + tail[:1] + tail[2:]
        yield from (head + letter + tail for letter in ascii_lowercase)
        if len(word) >= MIN_TYPO_LENGTH:
            yield head + tail[1:]
            yield from (head + letter + tail[1:] for letter in ascii_lowercase)
