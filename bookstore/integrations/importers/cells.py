"""Parses an order's cells. An invalid cell is recorded by row and column, and parsing continues."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.utils.translation import gettext as _

from bookstore.core.review_reasons import ReviewReason
from bookstore.integrations.importers.notation import AmbiguousValue, Notation
from bookstore.integrations.importers.table import Header, normalize_label
from bookstore.integrations.updates import ADDRESS_LENGTHS, MAX_QUANTITY, ImportProblem

ZERO = Decimal(0)
MAX_SKU_LENGTH = 100
# What databases and people write for a null value.
NULL_VALUES = {"-", "–", "—", "n/a", "na", "#n/a", "null", "none", "nan", "\\n"}
# -5, ₺-5 or (5). A plug-in may prefix an apostrophe, so that no spreadsheet sees a formula.
NEGATIVE_NUMBER = re.compile(r"'?([^\d−-]{0,4})[−-](.*\d.*)|\((.*\d.*)\)")
GROUPED_POSTCODE = re.compile(r"(\d\d)[., ](\d{3})")
INTEGER_WITH_DECIMALS = re.compile(r"(\d+)[.,]00?")


class Indicator(NamedTuple):
    """A cell that suggests a refund or a fulfilment that `OrderUpdate` does not represent."""

    doubt: ReviewReason
    heading: str
    cell: str


@dataclass
class ParseContext:
    """The state that all rows of one file share."""

    notation: Notation
    problems: list[ImportProblem] = field(default_factory=list)
    # A value was ambiguous when it was parsed.
    has_ambiguous_value: bool = False
    unknown_statuses: set[str] = field(default_factory=set)


@dataclass(slots=True)
class Record:
    """The non-empty cells, by key, of one row, one line item or one whole order."""

    context: ParseContext
    header: Header
    row: int
    values: dict[str, str]
    items: list[Record] = field(default_factory=list)
    indicators: tuple[Indicator, ...] = ()
    # The row numbers of the cells that came from other rows.
    source_rows: dict[str, int] | None = None
    # Equal for adjacent rows of one order under one header.
    block: int = 0
    # The order's currency, which is set when its rows are merged.
    currency: str = ""

    def has_column(self, *keys: str) -> bool:
        return not self.header.indexes.keys().isdisjoint(keys)

    def has_value(self, key: str) -> bool:
        return key in self.values and self.values[key].lower() not in NULL_VALUES

    def is_negative(self, key: str) -> bool:
        return bool(NEGATIVE_NUMBER.fullmatch(self.values.get(key, "")))

    def get_lowercase(self, key: str) -> str:
        return self.values.get(key, "").lower()

    def get_text(self, *keys: str, max_length: int = 300, separator: str = " ") -> str:
        """Display text. It is truncated to `max_length`, which is no reason to reject a file."""
        cells = [cell for key in keys if (cell := self.values.get(key)) and cell.lower() != "null"]
        return sanitize_text(separator.join(cells))[:max_length] if cells else ""

    def get_sku(self) -> str:
        return self.get_identifier("sku", MAX_SKU_LENGTH)

    def get_identifier(self, key: str, max_length: int = 200) -> str:
        """Text that a spreadsheet may have converted to a number, such as a tracking number."""
        return _normalize_identifier(self.get_text(key))[:max_length] if key in self.values else ""

    def get_address(self, **keys_by_part: tuple[str, ...]) -> dict[str, str]:
        """Returns an empty address if it has no street."""
        address = {
            part: self.get_text(
                *keys_by_part.get(part, (part,)),
                max_length=max_length,
                separator=" " if part == "name" else ", ",
            )
            for part, max_length in ADDRESS_LENGTHS.items()
        }
        postcode = strip_number_format(address["postcode"])
        if match := GROUPED_POSTCODE.fullmatch(postcode):
            postcode = match[1] + match[2]
        # Turkish postcodes have five digits, and a spreadsheet drops the zero of 06680.
        is_turkish = normalize_label(address["country"]) in ("tr", "turkiye", "turkey")
        is_unpadded = is_turkish and len(postcode) == 4 and postcode.isdigit()
        address["postcode"] = "0" * is_unpadded + postcode
        return address if address["street"] else {}

    def parse[Value](self, key: str, parser: Callable[..., Value], *arguments: str) -> Value | None:
        try:
            # `has_value`, inlined: this runs dozens of times for each order.
            if (cell := self.values.get(key)) is not None and cell.lower() not in NULL_VALUES:
                return parser(cell, *arguments)
            if key in self.header.layout.required and key != "email":
                self.add_problem(key, _("A value is needed here."))
        except ValueError as error:
            self.context.has_ambiguous_value |= isinstance(error, AmbiguousValue)
            self.add_problem(key, str(error))
        return None

    def add_problem(self, key: str, message: str) -> None:
        if cell := self.values.get(key):
            message = f"“{sanitize_text(cell)[:60]}”: {message}"
        row = (self.source_rows or {}).get(key, self.row)
        self.context.problems.append(ImportProblem(message, row, self.header.get_heading(key)))

    def parse_amount(self, key: str) -> Decimal | None:
        return self.parse(key, self.context.notation.parse_amount, self.currency)

    def parse_signed_amount(self, key: str) -> Decimal | None:
        if not (match := NEGATIVE_NUMBER.fullmatch(self.values.get(key, ""))):
            return self.parse_amount(key)
        magnitude = "".join(match.groups(""))
        notation = self.context.notation
        return self.parse(key, lambda _cell: -notation.parse_amount(magnitude, self.currency))

    def parse_datetime(self, key: str) -> datetime | None:
        return self.parse(key, self.context.notation.parse_datetime)

    def parse_email(self, key: str = "email") -> str:
        return self.parse(key, _parse_email) or ""

    def parse_quantity(self, key: str = "quantity") -> int:
        """Returns 1 for an empty cell, and 0 for a negative quantity."""
        quantity = self.parse(key, parse_quantity)
        return 1 if quantity is None else quantity

    def map_status(self, label: str, statuses: Mapping[str, str]) -> str:
        """The --status options take precedence over the layout's `statuses`."""
        status = self.context.notation.options.statuses.get(label) or statuses.get(label)
        if label and not status:
            self.context.unknown_statuses.add(sanitize_text(label)[:40])
        return status or "unknown"


