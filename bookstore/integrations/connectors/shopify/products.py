"""Maps Shopify products to catalogue entries, one for each variant, as the file importer does."""

from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal

from bookstore.integrations.connectors.protocol import ProductChanges
from bookstore.integrations.connectors.shopify.client import Node
from bookstore.integrations.importers.cells import sanitize_text
from bookstore.integrations.products import fields
from bookstore.integrations.products.upsert import ProductUpdate
from bookstore.integrations.updates import CURRENCIES, MAX_AMOUNT

MAX_TEXT_LENGTH = 300


def parse_products(products: Iterable[Node], shop: Node) -> ProductChanges:
    updates, removed_skus = {}, set()
    for product in products:
        # `onlineStoreUrl` is no test of this: it is null while the store has a password.
        is_visible = product["status"] == "ACTIVE" and product["publishedAt"]
        for variant in product["variants"]:
            with suppress(ValueError):
                update = _build_update(product, variant, shop["currencyCode"])
                if is_visible:
                    updates[update["sku"]] = update
                else:
                    removed_skus.add(update["sku"])
    return ProductChanges(list(updates.values()), sorted(removed_skus - updates.keys()))


def _build_update(product: Node, variant: Node, currency: str) -> ProductUpdate:
    title, default_sku = product["title"], product["handle"]
    if not product["hasOnlyDefaultVariant"]:
        title, default_sku = f"{title} ({variant['title']})", f"{default_sku}/{variant['title']}"
    price = Decimal(variant["price"])
    if not 0 <= price < MAX_AMOUNT or currency not in CURRENCIES:
        raise ValueError(f"The price {price} {currency} is out of range.")
    update: ProductUpdate = {
        "sku": fields.parse_sku(variant["sku"] or default_sku[: fields.MAX_SKU_LENGTH]),
        "title": sanitize_text(title)[:MAX_TEXT_LENGTH],
        "author": sanitize_text(product["vendor"])[:MAX_TEXT_LENGTH],
        "description": sanitize_text(product["description"])[: fields.MAX_DESCRIPTION_LENGTH],
        "price": round(price, 2),
        "currency": currency,
        "stock": variant["inventoryQuantity"] if variant["inventoryItem"]["tracked"] else None,
        "isbn": "",
        "url": "",
    }
    with suppress(ValueError):
        update["isbn"] = fields.parse_isbn(variant["barcode"] or "")
    with suppress(ValueError):
        update["url"] = fields.parse_product_url(product["onlineStoreUrl"] or "")
    return update
