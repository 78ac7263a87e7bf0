"""Maps the words of a text to language-independent concepts: "voucher" and "hediye çeki" to one.

Each `assistant/languages/*/help_lexicon.toml` has these keys:

- `concepts`: comma-separated terms for each concept, the most typical first. `@name` includes
  another concept's terms. Every file defines the same concepts.
- `reference_questions`: typical questions on varied subjects. The ranking discounts a passage
  that resembles all of them.
- `stop_words`: words that are ignored unless they belong to a multi-word term.
- `follow_up_pattern`: a regular expression for ASCII words that refer to the previous answer.
- `suffix_pattern`: a regular expression for the ASCII inflections that may follow a term's word.
- `stem_alternations`: replacements of a word's last letter before a suffix (kitap, kitabı).
"""

import re
import tomllib
from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from rapidfuzz import process
from rapidfuzz.distance import OSA

from assistant.text import normalization

LANGUAGE_DIRECTORY = Path(__file__).parents[1] / "languages"
CLAUSE_BOUNDARY = re.compile(r"[.,;:!?]\s|\n")
MIN_ALTERNATING_LENGTH = 4
# Shorter words are often one edit away from an unrelated word.
MIN_CORRECTED_LENGTH = 6
# Articles state a time or an e-mail address without naming the concept.
CONCEPT_PATTERNS = {
    "time_of_day": re.compile(r"\b\d\d?:\d\d\b|\d ?[ap]m\b"),
    "email": re.compile(r"\w@\w"),
    "contact": re.compile(r"\w@\w|\d{3} \d\d ?\d\d\b"),
    "phone": re.compile(r"\d{3} \d\d ?\d\d\b"),
    "price": re.compile(r"[₺$€£]"),
}


@dataclass(frozen=True)
class Term:
    """A word or phrase, without its stop words. `concepts` is empty for an unlisted word."""

    words: tuple[str, ...]
    concepts: frozenset[str] = frozenset()


class Lexicon:
    def __init__(self, data: dict[str, Any]) -> None:
        self.stop_words = frozenset(split_words(data.get("stop_words", "")))
        self.suffix_pattern = re.compile(data.get("suffix_pattern", ""))
        self.follow_up_pattern = re.compile(data.get("follow_up_pattern", "(?!)"))
        self.reference_questions: list[str] = data.get("reference_questions", [])
        self.concepts: dict[tuple[str, ...], set[str]] = defaultdict(set)
        definitions = data.get("concepts", {})
        for concept in definitions:
            for phrase in _expand_concept(definitions, concept):
                self.concepts[phrase].add(concept)
        self.phrases_by_first_word: dict[str, list[tuple[str, ...]]] = defaultdict(list)
        for phrase in self.concepts:
            self.phrases_by_first_word[phrase[0]].append(phrase)
        self.vocabulary = {word: word for phrase in self.concepts for word in phrase}
        self.alternate_stems = {
            word[:-1] + replacement: word
            for word in self.vocabulary
            for letter, replacement in data.get("stem_alternations", {}).items()
            if len(word) >= MIN_ALTERNATING_LENGTH and word.endswith(letter)
        }

    def extract_terms(self, text: str, known_words: Container[str] | None = None) -> list[Term]:
        """Split `text` into terms without stop words. The longest phrase wins at each position.

        If `known_words` is given, the spelling of all other words is corrected first.
        """
        terms = []
        for clause in CLAUSE_BOUNDARY.split(text):
            tokens = [
                word if known_words is None or word in known_words else self._correct_spelling(word)
                for word in split_words(clause)
            ]
            terms += self._match_phrases(tokens)
        return terms

    def is_follow_up(self, question: str) -> bool:
        return bool(self.follow_up_pattern.search(" ".join(split_words(question))))

    def _match_phrases(self, tokens: list[str]) -> list[Term]:
        stems = [self._find_stems(token) for token in tokens]
        terms, start = [], 0
        while start < len(tokens):
            matches = [
                phrase
                for stem in stems[start]
                for phrase in self.phrases_by_first_word.get(stem, ())
                if len(phrase) <= len(tokens) - start
                and all(word in stems[index] for index, word in enumerate(phrase, start))
            ]
            phrase = max(matches, key=lambda match: (len(match), len("".join(match))), default=())
            if len(phrase) > 1 or tokens[start] not in self.stop_words:
                concepts = frozenset(self.concepts.get(phrase, ()))
                content_words = [w for w in phrase or [tokens[start]] if w not in self.stop_words]
                terms.append(Term(tuple(content_words), concepts))
            start += len(phrase) or 1
        return terms

    def _correct_spelling(self, word: str) -> str:
        """Return the lexicon's word at edit distance 1 from an unlisted `word`, or `word`."""
        if len(word) < MIN_CORRECTED_LENGTH or word in self.stop_words or self._find_stems(word):
            return word
        match = process.extractOne(word, list(self.vocabulary), scorer=OSA.distance, score_cutoff=1)
        return match[0] if match and match[0][0] == word[0] else word

    def _find_stems(self, word: str) -> list[str]:
        return [word] * (word in self.vocabulary) + [
            stems[word[:length]]
            for length in range(2, len(word))
            for stems in (self.vocabulary, self.alternate_stems)
            if word[:length] in stems and self.suffix_pattern.fullmatch(word, length)
        ]


@cache
def load_lexicon(language: str) -> Lexicon:
    """Return an empty lexicon for a `language` that has no file."""
    paths = {path.parent.name: path for path in LANGUAGE_DIRECTORY.glob("*/help_lexicon.toml")}
    return Lexicon(tomllib.loads(paths[language].read_text("utf-8")) if language in paths else {})


def split_words(text: str) -> list[str]:
    """Join at apostrophes, so that "don't" equals "dont" and "Bakü'ye" equals "baküye"."""
    return normalization.split_words(re.sub(r"['’]", "", text))


def find_pattern_concepts(text: str) -> set[str]:
    return {concept for concept, pattern in CONCEPT_PATTERNS.items() if pattern.search(text)}


def _expand_concept(definitions: dict[str, str], concept: str) -> Iterator[tuple[str, ...]]:
    for term in map(str.strip, definitions[concept].split(",")):
        if term.startswith("@"):
            yield from _expand_concept(definitions, term[1:])
        else:
            yield tuple(split_words(term))
