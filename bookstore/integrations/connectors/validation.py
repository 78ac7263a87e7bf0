"""Fits what a connector has read to the database's columns."""

import html
from contextlib import suppress
from decimal import Decimal

from django.utils.html import strip_tags

from bookstore.integrations import updates
from bookstore.integrations.importers.cells import sanitize_text
from bookstore.integrations.updates import OrderUpdate

CENT = Decimal("0.01")
MAX_MESSAGE_LENGTH = 300
# What parsing raises, besides ValueError, for JSON of an unexpected form.
MALFORMED_DATA_ERRORS = (KeyError, TypeError, AttributeError, ArithmeticError)


def clean_text(text: object, max_length: int = MAX_MESSAGE_LENGTH) -> str:
    return " ".join(sanitize_text(str(text)).split())[:max_length]


def convert_html(markup: str, max_length: int) -> str:
    return clean_text(html.unescape(strip_tags(markup.replace("<", " <"))), max_length)


def clean_url(url: str) -> str:
    """Return `url` if it is an https link that fits, and otherwise an empty string."""
    with suppress(ValueError):
        return updates.parse_https_url(url)
    return ""


def clean_update(update: OrderUpdate) -> None:
    """Truncate the texts of `update` in place. Raise ValueError for a number out of range."""
    amounts = [update.total, update.shipping_total, update.paid, update.refunded]
    for amount in filter(None, [*amounts, *(line.total for line in update.lines)]):
        if not 0 <= amount < updates.MAX_AMOUNT or amount != amount.quantize(CENT):
            raise ValueError(f"The amount {amount} is negative, too large or not in whole cents.")
    if any(not 0 < line.quantity <= updates.MAX_QUANTITY for line in update.lines):
        raise ValueError(f"A line's quantity is not between 1 and {updates.MAX_QUANTITY}.")
    if len(update.lines) > updates.MAX_LINES or len(update.shipments) > updates.MAX_SHIPMENTS:
        raise ValueError("The order has too many lines or shipments.")
    updates.check_year(update.placed_at)

    update.email, update.name = clean_text(update.email, 254), clean_text(update.name)
    update.tracking = clean_text(update.tracking, 200)
    update.invoice_url = clean_url(update.invoice_url)
    update.address = {
        name: clean_text(value, updates.ADDRESS_LENGTHS[name])
        for name, value in update.address.items()
    }
    update.lines = [
        line._replace(
            title=clean_text(line.title),
            sku=clean_text(line.sku, 100),
            author=clean_text(line.author),
        )
        for line in update.lines
    ]
    update.shipments = [
        shipment._replace(
            carrier=clean_text(shipment.carrier, 100),
            tracking_number=clean_text(shipment.tracking_number, 200),
            tracking_url=clean_url(shipment.tracking_url),
        )
        for shipment in update.shipments
    ]
