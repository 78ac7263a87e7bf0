"""The shop's update of an order, from a file or from the API."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from typing import NamedTuple

from babel.numbers import list_currencies
from django.core.exceptions import ValidationError
from django.core.validators import URLValidator
from django.utils.translation import gettext as _

from bookstore.core.review_reasons import ReviewReason
from bookstore.orders.addresses import AddressForm

STATUSES = ("pending", "processing", "shipped", "delivered", "cancelled")
STATUS_ALIASES = (
    {status: status for status in STATUSES}
    | {"canceled": "cancelled"}
    | dict.fromkeys(("failed", "on hold", "on-hold", "on_hold"), "pending")
)
CURRENCIES = list_currencies()
ADDRESS_LENGTHS = {
    name: part.max_length  # type: ignore[attr-defined]
    for name, part in AddressForm.base_fields.items()
}
MAX_QUANTITY = 100_000
MAX_LINES = 1000
MAX_SHIPMENTS = 100
MAX_URL_LENGTH = 500
# The amount columns hold ten digits before the point.
MAX_AMOUNT = 10**10

NUMBER_PATTERN = re.compile(r"[^\W_][\w./-]{0,31}")
# A long number as a spreadsheet reformats it. Accepted as is, it would create a second order.
REFORMATTED = re.compile(r"\d{1,3}([.,]\d{3})+|\d([.,]\d+)?E\+?\d\d", re.IGNORECASE)

# Receives the stage, the completed count and the total count.
type ProgressCallback = Callable[[str, int, int], None]


class LineUpdate(NamedTuple):
    title: str
    quantity: int
    # Paid for all copies, after every discount and with tax.
    total: Decimal | None
    # From here on, an empty value preserves the stored one.
    sku: str = ""
    author: str = ""
    # An `OrderLine.Type`.
    type: str = ""
    release_date: date | None = None
    refunded_quantity: int | None = None


class ShipmentUpdate(NamedTuple):
    carrier: str = ""
    tracking_number: str = ""
    tracking_url: str = ""
    shipped_at: datetime | None = None
    expected_at: datetime | None = None
    delivered_at: datetime | None = None
    # Pairs of an index in the order's `lines` and a count. None means every copy.
    lines: tuple[tuple[int, int], ...] | None = None


@dataclass(slots=True, kw_only=True)
class OrderUpdate:
    """An empty value means that the shop did not report the field, and preserves the stored one."""

    number: str
    # In lower case.
    email: str
    name: str = ""
    # One of STATUSES, or "unknown".
    status: str
    currency: str
    total: Decimal
    # The part of `total` that is shipping, with its tax.
    shipping_total: Decimal | None = None
    # Before any refund.
    paid: Decimal | None = None
    # `paid` is a copy of `total`, on the evidence of a date paid or a financial status.
    paid_is_inferred: bool = False
    # The total that the shop has refunded, including the refunds that we requested.
    refunded: Decimal | None = None
    # The shop has recorded `refunded`, but may have moved no money.
    refund_is_unverified: bool = False
    placed_at: datetime
    delivered_at: datetime | None = None
    updated_at: datetime | None = None
    tracking: str = ""
    invoice_url: str = ""
    address: dict[str, str] = field(default_factory=dict)
    lines: list[LineUpdate] = field(default_factory=list)
    shipments: list[ShipmentUpdate] = field(default_factory=list)
    # Each line's own status, by index in `lines`: whether at least one of its copies has shipped.
    is_shipped_by_index: dict[int, bool] = field(default_factory=dict)
    # Derived by the upsert from a status of cancelled on an order that has shipments.
    is_remainder_cancelled: bool = False
    # For each doubt, the heading of the column that caused it or would settle it.
    doubts: dict[ReviewReason, str] = field(default_factory=dict)


class ImportProblem(NamedTuple):
    message: str
    row: int | None = None
    column: str = ""


class ImportRejected(Exception):
    """Nothing was imported."""

    def __init__(self, *problems: ImportProblem | str) -> None:
        self.problems = [ImportProblem(p) if isinstance(p, str) else p for p in problems]


def parse_order_number(text: str) -> str:
    number = re.sub(r"^(\d+)[.,]00?$", r"\1", text.lstrip("'#").strip())
    if REFORMATTED.fullmatch(number):
        raise ValueError(_("A spreadsheet seems to have reformatted this order number."))
    if not NUMBER_PATTERN.fullmatch(number):
        raise ValueError(_("An order number has up to 32 letters, digits and . / _ - signs."))
    return number


def parse_currency_code(text: str) -> str:
    code = "TRY" if text.upper() == "TL" else text.upper()
    if code not in CURRENCIES:
        raise ValueError(_("This must be a currency's code, such as TRY."))
    return code


def parse_https_url(text: str) -> str:
    try:
        URLValidator(schemes=["https"])(text)
        if len(text) <= MAX_URL_LENGTH and text.isprintable():
            return text
    except ValidationError:
        pass
    raise ValueError(_("This must be an https link of up to 500 characters."))


def check_year(timestamp: datetime) -> datetime:
    if not 1970 <= timestamp.year < 2200:
        raise ValueError(_("This must be a date, such as 2026-03-31 14:30."))
    return timestamp
