"""The language registry. Word lists are merged, because customers mix languages."""

import re
from pathlib import Path

from assistant.languages.en import ENGLISH
from assistant.languages.tr import TURKISH

LANGUAGES = (ENGLISH, TURKISH)

STOP_WORDS = frozenset(word for language in LANGUAGES for word in language.stop_words)
CONJUNCTIONS = frozenset(word for language in LANGUAGES for word in language.conjunctions)
ADDITIVE_CONJUNCTIONS = frozenset(
    word for language in LANGUAGES for word in language.additive_conjunctions
)
FALLBACK_CONJUNCTIONS = frozenset(
    word for language in LANGUAGES for word in language.fallback_conjunctions
)
CORRECTION_PREFIXES = frozenset(
    (negation, word)
    for language in LANGUAGES
    for negation in language.negations
    for word in (",", *language.negations, *language.correction_words)
)
LIST_WORDS = frozenset(word for language in LANGUAGES for word in language.list_words)
DISJUNCTIONS = frozenset(word for language in LANGUAGES for word in language.disjunctions)
STREET_WORDS = frozenset(word for language in LANGUAGES for word in language.street_words)
ARTICLES = frozenset(word for language in LANGUAGES for word in language.articles)
ORDER_STEMS = tuple(stem for language in LANGUAGES for stem in language.order_stems)
PLURAL_BOOK_WORDS = frozenset(word for language in LANGUAGES for word in language.plural_book_words)
CURRENCIES = frozenset(word for language in LANGUAGES for word in language.currencies)
NUMERALS = {word: value for language in LANGUAGES for word, value in language.numerals.items()}
SUFFIX_PATTERN = re.compile("|".join(language.suffix_pattern for language in LANGUAGES))


def read_language_file(code: str, filename: str) -> str:
    return (Path(__file__).with_name(code) / filename).read_text("utf-8")
