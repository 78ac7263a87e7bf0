"""Fuzzy matching of a misspelt or partial title against the titles of the customer's books."""

from collections.abc import Iterable
from functools import lru_cache

from rapidfuzz.distance import OSA

from assistant.text.normalization import fold_to_ascii, split_words

ARTICLES = frozenset({"the", "a", "an"})


def tokenize_title(title: str) -> tuple[str, ...]:
    """Tokens as customers type them: "Don't" is one, and "&" is "and"."""
    return tuple(split_words(fold_to_ascii(title).replace("'", "").replace("&", " and ")))


@lru_cache(maxsize=20_000)
def get_title_words(title: str) -> tuple[str, ...]:
    tokens = tokenize_title(title)
    return tuple([word for word in tokens if word not in ARTICLES] or tokens)


def get_word_similarity(typed: str, word: str) -> float:
    """1 for the same word, less for a typo or a suffix ("madonnayi"), 0 for another word."""
    if typed == word:
        return 1
    if len(word) < 4 or len(typed) < 3 or word.isdigit():
        return 0
    max_typos = 1 if len(word) < 8 else 2
    if OSA.distance(typed, word, score_cutoff=max_typos) <= max_typos:
        return 0.8
    return 0.7 if typed.startswith(word) and len(typed) - len(word) <= 4 else 0


def score_title(query: str, title: str) -> float:
    """0 unless every stated word is in the title; highest when it is the whole title."""
    typed, title_words = get_title_words(query), get_title_words(title)
    if not typed or not title_words:
        return 0
    total = 0.0
    for word in typed:
        best = max(get_word_similarity(word, other) for other in title_words)
        if not best:
            return 0
        total += best
    return total / len(typed) + (len(typed) >= len(title_words))


def find_best_titles(query: str, titles: Iterable[str]) -> set[str]:
    scores = {title: score_title(query, title) for title in titles}
    best = max(scores.values(), default=0)
    return {title for title, score in scores.items() if score == best > 0}
