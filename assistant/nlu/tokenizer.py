"""Splits a message into tokens with one spelling for text that people type in many ways."""

import re
import unicodedata
from dataclasses import dataclass
from enum import StrEnum

from anyascii import anyascii

# Boxed letters are symbols to `re`, and NFKC leaves them alone.
LETTER = r"(?:[^\W\d_]|[\U0001F150-\U0001F189])"
TOKEN_PATTERN = re.compile(
    rf"97[89](?:-?\d){{10}}|\d+(?:[.,]\d{{1,3}}(?!\d))*|{LETTER}+(?:['’´`*]+{LETTER}+)*|[.?!,;\n$€£₺]"
)
INVISIBLE_PATTERN = re.compile("[\u00ad\u200b-\u200f\u2060\ufeff\u0307]")
SENTENCE_ENDS = frozenset(".?!;")
PUNCTUATION = SENTENCE_ENDS | {","}


class Entity(StrEnum):
    """The values are the placeholders that the classifiers see."""

    ORDER = "<order>"
    BOOK = "<book>"


@dataclass(frozen=True)
class Token:
    text: str
    # Lower-case ASCII without apostrophes.
    key: str
    # Character offsets in the normalized message.
    start: int = 0
    end: int = 0
    entity: Entity | None = None
    # The customer's order number or titles that an entity stands for.
    values: tuple[str, ...] = ()

    @property
    def is_number(self) -> bool:
        return not self.entity and self.key[0].isdigit()

    @property
    def shape(self) -> str:
        if self.is_number:
            length = len(self.key)
            is_isbn = length >= 13 and self.key.startswith(("978", "979"))
            return "<isbn>" if is_isbn else "<number>" if length > 2 else "<digit>"
        return self.entity or self.key


def normalize_message(message: str) -> str:
    return INVISIBLE_PATTERN.sub("", unicodedata.normalize("NFKC", message.replace("´", "'")))


def tokenize(message: str) -> list[Token]:
    tokens = []
    for match in TOKEN_PATTERN.finditer(normalize_message(message)):
        text = match[0].replace("\n", ".").replace("İ", "i").lower()
        if key := re.sub(r"['`*]", "", anyascii(text).lower()):
            tokens.append(Token(text, key, *match.span()))
    return tokens


def split_words(text: str) -> list[str]:
    return [token.key for token in tokenize(text) if token.key not in PUNCTUATION]
