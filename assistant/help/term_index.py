"""Scores help passages by the words and concepts that they share with a question."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from math import log, sqrt
from operator import methodcaller

import numpy as np
from numpy.typing import NDArray

from assistant.help.articles import Article
from assistant.help.lexicon import Term, find_pattern_concepts, load_lexicon

# One value for each passage.
type Scores = NDArray[np.float64]

# They occur in questions on any subject, so they do not identify one.
GENERIC_CONCEPTS = frozenset(
    {"price", "free", "duration", "time_of_day", "weekday", "minimum", "maximum", "policy"}
    | {"order", "book", "edition", "author", "website", "domestic", "relative", "shop"}
    | {"frequency", "calendar_date", "deadline", "contents", "meaning", "eligibility", "refusal"}
    | {"selection", "application"}
)
# Their terms are rarely ambiguous or incidental, so each identifies the subject of a question.
TOPIC_CONCEPTS = frozenset(
    {"locker", "tracking", "packaging", "environment", "abroad", "customs", "tax", "exchange"}
    | {"damage", "refund", "wallet", "crypto", "cash_on_delivery", "instalments", "double_charge"}
    | {"invoice", "coupon", "price_match", "loyalty", "student", "teacher", "senior", "gift_wrap"}
    | {"gift_card", "referral", "wishlist", "ebook", "drm", "audiobook", "app", "preorder"}
    | {"signed", "second_hand", "buyback", "magazine", "stationery", "toys", "music"}
    | {"accessible_edition", "subscription", "rental", "transport", "opening_hours", "parking"}
    | {"accessibility", "cafe", "wifi", "toilet", "pets", "book_club", "job", "donation"}
    | {"partnership", "password", "privacy", "newsletter", "social_media", "complaint", "review"}
    | {"insurance", "deposit", "offline", "auction", "authenticity", "raffle", "thesis"}
    | {"answer_key", "battery", "allergy"}
)
GENERIC_TERM_WEIGHT = 0.4
UNLISTED_TERM_WEIGHT = 0.6
TITLE_MATCH_WEIGHT = 0.7
# Dice coefficients of character n-grams that count as no match and as a full match.
DICE_RANGE = (0.35, 0.8)


class _InvertedIndex:
    """The rows in which each word and concept occurs. A row maps each language to its text."""

    def __init__(self, rows: Sequence[dict[str, str]]) -> None:
        self.row_count = len(rows)
        self.word_rows: dict[str, list[int]] = defaultdict(list)
        self.concept_rows: dict[str, list[int]] = defaultdict(list)
        for row, texts in enumerate(rows):
            terms = [
                term
                for language, text in texts.items()
                for term in load_lexicon(language).extract_terms(text)
            ]
            for word in {word for term in terms for word in term.words}:
                self.word_rows[word].append(row)
            pattern_concepts = find_pattern_concepts("\n".join(texts.values()))
            for concept in pattern_concepts.union(*(term.concepts for term in terms)):
                self.concept_rows[concept].append(row)
        self.ngram_words: dict[str, list[str]] = defaultdict(list)
        self.ngram_counts: dict[str, int] = {}
        for word in self.word_rows:
            ngrams = _extract_ngrams(word)
            self.ngram_counts[word] = len(ngrams)
            for ngram in ngrams:
                self.ngram_words[ngram].append(word)

    def match_concept(self, concept: str) -> Scores:
        matches = np.zeros(self.row_count)
        matches[self.concept_rows.get(concept, [])] = 1
        return matches

    def match_words(self, words: Sequence[str]) -> Scores:
        """Return the mean over `words` of the similarity, from 0 to 1, to each row's closest."""
        matches = np.zeros((len(words) or 1, self.row_count))
        low, high = DICE_RANGE
        for word_matches, word in zip(matches, words, strict=False):
            ngrams = _extract_ngrams(word)
            shared = Counter(other for ngram in ngrams for other in self.ngram_words.get(ngram, ()))
            for other, shared_count in shared.items():
                dice = 2 * shared_count / (len(ngrams) + self.ngram_counts[other])
                if dice > low:
                    rows, similarity = self.word_rows[other], min((dice - low) / (high - low), 1)
                    word_matches[rows] = np.maximum(word_matches[rows], similarity)
        mean_matches: Scores = matches.mean(axis=0)
        return mean_matches


