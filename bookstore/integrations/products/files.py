"""Imports a product file in our own columns, or as Shopify or WooCommerce export it."""

import html
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import date
from itertools import batched
from typing import Any, BinaryIO
from urllib.parse import quote

from django.conf import settings
from django.utils import timezone
from django.utils.html import strip_tags
from django.utils.translation import gettext as _
from stdnum import isbn

from audit.codes import AuditAction
from audit.writer import Actor, Entry
from bookstore.core.errors import audit_change
from bookstore.integrations.importers.cells import (
    ParseContext,
    Record,
    sanitize_text,
    strip_number_format,
)
from bookstore.integrations.importers.notation import GROUPED, Notation
from bookstore.integrations.importers.options import Options
from bookstore.integrations.importers.read import limit_problems, open_table, raise_problems
from bookstore.integrations.importers.table import Layout, assign_headers
from bookstore.integrations.importers.workbook import check_size
from bookstore.integrations.products import fields
from bookstore.integrations.products.upsert import ProductUpdate, upsert_products
from bookstore.integrations.spooling import BATCH_SIZE, CompressedList, DiskMultimap
from bookstore.integrations.updates import ImportRejected, parse_currency_code

FIELDS = (
    *("sku", "isbn", "title", "author", "price", "currency", "stock", "release_date", "url"),
    "description",
)
AUTHOR_LABELS = {"author", "authors", "yazar"}
WOOCOMMERCE_ATTRIBUTES = range(1, 11)
OWN = Layout("own", {name: [name] for name in FIELDS}, {}, required=["sku", "title"])
SHOPIFY = Layout(
    "shopify",
    {
        "handle": ["Handle", "URL handle"],
        "title": ["Title"],
        "author": ["Author", "Author (product.metafields.custom.author)", "Vendor"],
        "description": ["Body (HTML)", "Description"],
        "status": ["Status"],
        "published": ["Published", "Published on online store"],
        "option": ["Option1 Value"],
        "sku": ["Variant SKU", "SKU"],
        "barcode": ["Variant Barcode", "Barcode"],
        "price": ["Variant Price", "Price"],
        "stock": ["Variant Inventory Qty", "Inventory quantity"],
        "tracker": ["Variant Inventory Tracker", "Inventory tracker"],
    },
    {},
    required=["handle", "title"],
)
WOOCOMMERCE = Layout(
    "woocommerce",
    {
        "id": ["ID"],
        "type": ["Type"],
        "sku": ["SKU"],
        "barcode": ["GTIN, UPC, EAN, or ISBN"],
        "title": ["Name"],
        "published": ["Published"],
        "visibility": ["Visibility in catalog", "Visibility in catalogue"],
        "description": ["Description", "Short description"],
        "in_stock": ["In stock?"],
        "stock": ["Stock"],
        "price": ["Regular price"],
        "sale_price": ["Sale price"],
        "sale_start": ["Date sale price starts"],
        "sale_end": ["Date sale price ends"],
        "parent": ["Parent"],
        **{f"label{n}": [f"Attribute {n} name"] for n in WOOCOMMERCE_ATTRIBUTES},
        **{f"value{n}": [f"Attribute {n} value(s)"] for n in WOOCOMMERCE_ATTRIBUTES},
    },
    {},
    required=["id", "title"],
)
LAYOUTS = [OWN, SHOPIFY, WOOCOMMERCE]

# The cells of the rows that variants inherit from, by handle, id or SKU.
type Parents = DiskMultimap[dict[str, str]]


def import_products(file: BinaryIO, options: Options, shop_url: str, actor: Actor) -> Counter[str]:
    """Import every product or raise ImportRejected. Unpublished products count as "skipped"."""
    check_size(file.seek(0, io.SEEK_END))
    context = ParseContext(Notation(options))
    layout, updates, row_count = _parse_file(file, context, shop_url)
    if context.has_ambiguous_value:
        # Later values may have determined the decimal mark or the date order.
        context.problems = []
        layout, updates, row_count = _parse_file(file, context, shop_url, is_final_pass=True)
    raise_problems(context, min_count=1)
    if not updates:
        raise ImportRejected(_("There are no published products below the header."))
    with audit_change(Entry(actor, AuditAction.IMPORT_PRODUCTS)) as entry:
        counts = upsert_products(updates)
        counts["skipped"] = row_count - len(updates)
        entry.arguments = {"layout": layout.name, **counts}
    return counts