def sanitize_text(text: str) -> str:
    """One line, without characters that a terminal would interpret or PostgreSQL reject."""
    if not text.isprintable():
        text = " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", " ", text).split())
    return unicodedata.normalize("NFC", text)


@lru_cache(maxsize=256)
def parse_quantity(cell: str) -> int:
    match = re.fullmatch(r"('?[−-])?([0-9]{1,6})([.,]00?)?", cell)
    if not match or int(match[2]) > MAX_QUANTITY:
        raise ValueError(_("This must be a whole number of copies."))
    return 0 if match[1] else int(match[2])


def normalize_sku(text: str) -> str:
    return _normalize_identifier(text)[:MAX_SKU_LENGTH]


def _normalize_identifier(text: str) -> str:
    # Different numbers have the same scientific notation, so it identifies nothing.
    if text.lower() in NULL_VALUES or re.fullmatch(r"\d([.,]\d+)?[Ee]\+\d+", text):
        return ""
    return strip_number_format(text)


def strip_number_format(text: str) -> str:
    """Removes the apostrophe that protects leading zeros, and the decimals of 34710.0."""
    text = text.removeprefix("'")
    return match[1] if (match := INTEGER_WITH_DECIMALS.fullmatch(text)) else text


def _parse_email(cell: str) -> str:
    try:
        validate_email(cell)
        if len(cell) <= 254 and cell.isprintable():
            return cell.lower()
    except ValidationError:
        pass
    raise ValueError(_("This must be an e-mail address."))
