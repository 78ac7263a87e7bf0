"""Reads the inverted index. Each term costs a bounded number of rows, at any catalogue size."""

from collections.abc import Iterable, Sequence

from django.db.models import F, QuerySet

from bookstore.core.prepared import EqualsAny, PreparedQuery, execute_prepared
from bookstore.models import Product

MAX_CANDIDATES = 50
# A term weighs less the more products have it. The sub-selects force nested index scans.
CANDIDATES_SQL = f"""
    SELECT product_id FROM (
        SELECT product_id, 1 / ln(1 + count(*) OVER (PARTITION BY query.term)) AS weight
        FROM string_to_table($1::text, '|') AS query(term), LATERAL (
            SELECT product_id FROM bookstore_productterm posting
            WHERE posting.term = query.term AND (
                NOT $2::boolean
                OR (SELECT stock > 0 FROM bookstore_product WHERE id = posting.product_id)
            )
            ORDER BY product_id LIMIT 100
        ) postings
    ) weights
    GROUP BY product_id ORDER BY sum(weight) DESC, product_id LIMIT {MAX_CANDIDATES}
"""
VOCABULARY_SQL = """
    SELECT word FROM bookstore_productword
    WHERE word = ANY((SELECT string_to_array($1::text, ' '))::text[])
"""


def select_products() -> QuerySet[Product]:
    """Only columns that the agent worker may read."""
    return Product.objects.only("sku", "title", "author", "stock", "release_date", "description")


def load_candidates(terms: Iterable[str], *, in_stock: bool = False) -> Sequence[Product]:
    """Return the products that have the most and the rarest of `terms`, best first."""
    rows = execute_prepared(CANDIDATES_SQL, ["|".join(set(terms)), in_stock]).fetchall()
    ids = [product_id for (product_id,) in rows]
    return sorted(_fetch_products(ids), key=lambda product: ids.index(product.pk)) if ids else []


@PreparedQuery
def _fetch_products(ids: list[int]) -> QuerySet[Product]:
    return select_products().filter(EqualsAny(F("id"), ids))


def filter_vocabulary(words: Iterable[str]) -> set[str]:
    return {word for (word,) in execute_prepared(VOCABULARY_SQL, [" ".join(words)]).fetchall()}