def _parse_file(
    file: BinaryIO, context: ParseContext, shop_url: str, is_final_pass: bool = False
) -> tuple[Layout, CompressedList[ProductUpdate], int]:
    """Return the layout, the published products and the row count."""
    updates, row_count = CompressedList[ProductUpdate](), 0
    with (
        open_table(file, context.notation.options, LAYOUTS) as (first_header, rows),
        DiskMultimap[dict[str, str]]() as parents,
        DiskMultimap[bool]() as skus,
    ):
        records = (
            Record(context, header, row_number, header.extract_values(cells))
            for header, row_number, cells in assign_headers(first_header, rows, LAYOUTS)
        )
        for batch in batched(records, BATCH_SIZE, strict=False):
            updates.extend(list(_parse_records(batch, parents, skus, shop_url)))
            row_count += len(batch)
            limit_problems(context, is_final_pass)
    return first_header.layout, updates, row_count


def _parse_records(
    records: tuple[Record, ...], parents: Parents, skus: DiskMultimap[bool], shop_url: str
) -> Iterator[ProductUpdate]:
    for record in records:
        if update := PARSERS[record.header.layout](record, parents, shop_url):
            if update["sku"] and skus.get_last(update["sku"]):
                record.add_problem("sku", _("An earlier row has this SKU."))
            skus.add(update["sku"], True)
            yield update


def _parse_own_row(record: Record, parents: Parents, shop_url: str) -> ProductUpdate:
    """A column that the file lacks preserves the stored values. An empty cell clears one."""
    record.currency = record.parse("currency", parse_currency_code) or settings.POLICY.currency
    if not record.get_sku():
        record.add_problem("sku", _("A SKU is needed here. Format the column as text."))
    if not (title := record.get_text("title")):
        record.add_problem("title", _("A value is needed here."))
    release_time = record.parse_datetime("release_date")
    update: dict[str, Any] = {
        "sku": record.get_sku(),
        "isbn": record.parse("isbn", lambda cell: fields.parse_isbn(_extract_digits(cell))) or "",
        "title": title,
        "author": record.get_text("author"),
        "price": record.parse_amount("price"),
        "currency": record.currency,
        "stock": record.parse("stock", _parse_stock),
        "release_date": release_time and release_time.date(),
        "url": record.parse("url", fields.parse_product_url) or "",
        "description": record.get_text("description", max_length=fields.MAX_DESCRIPTION_LENGTH),
    }
    return {name: value for name, value in update.items() if record.has_column(name)}


def _parse_shopify_row(record: Record, parents: Parents, shop_url: str) -> ProductUpdate | None:
    """Only a product's first row has its title. A row without a price is an extra image."""
    handle = record.parse("handle", sanitize_text) or ""
    if (parent := parents.get_last(handle)) is None:
        parents.add(handle, parent := record.values)
    for key in {"title", "author", "description", "status", "published"} & parent.keys():
        record.values.setdefault(key, parent[key])
    is_image = parent is not record.values and not record.has_value("price")
    is_hidden = record.get_lowercase("status") in ("draft", "archived", "unlisted")
    if is_image or is_hidden or record.get_lowercase("published") == "false":
        return None
    option = record.get_text("option").replace("Default Title", "")
    url = shop_url and f"{shop_url}/products/{quote(handle)}"
    update = _parse_exported_row(record, f"{handle}/{option}".rstrip("/"), "price", url)
    if option:
        update["title"] = f"{update['title']} ({option})"[:300]
    if record.has_column("tracker") and not record.has_value("tracker"):
        update["stock"] = None
    return update | {"author": record.get_text("author")}


