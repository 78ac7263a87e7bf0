"""Converts WooCommerce's JSON for products. No I/O here."""

from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal

from bookstore.integrations.connectors.protocol import ProductChanges
from bookstore.integrations.connectors.validation import (
    CENT,
    MALFORMED_DATA_ERRORS,
    clean_text,
    clean_url,
    convert_html,
)
from bookstore.integrations.connectors.woocommerce.client import Row
from bookstore.integrations.products import fields
from bookstore.integrations.products.files import AUTHOR_LABELS
from bookstore.integrations.products.upsert import ProductUpdate
from bookstore.integrations.updates import MAX_AMOUNT
from bookstore.models import OrderLine

PRODUCT_FIELDS = (
    "id,parent_id,type,name,status,catalog_visibility,post_password,sku,global_unique_id,price,"
    "stock_quantity,stock_status,permalink,description,attributes"
)


def get_line_type(product: Row) -> str:
    if "gift" in product.get("type", ""):
        return OrderLine.Type.GIFT_CARD.value
    return (OrderLine.Type.DIGITAL if product["virtual"] else OrderLine.Type.PHYSICAL).value


def parse_products(products: Sequence[tuple[Row, Sequence[Row]]], currency: str) -> ProductChanges:
    """Each product comes with its variations. A variable product is not sold itself."""
    updates, removed_skus = [], []
    for product, variations in products:
        is_public = product["catalog_visibility"] != "hidden" and not product.get("post_password")
        for row in variations if product["type"] == "variable" else [product]:
            # A variation without a SKU of its own reports its parent's.
            is_inherited = row is not product and row["sku"] == product["sku"]
            sku = clean_text("" if is_inherited else row["sku"], fields.MAX_SKU_LENGTH)
            sku = sku or str(row["id"])
            if not (is_public and product["status"] == row["status"] == "publish"):
                removed_skus.append(sku)
                continue
            with suppress(ValueError, *MALFORMED_DATA_ERRORS):
                updates.append(_parse_product(product, row) | {"sku": sku, "currency": currency})
    return ProductChanges(updates, removed_skus)


def _parse_product(product: Row, row: Row) -> ProductUpdate:
    """`row` is `product` or one of its variations."""
    title = product["name"]
    if row is not product:
        title += f" - {', '.join(attribute['option'] for attribute in row['attributes'])}"
    price = Decimal(row["price"]).quantize(CENT) if row["price"] not in ("", None) else None
    if not (title := convert_html(title, 300)) or not 0 <= (price or 0) < MAX_AMOUNT:
        raise ValueError("The title is empty, or the price is out of range.")
    # Without stock management there is only the status.
    stock = row["stock_quantity"]
    stock = int(row["stock_status"] == "instock") if stock is None else int(stock)
    description = row["description"] or product["description"]
    update: ProductUpdate = {
        "title": title,
        "price": price,
        "stock": max(min(stock, fields.MAX_STOCK), -fields.MAX_STOCK),
        "url": clean_url(row["permalink"]),
        "description": convert_html(description, fields.MAX_DESCRIPTION_LENGTH),
    }
    with suppress(ValueError):
        update["isbn"] = fields.parse_isbn(row.get("global_unique_id") or "")
    for attribute in product["attributes"]:
        if attribute["name"].lower() in AUTHOR_LABELS:
            update["author"] = convert_html(", ".join(attribute["options"]), 300)
    return update
