"""Ranks help passages for a question, and selects those to quote.

A passage's score is a weighted sum of `Features`. A softmax over the best scores and a fixed score
of 0 for "unanswerable" gives the probabilities. docs/help-articles.md says how the weights were
estimated.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from math import log1p
from typing import NamedTuple

import numpy as np

from assistant.help import encoder
from assistant.help.articles import Article
from assistant.help.lexicon import load_lexicon
from assistant.help.term_index import Scores, TermIndex
from assistant.languages import LANGUAGES
from assistant.text.bert import Matrix
from assistant.text.normalization import fold_to_ascii, normalize_unicode


class Features[T](NamedTuple):
    # Sums of the IDF of the question's concepts that each field has. A concept that only the
    # sample questions have counts as the title's.
    passage_concepts: T
    title_concepts: T
    generic_concepts: T
    # The weighted fraction of the question's terms that match, by concept or by spelling.
    coverage: T
    # For an article's first passage: 1 if its title has all of the question's specific terms.
    overview: T
    # The count of the question's topics that no article has.
    missing_topics: T
    # log(1 + the count of terms that the lexicon lacks). Few matches then mean little.
    unlisted_terms: T
    # The cosine similarity to the question, less the passage's hub penalty, and its maximum over
    # all passages.
    similarity: T
    max_similarity: T
    # The excess over SAMPLE_SIMILARITY_FLOOR of the closest sample question's cosine similarity.
    sample_similarity: T
    # 1 for the passages in focus; the second only if the question has a follow-up marker.
    focus: T
    follow_up_focus: T
    bias: T


# The similarity weights and the bias are specific to the encoder.
HYBRID_WEIGHTS = Features(
    passage_concepts=1.52,
    title_concepts=3.05,
    generic_concepts=0.88,
    coverage=3.04,
    overview=3.02,
    missing_topics=-0.88,
    unlisted_terms=1.09,
    similarity=102.8,
    max_similarity=-47.0,
    sample_similarity=60.7,
    focus=3.71,
    follow_up_focus=2.18,
    bias=-26.27,
)
# Used until the articles are encoded.
LEXICAL_WEIGHTS = Features(
    passage_concepts=1.98,
    title_concepts=4.43,
    generic_concepts=2.55,
    coverage=4.40,
    overview=2.77,
    missing_topics=-1.05,
    unlisted_terms=0.00,
    similarity=0.00,
    max_similarity=0.00,
    sample_similarity=0.00,
    focus=2.96,
    follow_up_focus=1.45,
    bias=-4.79,
)
SAMPLE_SIMILARITY_FLOOR = 0.87
# Some passages resemble every question. The penalty is this fraction of a passage's mean
# similarity to the reference questions, as in cross-domain similarity local scaling (CSLS).
HUB_PENALTY = 0.5

# The minimum total probability of the quoted passages.
ANSWER_PROBABILITY = 0.4
# Passages are quoted, best first, until they have this fraction of their articles' probability
# or the next would exceed this length in characters.
ANSWER_COVERAGE = 0.97
MAX_ANSWER_LENGTH = 600
# The second article is quoted too if it has this fraction of the best article's probability.
SECOND_ARTICLE_RATIO = 0.2
# Without an answer, an article whose passages total this probability is offered as a link.
SUGGESTION_PROBABILITY = 0.25
# The softmax is truncated, so that its probabilities do not fall as the corpus grows.
CANDIDATE_COUNT = 10
WORD = re.compile(r"\w+")


@dataclass(frozen=True)
class Candidate:
    article: Article
    passage_index: int
    probability: float


@dataclass(frozen=True)
class Ranking:
    # In descending order of probability.
    candidates: tuple[Candidate, ...] = ()

    def select_answers(self) -> tuple[Candidate, ...]:
        """Return the passages to quote, best first, of up to two articles; none if unanswerable."""
        groups = self._group_by_article()[:2]
        if not groups:
            return ()
        if _sum_probabilities(groups[-1]) < SECOND_ARTICLE_RATIO * _sum_probabilities(groups[0]):
            groups.pop()
        candidates = [c for c in self.candidates if any(c in group for group in groups)]
        required_probability = ANSWER_COVERAGE * _sum_probabilities(candidates)
        answers = candidates[:1]
        for candidate in candidates[1:]:
            length = sum(len(c.article.passages[c.passage_index]) for c in (*answers, candidate))
            if _sum_probabilities(answers) >= required_probability or length > MAX_ANSWER_LENGTH:
                break
            answers.append(candidate)
        return tuple(answers) if _sum_probabilities(answers) > ANSWER_PROBABILITY else ()

    def suggest_article(self) -> Article | None:
        """Return the article to link to when `select_answers` returns none."""
        candidates = next(iter(self._group_by_article()), [])
        is_probable = _sum_probabilities(candidates) >= SUGGESTION_PROBABILITY
        return candidates[0].article if is_probable else None

    def _group_by_article(self) -> list[list[Candidate]]:
        """Return the candidates of each article, the most probable article first."""
        by_article = defaultdict(list)
        for candidate in self.candidates:
            by_article[candidate.article.id].append(candidate)
        return sorted(by_article.values(), key=_sum_probabilities, reverse=True)


@dataclass(frozen=True)
class _VectorIndex:
    # A passage's vector is the mean over its translations.
    passage_vectors: Matrix
    hub_penalties: Matrix
    sample_vectors: Matrix
    # The index into `PassageIndex.articles` of each sample question.
    sample_articles: list[int]


class PassageIndex:
    """Ranks by words and concepts at once, and also by embeddings after `encode_articles`."""

    def __init__(self, articles: Iterable[Article]) -> None:
        self.articles = [article for article in articles if article.passages]
        self.locations = [(a, index) for a in self.articles for index in range(len(a.passages))]
        self.term_index = TermIndex(self.articles)
        texts = (t for a in self.articles for t in (a.title, *a.passages, *a.sample_questions))
        corpus_words = dict.fromkeys(WORD.findall(normalize_unicode(" ".join(texts))))
        self.accented_words = {fold_to_ascii(word): word for word in corpus_words}
        self.vector_index: _VectorIndex | None = None

    def encode_articles(self) -> None:
        """Requires `encoder.is_installed()`. Another thread may call `rank_passages` meanwhile."""
        if not self.articles:
            return
        passage_vectors, sample_vectors = [], []
        for article in self.articles:
            vectors = list(map(_embed_article, article.aligned_versions))
            passage_count = len(article.passages)
            passage_vectors.append(np.mean([v[:passage_count] for v in vectors], axis=0))
            sample_vectors.append(vectors[0][passage_count:])
        questions = [q for item in LANGUAGES for q in load_lexicon(item.code).reference_questions]
        reference_vector = encoder.embed_with_cache([], questions).mean(axis=0)
        passage_matrix = np.concatenate(passage_vectors)
        self.vector_index = _VectorIndex(
            passage_matrix,
            HUB_PENALTY * (passage_matrix @ reference_vector),
            np.concatenate(sample_vectors),
            [index for index, a in enumerate(self.articles) for _ in a.sample_questions],
        )

    def rank_passages(
        self, question: str, language: str, focus_id: int | None = None, topic: str | None = None
    ) -> Ranking:
        """`focus_id` and `topic` are as in `search.search_articles`."""
        if not self.articles or not WORD.search(normalize_unicode(question)):
            return Ranking()
        focus = np.array([float(article.id == focus_id) for article, _index in self.locations])
        if topic and not focus.any():
            focus = self.term_index.match_topic(topic)
        vector_index = self.vector_index
        features = self._compute_features(question, language, focus, vector_index)
        weights = HYBRID_WEIGHTS if vector_index else LEXICAL_WEIGHTS
        scores = np.array(weights) @ np.array(np.broadcast_arrays(*features))

        # A paragraph that several articles repeat would otherwise split its own probability.
        rows_by_text: dict[str, int] = {}
        for row in np.argsort(-scores, kind="stable"):
            article, passage_index = self.locations[row]
            rows_by_text.setdefault(article.passages[passage_index], row)
            if len(rows_by_text) == CANDIDATE_COUNT:
                break
        rows = list(rows_by_text.values())
        probabilities = np.exp(scores[rows] - np.logaddexp.reduce([0, *scores[rows]]))
        return Ranking(
            tuple(
                Candidate(*self.locations[row], float(probability))
                for row, probability in zip(rows, probabilities, strict=True)
            )
        )

    def _compute_features(
        self, question: str, language: str, focus: Scores, vector_index: _VectorIndex | None
    ) -> Features[Scores | float]:
        lexicon = load_lexicon(language)
        terms = list(dict.fromkeys(lexicon.extract_terms(question, self.accented_words)))
        # A topic that the passages in focus lack is a change of subject.
        focus = focus * (self.term_index.count_missing_topics(terms, focus) == 0)
        similarity, sample_similarity = (
            self._score_similarity(question, vector_index) if vector_index else (0.0, 0.0)
        )
        return Features(
            *self.term_index.score_concepts(terms),
            *self.term_index.score_coverage(terms),
            self.term_index.count_missing_topics(terms),
            log1p(sum(not term.concepts for term in terms)),
            similarity=similarity,
            max_similarity=np.max(similarity),
            sample_similarity=sample_similarity,
            focus=focus,
            follow_up_focus=focus * lexicon.is_follow_up(question),
            bias=1,
        )

    def _score_similarity(self, question: str, index: _VectorIndex) -> tuple[Scores, Scores]:
        # The encoder knows "ücret", but not "ucret".
        text = WORD.sub(
            lambda word: self.accented_words.get(word[0], word[0]), normalize_unicode(question)
        )
        vector = encoder.embed_question(text)
        by_passage = (index.passage_vectors @ vector - index.hub_penalties).astype(float)
        by_sample = np.zeros(len(self.articles))
        excess = index.sample_vectors @ vector - SAMPLE_SIMILARITY_FLOOR
        np.maximum.at(by_sample, index.sample_articles, excess)
        return by_passage, by_sample[self.term_index.passage_articles]


def _sum_probabilities(candidates: Iterable[Candidate]) -> float:
    return sum(candidate.probability for candidate in candidates)


def _embed_article(article: Article) -> Matrix:
    return encoder.embed_with_cache(
        [f"{article.title}. {passage}" for passage in article.passages],
        [normalize_unicode(question) for question in article.sample_questions],
    )