def _parse_woocommerce_row(record: Record, parents: Parents, shop_url: str) -> ProductUpdate | None:
    """A variable product is not sold itself: its variations are."""
    for key in {"id", "sku", "parent", "published", "in_stock"} & record.values.keys():
        record.values[key] = strip_number_format(record.values[key])
    product_id = record.parse("id", sanitize_text) or ""
    for n in WOOCOMMERCE_ATTRIBUTES:
        if record.get_lowercase(f"label{n}") in AUTHOR_LABELS:
            record.values["author"] = record.get_text(f"value{n}")
    for key in (f"id:{product_id}", record.values.get("sku", product_id)):
        parents.add(key, record.values)
    parent = parents.get_last(record.values.get("parent", "")) or {}
    for key in {"author", "description"} & parent.keys():
        record.values.setdefault(key, parent[key])
    is_hidden = any(
        values.get("published", "1") != "1" or values.get("visibility") == "hidden"
        for values in (parent, record.values)
    )
    if is_hidden or record.get_lowercase("type") == "variable":
        return None
    start, end = record.parse_datetime("sale_start"), record.parse_datetime("sale_end")
    first_day, last_day = start.date() if start else date.min, end.date() if end else date.max
    is_on_sale = record.has_value("sale_price") and first_day <= timezone.localdate() <= last_day
    url = shop_url and f"{shop_url}/?p={quote(parent.get('id', product_id))}"
    update = _parse_exported_row(record, product_id, "sale_price" if is_on_sale else "price", url)
    # Without stock management, WooCommerce exports only this flag.
    if update.get("stock") is None and record.has_value("in_stock"):
        update["stock"] = int(record.values["in_stock"] == "1")
    return update | ({"author": record.get_text("author")} if "author" in record.values else {})


def _parse_exported_row(
    record: Record, default_sku: str, price_key: str, url: str
) -> ProductUpdate:
    record.currency = settings.POLICY.currency
    if not (title := record.get_text("title")):
        record.add_problem("title", _("A value is needed here."))
    markup = record.values.get("description", "").replace("\\n", " ").replace("<", " <")
    description = " ".join(sanitize_text(html.unescape(strip_tags(markup))).split())
    barcode = _extract_digits(record.get_text("barcode"))
    update: dict[str, Any] = {
        "price": record.parse_amount(price_key),
        "stock": record.parse("stock", _parse_stock),
        "description": description[: fields.MAX_DESCRIPTION_LENGTH],
    }
    update = {name: value for name, value in update.items() if record.has_column(name)}
    update |= {"sku": record.get_sku() or default_sku[: fields.MAX_SKU_LENGTH], "title": title}
    if isbn.is_valid(barcode):
        update["isbn"] = fields.parse_isbn(barcode)
    if 0 < len(url) <= fields.MAX_URL_LENGTH:
        update["url"] = url
    return update | {"currency": record.currency}


def _extract_digits(cell: str) -> str:
    """Remove a whole number's thousands separators or decimals. Other text is unchanged."""
    text = strip_number_format(cell)
    return re.sub(r"\D", "", text) if GROUPED.fullmatch(text) else text


def _parse_stock(cell: str) -> int:
    """Negative if the shop has oversold."""
    text = cell.removeprefix("'").replace("−", "-")
    magnitude = text.removeprefix("-")
    # 2.000 is two with three decimals, or two thousand.
    is_ambiguous = re.fullmatch(r"\d+[.,]000", magnitude)
    if is_ambiguous or not re.fullmatch(r"[0-9]{1,9}", digits := _extract_digits(magnitude)):
        raise ValueError(_("This must be a whole number of copies."))
    return int(digits) if magnitude == text else -int(digits)


PARSERS: dict[Layout, Callable[[Record, Parents, str], ProductUpdate | None]] = {
    OWN: _parse_own_row,
    SHOPIFY: _parse_shopify_row,
    WOOCOMMERCE: _parse_woocommerce_row,
}
