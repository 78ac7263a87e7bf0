"""The words of the training examples: spelling correction and language detection."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from rapidfuzz import process
from rapidfuzz.distance import OSA

from assistant.languages import LANGUAGES
from assistant.nlu.examples import load_templates
from assistant.nlu.tokenizer import Token, tokenize

UNKNOWN_LANGUAGE = "unknown"
MARKUP_PATTERN = re.compile(r"=\w+|[@%]\w*")
QUANTIFIER_TAGS = ("all", "every", "both", "them", "other", "rest")
QUANTIFIER_PATTERN = re.compile(rf"(\w+)=(?:{'|'.join(QUANTIFIER_TAGS)})\b")
STEM_LENGTH = 5
MIN_CORRECTED_LENGTH = 5
# Only a frequent word is a likelier reading than the unknown word that was typed.
MIN_CORRECTION_COUNT = 4
# The share of a message's letters that one language must cover, and its lead in letters.
MIN_COVERAGE = 0.6
MIN_LEAD = 3


class Vocabulary:
    def __init__(self) -> None:
        self.counts: dict[str, Counter[str]] = {language.code: Counter() for language in LANGUAGES}
        spellings: Counter[tuple[str, str]] = Counter()
        self.quantifier_stems: set[str] = set()
        for template in load_templates():
            quantifiers = tokenize(" ".join(QUANTIFIER_PATTERN.findall(template.text)))
            self.quantifier_stems.update(token.key[:STEM_LENGTH] for token in quantifiers)
            if template.section != "title":
                tokens = tokenize(MARKUP_PATTERN.sub(" ", template.text))
                self.counts[template.language].update(token.key for token in tokens)
                spellings.update((token.key, token.text) for token in tokens)
        # The most frequent spelling comes last and wins.
        self.spellings = dict(pair for pair, _ in reversed(spellings.most_common()))
        self.frequent_words = [
            key for (key, _), count in spellings.most_common() if count >= MIN_CORRECTION_COUNT
        ]
        self.stems = {
            code: {key[:STEM_LENGTH] for key in counts} for code, counts in self.counts.items()
        }

    def __contains__(self, key: str) -> bool:
        return key in self.spellings

    def correct_spelling(self, token: Token) -> Token:
        """Restore accents, and replace an unknown word with a frequent one at edit distance 1."""
        key = token.key
        if token.entity or not key.isalpha():
            return token
        if key not in self and len(key) >= MIN_CORRECTED_LENGTH:
            match = process.extractOne(
                key, self.frequent_words, scorer=OSA.distance, score_cutoff=1
            )
            key = match[0] if match and match[0][0] == key[0] else key
        return replace(token, key=key, text=self.spellings.get(key, token.text))

    def detect_language(self, tokens: Sequence[Token]) -> str:
        """Return a language code, or UNKNOWN_LANGUAGE if no served language covers the words."""
        keys = [token.key for token in tokens if not token.entity and token.key.isalpha()]
        coverage = Counter(
            {
                code: sum(len(key) for key in keys if key[:STEM_LENGTH] in stems)
                for code, stems in self.stems.items()
            }
        )
        (code, best), (_, second) = coverage.most_common(2)
        is_covered = best >= MIN_COVERAGE * sum(map(len, keys))
        return code if is_covered and best - second >= MIN_LEAD else UNKNOWN_LANGUAGE


@cache
def load_vocabulary() -> Vocabulary:
    return Vocabulary()
