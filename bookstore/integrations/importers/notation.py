"""Amounts and dates as people and spreadsheets write them. What is ambiguous is refused."""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from decimal import Decimal
from functools import cache

from babel.numbers import get_currency_symbol
from dateutil import parser
from django.utils import timezone
from django.utils.translation import gettext as _

from bookstore.integrations.importers.options import DECIMAL_MARKS, Options
from bookstore.integrations.updates import MAX_AMOUNT, check_year

CENT = Decimal("0.01")
PLAIN_AMOUNT = re.compile(r"[0-9]{1,10}(\.[0-9]{1,2})?")
AMOUNT = re.compile(r"([^\d.,+(−-]*)\+?([0-9.,][0-9.,'’\s]*)([^\d.,)−-]*)")
GROUPED = re.compile(r"[1-9]\d{0,2}([.,'’\s])\d{3}(\1\d{3})*")
NUMERIC_DATE = re.compile(r"(\d{1,4})([./-])(\d{1,2})\2(\d{1,4})(?:[T,\s]+(.*))?")
SPREADSHEET_DAYS = re.compile(r"[345]\d{4}([.,]\d+)?")
SPREADSHEET_EPOCH = datetime.fromisoformat("1899-12-30")


class AmbiguousValue(ValueError):
    """The value has two interpretations. Another value in the file may disambiguate it."""


class Notation:
    """Infers a file's decimal mark and date order from its unambiguous values."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.zone = timezone.get_default_timezone()
        self.decimal_marks: set[str] = set()
        self.date_order = options.date_order

    def parse_amount(self, text: str, currency: str) -> Decimal:
        if PLAIN_AMOUNT.fullmatch(text) and self.options.decimal != "comma":
            if "." in text:
                self.decimal_marks.add(".")
            return Decimal(text)
        if not (parts := AMOUNT.fullmatch(text)):
            raise ValueError(_("This must be an amount, such as 1450.50, and not negative."))
        symbol = (parts[1] + parts[3]).strip().upper()
        if symbol and symbol not in _get_currency_symbols(currency):
            raise ValueError(_("This is not an amount in %(currency)s.") % {"currency": currency})
        whole, fraction = self._split_decimal(parts[2].strip())
        if GROUPED.fullmatch(whole):
            whole = re.sub(r"\D", "", whole)
        if not re.fullmatch(r"[0-9]*\.[0-9]*", digits := f"{whole}.{fraction}") or digits == ".":
            raise ValueError(_("This must be an amount, such as 1450.50, and not negative."))
        if Decimal(digits) + CENT > MAX_AMOUNT:
            raise ValueError(_("This amount is too large."))
        return Decimal(digits).quantize(CENT)

    def _split_decimal(self, digits: str) -> tuple[str, str]:
        """The digits before and after the decimal mark."""
        marks = re.findall(r"[.,]", digits)
        if not marks:
            return digits, ""
        mark = DECIMAL_MARKS.get(self.options.decimal, marks[-1])
        if not self.options.decimal and GROUPED.fullmatch(digits):
            # 1.450 means 1450 only if the file's decimals follow a comma.
            if len(marks) > 1 or self.decimal_marks == {".", ","} - {mark}:
                return digits, ""
            raise AmbiguousValue(
                _("Is this a mark for decimals or thousands? Use --decimal point or comma.")
            )
        self.decimal_marks.add(mark)
        whole, _mark, fraction = digits.partition(mark)
        return whole, fraction

    def parse_datetime(self, text: str) -> datetime:
        parts = NUMERIC_DATE.fullmatch(text)
        day = self._format_iso_date(*parts.group(1, 2, 3, 4)) if parts else ""
        try:
            if parts:
                timestamp = _parse_timestamp(f"{day} {parts[5] or '00:00'}")
            else:
                timestamp = _parse_serial_or_named_date(text)
            # The second raises for an offset of a day or more.
            check_year(timestamp).utcoffset()
        except ValueError, OverflowError:
            raise ValueError(_("This must be a date, such as 2026-03-31 14:30.")) from None
        return timestamp if timestamp.tzinfo else timestamp.replace(tzinfo=self.zone)

    def _format_iso_date(self, first: str, mark: str, second: str, last: str) -> str:
        if len(first) == 4:
            return f"{first}-{second:0>2}-{last:0>2}"
        evident = "day-first" if int(first) > 12 else "month-first" if int(second) > 12 else ""
        self.date_order = self.date_order or evident
        if evident and evident != self.date_order:
            raise ValueError(_("This date is not %(order)s.") % {"order": self.date_order})
        # No calendar that writes dots puts the month first.
        order = self.date_order or ("day-first" if mark == "." else "")
        if not order and int(first) != int(second):
            raise AmbiguousValue(
                _("Is the day or the month first? Use --date-order day-first or month-first.")
            )
        day, month = (first, second) if order == "day-first" else (second, first)
        return f"{'20' + last if len(last) == 2 else last}-{month:0>2}-{day:0>2}"


def _parse_timestamp(text: str) -> datetime:
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    # The parser would drop a zone that it knows no offset for, and with it hours.
    return parser.parse(text, tzinfos=_get_offset)


def _get_offset(name: str | None, seconds: int | None) -> int | None:
    if name and seconds is None:
        raise ValueError
    return seconds


def _parse_serial_or_named_date(text: str) -> datetime:
    if SPREADSHEET_DAYS.fullmatch(text):
        seconds = round(float(text.replace(",", ".")) * 24 * 3600)
        return SPREADSHEET_EPOCH + timedelta(seconds=seconds)
    # The parser fills in from today whatever is missing, so day, month and year must be there.
    named_date = (
        r"\d{1,2}(st|nd|rd|th)?\W+[a-z]{3,}\W+\d\d|[a-z]{3,}\W+\d{1,2}(st|nd|rd|th)?\W+\d{4}"
    )
    if not re.search(rf"^(19|20)\d{{6}}(T|$)|{named_date}", text, re.IGNORECASE):
        raise ValueError
    return _parse_timestamp(text)


@cache
def _get_currency_symbols(currency: str) -> set[str]:
    symbols = {get_currency_symbol(currency, locale).upper() for locale in ("en", "tr")}
    # In its own locale, CA$ is written $.
    symbols |= {symbol[-1] for symbol in symbols if symbol.endswith("$")}
    return symbols | ({currency, "TL"} if currency == "TRY" else {currency})
