"""What a language provides."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Language:
    """Word lists hold token keys: lower-case ASCII without apostrophes."""

    code: str
    examples_directory: Path
    # Words that do not identify a title.
    stop_words: frozenset[str]
    # Words that may start a second request, and those that add to or replace the first.
    conjunctions: frozenset[str]
    additive_conjunctions: frozenset[str]
    fallback_conjunctions: frozenset[str]
    # A message that starts with a negation and a correction word corrects the last request.
    negations: frozenset[str]
    correction_words: frozenset[str]
    # Words between the names in a list.
    list_words: frozenset[str]
    # The word between two alternatives, and the words that follow a house number.
    disjunctions: frozenset[str]
    street_words: frozenset[str]
    articles: frozenset[str]
    order_stems: tuple[str, ...]
    plural_book_words: frozenset[str]
    currencies: frozenset[str]
    numerals: dict[str, int]
    # Regular expressions: the endings that a name can take, and each name from Monday or January.
    suffix_pattern: str
    weekday_patterns: tuple[str, ...]
    month_patterns: tuple[str, ...]


def build_word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


def build_numerals(forms: str) -> dict[str, int]:
    """`forms` lists the numbers from 1, with "|" between the forms of one number."""
    return {form: value for value, row in enumerate(forms.split(), 1) for form in row.split("|")}
