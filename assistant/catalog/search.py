"""Finds the products that a message names by ISBN, title or author, and similar products."""

from collections.abc import Sequence
from dataclasses import dataclass

from django.utils import timezone

from assistant.catalog.index import load_candidates, select_products
from assistant.catalog.query import (
    QUERY_WORDS,
    Token,
    build_query_terms,
    find_isbn_terms,
    parse_tokens,
)
from bookstore.core import search_terms
from bookstore.models import Product

MAX_RESULTS, MAX_SIMILAR = 5, 3
QUERY_WORD_WEIGHT, COMPLETE_TITLE_BONUS = 0.3, 0.5
MIN_PARTIAL_TITLE_CHARACTERS = 5


@dataclass(frozen=True)
class Match:
    product: Product
    score: float
    # The indexes of the tokens that the title and the author explain.
    indexes: frozenset[int]
    has_title: bool
    # An informative neighbour is unexplained, so the message may name another book.
    is_doubtful: bool


@dataclass(frozen=True)
class SearchResult:
    products: Sequence[Product] = ()
    # The message names the author of these, and a title that the catalogue lacks.
    alternatives: Sequence[Product] = ()
    # The evidence is strong enough to replace the product in focus.
    is_certain: bool = False


def search_products(text: str) -> SearchResult:
    if isbn_terms := find_isbn_terms(text):
        return SearchResult(load_candidates(isbn_terms)[:MAX_RESULTS], is_certain=True)
    tokens = parse_tokens(text)
    candidates = load_candidates(build_query_terms(tokens))
    matches = [match for product in candidates if (match := _match_product(product, tokens))]
    if not matches:
        return SearchResult()
    matches.sort(key=lambda match: (-match.score, not is_available(match.product)))
    best, used_indexes = matches[0], set[int]()
    products = []
    for match in matches:
        is_tie = (match.score, match.indexes) == (best.score, best.indexes)
        is_another_title = match.has_title and not (
            match.is_doubtful or match.indexes & used_indexes
        )
        if is_tie or is_another_title:
            products.append(match.product)
            used_indexes |= match.indexes
    if best.is_doubtful and not best.has_title:
        alternatives = list(filter(is_available, products))[:MAX_SIMILAR]
        return SearchResult(alternatives=alternatives, is_certain=True)
    explained_count = sum(tokens[index].is_informative for index in best.indexes)
    is_certain = explained_count >= min(sum(token.is_informative for token in tokens), 2)
    return SearchResult(products[:MAX_RESULTS], is_certain=is_certain)


def find_similar_products(product: Product) -> list[Product]:
    """Return books in stock by the same author, then with a similar description."""
    candidates = [
        *load_candidates(search_terms.build_author_terms(product.author), in_stock=True),
        *_load_described_products(product.description),
    ]
    return _select_distinct_books(candidates, excluded=[product])


def find_described_products(text: str) -> list[Product]:
    return _select_distinct_books(_load_described_products(text), excluded=[])


def is_available(product: Product) -> bool:
    return (product.stock or 0) > 0 and not is_unreleased(product)


def is_unreleased(product: Product) -> bool:
    return product.release_date is not None and product.release_date > timezone.localdate()


class ProductCatalog:
    """The look-ups of the message parser's `Catalog` protocol."""

    def find_titles(self, message: str) -> list[str]:
        """Return the titles that may occur in `message`."""
        return [product.title for product in search_products(message).products]

    def get_description(self, sku: str) -> str:
        product = select_products().filter(sku=sku).first()
        return product.description if product else ""


def _load_described_products(text: str) -> Sequence[Product]:
    words = [word for word in search_terms.extract_words(text) if word not in QUERY_WORDS]
    return load_candidates(search_terms.build_description_terms(words), in_stock=True)


def _select_distinct_books(
    candidates: Sequence[Product], excluded: Sequence[Product]
) -> list[Product]:
    """Editions have the same main title, and count as one book."""
    titles = [search_terms.extract_main_title(product.title) for product in excluded]
    books = []
    for product in filter(is_available, candidates):
        if (title := search_terms.extract_main_title(product.title)) not in titles:
            titles.append(title)
            books.append(product)
    return books[:MAX_SIMILAR]


def _match_product(product: Product, tokens: Sequence[Token]) -> Match | None:
    main_title = search_terms.extract_main_title(product.title)
    title = _align_words(search_terms.extract_words(product.title), tokens)
    names = search_terms.extract_author_names(product.author)
    author = max((_align_author(name, tokens) for name in names), key=len, default={})
    if title.keys() <= author.keys():
        title = {}
    author = {index: word for index, word in author.items() if index not in title}
    is_complete = bool(title) and set(main_title) <= set(title.values())
    distinctive_length = sum(len(word) for i, word in title.items() if tokens[i].is_informative)
    # A title of only query words, such as "It", needs its author or to be the whole message.
    if not (distinctive_length or (is_complete and (author or len(title) == len(tokens)))):
        title, is_complete = {}, False
    words = title | author
    # A title precedes "by".
    neighbours = {index + offset for index in words for offset in (-1, 1)}
    neighbours |= {index - 1 for index in neighbours if index >= 0 and _is_by(tokens, index)}
    unexplained = (neighbours - words.keys()) & set(range(len(tokens)))
    is_doubtful = any(tokens[index].is_informative for index in unexplained)
    if title and not is_complete:
        is_too_short = distinctive_length < MIN_PARTIAL_TITLE_CHARACTERS and not author
        if is_too_short or (is_doubtful and len(title) < 3):
            title, words = {}, author
    if not words:
        return None
    score = COMPLETE_TITLE_BONUS * is_complete + sum(
        tokens[index].variants[word] * (1 if tokens[index].is_informative else QUERY_WORD_WEIGHT)
        for index, word in sorted(words.items())
    )
    return Match(product, score, frozenset(words), bool(title), is_doubtful)


def _is_by(tokens: Sequence[Token], index: int) -> bool:
    return index < len(tokens) and tokens[index].text == "by"


def _align_author(name: Sequence[str], tokens: Sequence[Token]) -> dict[int, str]:
    """A first name alone identifies no author."""
    words = _align_words(name, tokens)
    has_surname = any(word == name[-1] and tokens[i].is_informative for i, word in words.items())
    return words if has_surname or len(words) > 1 else {}


def _align_words(words: Sequence[str], tokens: Sequence[Token]) -> dict[int, str]:
    """Return the longest run of adjacent tokens that matches `words` in order, by token index."""
    best: dict[int, str] = {}
    for start in range(len(tokens)):
        run, remaining = {}, iter(words)
        for index in range(start, len(tokens)):
            variants = tokens[index].variants
            if not (word := next(filter(variants.__contains__, remaining), None)):
                break
            run[index] = word
        best = max(best, run, key=len)
    return best
