"""The terms of the catalogue's inverted index, shared by the code that writes and that reads it.

A term is a word or a word pair of a title or an author, or has one of the prefixes below.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise

from anyascii import anyascii
from stdnum import isbn

TITLE_PREFIX, AUTHOR_PREFIX, ISBN_PREFIX, DESCRIPTION_PREFIX = "=", "@", "#", "~"
TITLE_TERM_WORD_COUNT = 3
MAX_DESCRIPTION_TERMS = 10
# Truncation is a stemmer that needs no language, and suits Turkish.
MIN_STEM_LENGTH, MAX_STEM_LENGTH = 4, 5

WORD = re.compile(r"[a-z0-9]{1,40}")
# A possessive or a Turkish suffix after an apostrophe, but not the rest of O'Brien.
APOSTROPHE_SUFFIX = re.compile(r"(?<=\w\w)'[a-z]+")
SUBTITLE_SEPARATOR = re.compile(r"[:(\[]| [-–—] ")
AUTHOR_SEPARATOR = re.compile(r"[;&/]| and | ve ")
# Customers omit these at will.
FUNCTION_WORDS = {"a", "an", "and", "the", "of", "in", "on", "to", "for", "bir", "ve", "ile"}


def extract_words(text: str) -> list[str]:
    """Return lower-case ASCII words, without function words unless there are no others."""
    words = WORD.findall(APOSTROPHE_SUFFIX.sub("", anyascii(text).lower()).replace("'", ""))
    return [word for word in words if word not in FUNCTION_WORDS] or words


def extract_main_title(title: str) -> list[str]:
    return extract_words(SUBTITLE_SEPARATOR.split(title)[0]) or extract_words(title)


def extract_author_names(author: str) -> list[list[str]]:
    """Return each author's words without initials, with the surname last."""
    names = []
    for name in AUTHOR_SEPARATOR.split(author):
        parts = [extract_words(part) for part in name.split(",")]
        is_inverted = len(parts) == 2 and min(map(len, parts)) == 1
        names += [parts[1] + parts[0]] if is_inverted else parts
    return [words for name in names if (words := [word for word in name if len(word) > 1])]


def build_title_term(words: Sequence[str]) -> str:
    return TITLE_PREFIX + " ".join(words[:TITLE_TERM_WORD_COUNT])


def build_author_terms(author: str) -> list[str]:
    return [AUTHOR_PREFIX + " ".join(name) for name in extract_author_names(author)]


def build_isbn_terms(text: str) -> list[str]:
    """Return one term if `text` is an ISBN-10 or ISBN-13, the same for both, and else none."""
    return [ISBN_PREFIX + isbn.to_isbn13(isbn.compact(text))] if isbn.is_valid(text) else []


def build_description_terms(words: Iterable[str]) -> list[str]:
    stems = (word[:MAX_STEM_LENGTH] for word in words if len(word) >= MIN_STEM_LENGTH)
    return [DESCRIPTION_PREFIX + stem for stem in dict.fromkeys(stems)][:MAX_DESCRIPTION_TERMS]


def build_index_entry(
    *, sku: str, isbn: str, title: str, author: str, description: str
) -> tuple[set[str], set[str]]:
    """Return a product's vocabulary words and all of its terms."""
    phrases = [extract_words(title), *extract_author_names(author)]
    words = {word for phrase in phrases for word in phrase}
    return words, {
        *words,
        *(" ".join(pair) for phrase in phrases for pair in pairwise(phrase)),
        build_title_term(extract_main_title(title)),
        *build_author_terms(author),
        *build_isbn_terms(isbn or sku),
        *build_description_terms(extract_words(description[:300])),
    }
