"""The keys that group unanswered questions. A key is stored on its turn, and deleted with it."""

from collections.abc import Iterable
from functools import cache

from assistant.languages import LANGUAGES, read_language_file
from assistant.models import Turn
from assistant.text.normalization import split_words
from bookstore.core.masking import mask_personal_data
from bookstore.core.search_terms import MAX_STEM_LENGTH

MAX_QUESTION_LENGTH = 200


def format_question(text: str) -> str:
    """Return `text` as one masked line, for staff who may not read the chat."""
    return " ".join(mask_personal_data(text).split())[:MAX_QUESTION_LENGTH]


def build_question_key(text: str) -> str:
    """Return the sorted stems of `text`, which ignore case, accents, word order and stop words."""
    words = split_words(format_question(text))
    content_words = [word for word in words if word not in _load_stop_words()] or words
    stems = {word[:MAX_STEM_LENGTH].removesuffix("s") or word for word in content_words}
    # Transliteration can lengthen a text, and an index entry has a maximum size.
    return " ".join(sorted(stems))[:MAX_QUESTION_LENGTH]


def close_questions(keys: Iterable[str]) -> None:
    """Remove the turns with these keys from the unanswered questions."""
    Turn.objects.exclude(question_key="").filter(question_key__in=keys).update(question_key="")


@cache
def _load_stop_words() -> frozenset[str]:
    files = (read_language_file(language.code, "stop_words.txt") for language in LANGUAGES)
    return frozenset(split_words(" ".join(files)))
