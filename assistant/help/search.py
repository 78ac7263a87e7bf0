"""Searches the published help articles, and caches their index."""

import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from assistant.help import encoder
from assistant.help.articles import Article
from assistant.help.passages import split_paragraphs
from assistant.help.ranking import Candidate, PassageIndex
from assistant.models import HelpArticle
from assistant.text.normalization import split_words

# Hundreds of new articles take minutes to encode. Meanwhile they are searched lexically.
WAIT_FOR_VECTORS_SECONDS = 4

# id, slug, language, title, body, questions
type Row = tuple[int, str, str, str, str, str]


@dataclass(frozen=True)
class Hit:
    article: int
    title: str
    # The index of the best passage. None for a near miss.
    passage: int | None
    # The indexes of all passages to quote, in ascending order. They include `passage`.
    passages: tuple[int, ...] = ()
    # Another article to quote after this one, if the two are about equally probable.
    second: Hit | None = None


def search_articles(
    question: str, language: str, focus_id: int | None = None, topic: str | None = None
) -> Hit | None:
    """Return the passages that answer `question`, a near miss, or None.

    `focus_id` is the id of the article that answered the previous question. Without one, `topic`
    names the lexicon's concept that the conversation is about, such as "return".
    """
    published = HelpArticle.objects.filter(published=True).order_by("id")
    rows = tuple(published.values_list("id", "slug", "language", "title", "body", "questions"))
    index = _get_index(rows, language, encoder.is_installed())
    ranking = index.rank_passages(question, language, focus_id, topic)
    answers = ranking.select_answers()
    # An article answers its own sample questions at any score, unless one in focus has an answer.
    listing = _index_sample_questions(index).get(tuple(split_words(question)))
    if listing and not (answers and (focus_id or answers[0].article is listing)):
        own_candidates = (each for each in ranking.candidates if each.article is listing)
        answers = (next(own_candidates, Candidate(listing, 0, 1)),)
    if answers:
        return _build_hit(answers)
    article = ranking.suggest_article()
    return Hit(article.id, article.title, None) if article else None


@lru_cache(maxsize=4)
def _index_sample_questions(index: PassageIndex) -> dict[tuple[str, ...], Article]:
    """By the words of the question. Of two articles that list one, the later is used."""
    pairs = ((split_words(q), a) for a in index.articles for q in a.sample_questions)
    return {tuple(words): article for words, article in pairs if words}


def _build_hit(answers: Sequence[Candidate]) -> Hit:
    article = answers[0].article
    indexes = [answer.passage_index for answer in answers if answer.article is article]
    others = [answer for answer in answers if answer.article is not article]
    second = _build_hit(others) if others else None
    return Hit(article.id, article.title, indexes[0], tuple(sorted(indexes)), second)


def _build_articles(rows: Sequence[Row], language: str) -> Iterator[Article]:
    """Yield the articles in `language` with their translations, and those that lack `language`."""
    by_slug: dict[str, dict[str, Article]] = defaultdict(dict)
    for article_id, slug, article_language, title, body, questions in rows:
        sample_questions = tuple(filter(str.strip, questions.splitlines()))
        by_slug[slug][article_language] = Article(
            article_id, article_language, title, tuple(split_paragraphs(body)), sample_questions
        )
    for versions in by_slug.values():
        if article := versions.pop(language, None):
            yield replace(article, translations=tuple(versions.values()))
        else:
            yield from versions.values()


def _build_index(rows: Sequence[Row], language: str, has_encoder: bool) -> PassageIndex:
    index = PassageIndex(_build_articles(rows, language))
    if has_encoder:
        encoding = threading.Thread(target=index.encode_articles, daemon=True)
        encoding.start()
        encoding.join(WAIT_FOR_VECTORS_SECONDS)
    return index


# Keyed by the articles' own text, so an edit in admin counts from the next question.
_get_index = lru_cache(maxsize=4)(_build_index)
