"""The only code path that writes products, so that the search index always matches them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import batched
from typing import Any

from django.conf import settings
from django.db import connection, transaction

from bookstore.core.bulk import delete_rows, insert_rows, update_rows
from bookstore.core.search_terms import build_index_entry
from bookstore.models.products import Product, ProductTerm

BATCH_SIZE = 5000
INDEXED_FIELDS = ("sku", "isbn", "title", "author", "description")
DEFAULTS = dict.fromkeys(("isbn", "author", "url", "description"), "") | dict.fromkeys(
    ("price", "stock", "release_date")
)

# Validated values by field name. An absent field preserves the stored value.
type ProductUpdate = dict[str, Any]


@transaction.atomic
def upsert_products(updates: Iterable[ProductUpdate]) -> Counter[str]:
    """Return the counts of "created", "updated" and "unchanged". The SKUs must be distinct."""
    with connection.cursor() as cursor:
        # Concurrent writers could insert one SKU twice, or deadlock on the vocabulary.
        cursor.execute("SELECT pg_advisory_xact_lock(hashtext('products'), 0)")
    return sum(map(_upsert_batch, batched(updates, BATCH_SIZE, strict=False)), Counter())


def _upsert_batch(updates: Sequence[ProductUpdate]) -> Counter[str]:
    rows = Product.objects.filter(sku__in=[update["sku"] for update in updates]).values()
    stored: dict[str, dict[str, Any]] = {row["sku"]: dict(row) for row in rows}
    created, updated, reindexed = [], [], []
    for update in updates:
        if not (old := stored.get(update["sku"])):
            created.append(DEFAULTS | {"currency": settings.POLICY.currency} | update)
        elif (new := old | update) != old:
            updated.append(new)
            if any(new[name] != old[name] for name in INDEXED_FIELDS):
                reindexed.append(new)
    ids = dict(insert_rows(Product, created, returning="sku, id"))
    update_rows(Product, updated)
    delete_rows(ProductTerm, "product_id", [row["id"] for row in reindexed])
    _index_products([*reindexed, *(row | {"id": ids[row["sku"]]} for row in created)])
    unchanged_count = len(updates) - len(created) - len(updated)
    return Counter(created=len(created), updated=len(updated), unchanged=unchanged_count)


def _index_products(rows: Sequence[dict[str, Any]]) -> None:
    vocabulary: set[str] = set()
    with connection.cursor() as cursor:
        with cursor.copy("COPY bookstore_productterm (term, product_id) FROM STDIN") as copy:
            for row in rows:
                words, terms = build_index_entry(**{name: row[name] for name in INDEXED_FIELDS})
                vocabulary |= words
                # A term has no tab, newline or backslash, so it needs no escaping.
                copy.write("".join(f"{term}\t{row['id']}\n" for term in terms))
        cursor.execute(
            "INSERT INTO bookstore_productword SELECT string_to_table(%s, ' ') "
            "ON CONFLICT DO NOTHING",
            [" ".join(vocabulary)],
        )
