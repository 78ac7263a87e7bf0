"""Chooses the language of a reply. It needs no trained model."""

from collections.abc import Iterable

from assistant.nlu.tokenizer import tokenize
from assistant.nlu.vocabulary import UNKNOWN_LANGUAGE, load_vocabulary


def select_language(detected: str, default: str) -> str:
    """A neutral message, or one in a language that is not served, gets `default`."""
    return default if detected == UNKNOWN_LANGUAGE else detected


def detect_language(text: str, default: str, titles: Iterable[str]) -> str:
    """The words of `titles` do not count, because a book can be named in any language."""
    title_keys = {token.key for title in set(titles) for token in tokenize(title)}
    tokens = [token for token in tokenize(text) if token.key not in title_keys]
    return select_language(load_vocabulary().detect_language(tokens), default)
