"""Masks the customer's known name and address in the text that a hosted model receives.

The agent worker may read neither. So the process that enqueues a turn caches only those of their
words that the customer has typed, and the worker masks these.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from itertools import groupby
from uuid import UUID

from django.conf import settings
from django.core.cache import cache
from redis import RedisError

from assistant.languages import STOP_WORDS, SUFFIX_PATTERN
from assistant.models import Turn
from assistant.text.normalization import fold_to_ascii, normalize_unicode
from bookstore.models import Customer, Order, Review
from bookstore.runtime.model_names import HOSTED_PROVIDERS

# Maps a word, folded to ASCII, to NAME or ADDRESS.
type Terms = Mapping[str, str]

NAME, ADDRESS = "[name]", "[address]"
WORD = re.compile(r"[^\W_]+")
# The previous messages that a prompt may include.
PROMPT_HISTORY_LENGTH = 2
# A shorter term with a suffix is more likely another word.
MIN_STEM_LENGTH = 4

_current_terms: ContextVar[Terms | None] = ContextVar("known_terms", default=None)


class TermsUnavailable(Exception):
    """The turn's terms are not in the cache, so its text must not reach a hosted model."""


def store_known_terms(turn: Turn) -> None:
    if settings.MODEL_PROVIDER not in HOSTED_PROVIDERS or turn.preset:
        return
    orders = list(Order.objects.filter(customer=turn.customer_id).values_list("number", "address"))
    requested = Review.objects.filter(customer=turn.customer_id).values_list("address", flat=True)
    customer = Customer.objects.filter(pk=turn.customer_id, is_guest=False)
    names = [" ".join(row) for row in customer.values_list("user__first_name", "user__last_name")]
    known: dict[str, str] = {}
    for address in [*(address for _, address in orders), *requested]:
        names.append(address.get("name") or "")
        fields = (value for key, value in address.items() if key not in ("name", "country"))
        known |= dict.fromkeys(_split_words(" ".join(map(str, fields))), ADDRESS)
    known |= {word: NAME for word in _split_words(" ".join(names)) if len(word) > 1}

    turns = Turn.objects.filter(conversation=turn.conversation_id).order_by("-created_at")
    texts = turns.values_list("text", flat=True)[: PROMPT_HISTORY_LENGTH + 1]
    order_numbers = {fold_to_ascii(number) for number, _ in orders}
    typed = set(_split_words(" ".join(texts))) - order_numbers
    terms = {word: label for word in typed if (label := _find_label(word, known))}
    with suppress(RedisError):
        cache.set(_get_cache_key(turn.id), terms, settings.TURN_SECONDS)


@contextmanager
def bind_known_terms(turn_id: UUID) -> Iterator[None]:
    """Have `mask_known_terms` use the terms of the turn `turn_id`."""
    terms = None
    if settings.MODEL_PROVIDER in HOSTED_PROVIDERS:
        with suppress(RedisError):
            terms = cache.get(_get_cache_key(turn_id))
    with _current_terms.set(terms):
        yield


def mask_known_terms(text: str) -> str:
    """Return `text` unchanged unless the model is hosted. Raises TermsUnavailable."""
    if settings.MODEL_PROVIDER not in HOSTED_PROVIDERS:
        return text
    if (terms := _current_terms.get()) is None:
        raise TermsUnavailable
    text, spans = normalize_unicode(text, lower=False), []
    for label, group in groupby(WORD.finditer(text), lambda m: terms.get(fold_to_ascii(m[0]))):
        words = list(group)
        if label == NAME or (label and _is_distinctive([fold_to_ascii(m[0]) for m in words])):
            spans.append((words[0].start(), words[-1].end(), label))
    for start, end, label in reversed(spans):
        text = text[:start] + label + text[end:]
    return text


def _split_words(text: str) -> list[str]:
    return [fold_to_ascii(word) for word in WORD.findall(normalize_unicode(text, lower=False))]


def _find_label(word: str, known: Terms) -> str | None:
    """Match "kadikoye" too, which is "Kadıköy" with a suffix and no apostrophe."""
    ends = range(MIN_STEM_LENGTH, len(word))
    stems = [word, *(word[:end] for end in ends if SUFFIX_PATTERN.fullmatch(word[end:]))]
    return next((known[stem] for stem in stems if stem in known), None)


def _is_distinctive(words: Collection[str]) -> bool:
    """The "no" and "3" of an address do not identify it in "no, 3 copies"."""
    return any(len(word) > 2 and word not in STOP_WORDS for word in words)


def _get_cache_key(turn_id: UUID) -> str:
    return f"known-terms:{turn_id}"