class TermIndex:
    def __init__(self, articles: Sequence[Article]) -> None:
        # The index into `articles` of each passage.
        self.passage_articles = np.repeat(
            np.arange(len(articles)), [len(article.passages) for article in articles]
        )
        self.passage_count = len(self.passage_articles)
        self.passages = _InvertedIndex(
            [
                {version.language: version.passages[index] for version in article.aligned_versions}
                for article in articles
                for index in range(len(article.passages))
            ]
        )
        self.titles = _InvertedIndex(
            [{v.language: v.title for v in (a, *a.translations)} for a in articles]
        )
        self.samples = _InvertedIndex(
            [{a.language: "\n".join(a.sample_questions)} for a in articles]
        )

    def score_concepts(self, terms: Sequence[Term]) -> tuple[Scores, Scores, Scores]:
        # A term with several concepts must not outweigh several terms with one each.
        weights = {c: 1 / sqrt(len(term.concepts)) for term in terms[::-1] for c in term.concepts}
        passage_score, title_score, generic_score = np.zeros((3, self.passage_count))
        for concept, weight in weights.items():
            in_passage, in_title, in_samples = matches = self._match_concept(concept)
            in_either = matches[:2].max(axis=0)
            weight *= self._compute_idf(in_either)
            if concept in GENERIC_CONCEPTS:
                generic_score += weight * in_either
            else:
                # A title's concept applies to all of the article's passages equally.
                passage_score += weight * in_passage * (1 - in_title)
                title_score += weight * (in_title + in_samples * (1 - in_either))
        return passage_score, title_score, generic_score

    def count_missing_topics(self, terms: Sequence[Term], mask: Scores | float = 1) -> int:
        """Count the topics of `terms` that no passage with a nonzero `mask` has in any field."""
        topic_sets = {term.concepts & TOPIC_CONCEPTS for term in terms} - {frozenset()}
        return sum(
            not any((self._match_concept(topic) * mask).any() for topic in topics)
            for topics in topic_sets
        )

    def score_coverage(self, terms: Sequence[Term]) -> tuple[Scores, Scores]:
        """Return the `coverage` and `overview` features."""
        coverage, total_weight, title_matches = np.zeros(self.passage_count), 0.0, []
        for term in terms:
            matches = self._match_fields(methodcaller("match_words", term.words))
            weight = UNLISTED_TERM_WEIGHT * self._compute_idf(matches[0])
            if term.concepts:
                concept_matches = np.array([self._match_concept(c) for c in term.concepts])
                idfs = [self._compute_idf(match[:2].max(axis=0)) for match in concept_matches]
                matches = np.maximum(matches, np.sqrt(np.average(concept_matches, 0, idfs)))
                weight = float(np.mean(idfs))
            if term.concepts and term.concepts <= GENERIC_CONCEPTS:
                weight *= GENERIC_TERM_WEIGHT
            else:
                title_matches.append(matches[1])
            in_context = TITLE_MATCH_WEIGHT * matches[1:].max(axis=0)
            coverage += weight * np.maximum(matches[0], in_context)
            total_weight += weight
        is_first = np.diff(self.passage_articles, prepend=-1)
        return coverage / (total_weight or 1), is_first * np.min(title_matches or [0.0], axis=0)

    def match_topic(self, concept: str) -> Scores:
        """Return 1 for the articles with `concept` in their title, or else for such passages."""
        in_passage, in_title, _in_samples = self._match_concept(concept)
        matches: Scores = in_title if in_title.any() else in_passage
        return matches

    def _match_concept(self, concept: str) -> Scores:
        return self._match_fields(methodcaller("match_concept", concept))

    def _match_fields(self, match: Callable[[_InvertedIndex], Scores]) -> Scores:
        """Return a column for each passage, and rows for its text, title and sample questions."""
        by_article = np.array([match(self.titles), match(self.samples)])
        return np.vstack([match(self.passages), by_article[:, self.passage_articles]])

    def _compute_idf(self, matches: Scores) -> float:
        """Return the inverse document frequency, scaled to 1 for at most one matching passage."""
        # The lower bound keeps a term informative in a corpus of a few passages.
        passage_count = max(self.passage_count, 30) + 1
        return log(passage_count / (max(matches.sum(), 1) + 0.5)) / log(passage_count / 1.5)


def _extract_ngrams(word: str) -> set[str]:
    padded = f" {word} "
    return {padded[i : i + n] for n in (3, 4) for i in range(len(padded) - n + 1)}
