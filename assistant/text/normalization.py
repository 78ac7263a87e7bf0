"""One spelling for text that people type in many ways."""

import re
import unicodedata

from anyascii import anyascii

WORD = re.compile(r"[a-z0-9]+")


def normalize_unicode(text: str, *, lower: bool = True) -> str:
    """Ordinary letters, with accents kept and invisible characters dropped."""
    text = "".join(map(_plain_character, unicodedata.normalize("NFKC", text.replace("´", "'"))))
    return text.replace("İ", "i").lower() if lower else text


def _plain_character(character: str) -> str:
    if character < "ƀ":
        return "" if character == "\N{SOFT HYPHEN}" else character
    # Small capitals, boxed letters and curly quotes are beyond NFKC.
    spelling = anyascii(character)
    is_emoji = len(spelling) > 2 and spelling[0] == spelling[-1] == ":"
    return " " if is_emoji else spelling


def fold_to_ascii(text: str) -> str:
    """Lower-case ASCII: "İPTAL", "ıptal" and "𝐢𝐩𝐭𝐚𝐥" are all "iptal"."""
    return text.lower() if text.isascii() else anyascii(normalize_unicode(text)).lower()


def split_words(text: str) -> list[str]:
    return WORD.findall(fold_to_ascii(text))
