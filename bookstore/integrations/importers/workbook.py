"""Streams an .xlsx workbook as rows of text, within the size limit of a CSV file."""

import zipfile
from collections.abc import Iterator, Sequence
from datetime import date
from decimal import Decimal
from itertools import takewhile
from typing import Any, BinaryIO

from django.conf import settings
from django.utils.translation import gettext as _
lazy import openpyxl
lazy from openpyxl.worksheet._reader import WorkSheetParser

from bookstore.integrations.importers import table
from bookstore.integrations.updates import ImportProblem, ImportRejected

ZIP_SIGNATURE = b"PK\x03\x04"
# Worksheet XML takes about this many times the bytes of the same cells in CSV.
XML_SIZE_FACTOR = 10
# The format's own limit.
MAX_ROW_COUNT = 1_048_576


def check_size(byte_count: int) -> None:
    if byte_count > settings.IMPORT_MAX_MEGABYTES * 1_000_000:
        raise ImportRejected(format_size_error())


def format_size_error() -> str:
    message = _("A file can have up to %(limit)s MB. Export a shorter period at a time.")
    return message % {"limit": settings.IMPORT_MAX_MEGABYTES}


def read_workbook(
    file: BinaryIO, layouts: Sequence[table.Layout], decimal_mark: str
) -> tuple[table.Header, Iterator[table.NumberedRow]]:
    """Returns the header and the rows of the one worksheet that has orders."""
    try:
        _check_uncompressed_size(file)
        sheets = openpyxl.load_workbook(file, read_only=True, keep_links=False).worksheets
    except ImportRejected:
        raise
    # openpyxl reports a malformed part with whatever its parser happens to raise.
    except Exception:
        raise _build_format_error() from None
    headers = {}
    for sheet in sheets:
        leading_rows = takewhile(
            lambda row: row[0] <= table.MAX_TITLE_LINES + 1, _read_rows(sheet, decimal_mark)
        )
        if header := table.find_header(leading_rows, layouts):
            headers[header] = sheet
    order_headers = [h for h in headers if h.indexes.keys() >= set(h.layout.required)]
    if len(order_headers) > 1:
        message = _("Several worksheets have orders: %(names)s. Import each as a file of its own.")
        names = ", ".join(headers[header].title for header in order_headers)
        raise ImportRejected(message % {"names": names})
    header = table.validate_header(next(iter(order_headers or headers), None))
    rows = (row for row in _read_rows(headers[header], decimal_mark) if row[0] > header.row)
    # A worksheet omits trailing empty cells, which in a CSV file would suggest truncation.
    width = len(header.cells)
    return header, ((number, cells + [""] * (width - len(cells))) for number, cells in rows)


def _check_uncompressed_size(file: BinaryIO) -> None:
    """`zipfile` never returns more bytes than a member declares."""
    with zipfile.ZipFile(file) as archive:
        sizes = {member.filename: member.file_size for member in archive.infolist()}
    check_size(sum(sizes.values()) // XML_SIZE_FACTOR)
    # Only worksheets are streamed. The other parts are loaded into memory.
    check_size(sum(size for name, size in sizes.items() if not name.startswith("xl/worksheets/")))


def _read_rows(sheet: Any, decimal_mark: str) -> Iterator[table.NumberedRow]:
    # A generator, so that a worksheet without formulas is parsed only once.
    formula_results, character_count = _parse_sheet(sheet, data_only=True), 0
    try:
        for row_number, cells in _parse_sheet(sheet, data_only=False):
            if row_number > MAX_ROW_COUNT:
                raise _build_format_error()
            if any(cell.data_type == "f" for cell in cells):
                results = next(row for number, row in formula_results if number == row_number)
                _check_formula_results(cells, results, row_number)
                cells = results
            texts = [_format_cell(cell, decimal_mark) for cell in cells]
            # A shared string or a distant column costs the archive almost nothing.
            character_count += len(texts) + sum(map(len, texts))
            check_size(character_count)
            yield row_number, texts
    except ImportRejected:
        raise
    except Exception:
        raise _build_format_error() from None


def _parse_sheet(sheet: Any, *, data_only: bool) -> Iterator[tuple[int, Sequence[Any]]]:
    """Yield the number and cells of each stored row, whatever range the worksheet declares.

    `sheet.iter_rows` retains every row's formatting, and reads formula results only from a second
    workbook, with a second copy of the shared strings.
    """
    workbook = sheet.parent
    with sheet._get_source() as source:
        parser: Any = WorkSheetParser(
            source,
            sheet._shared_strings,
            data_only=data_only,
            epoch=workbook.epoch,
            date_formats=workbook._date_formats,
            timedelta_formats=workbook._timedelta_formats,
        )
        for row_number, cells in parser.parse():
            parser.row_dimensions.clear()
            yield row_number, sheet._get_row(cells)


def _check_formula_results(cells: Sequence[Any], results: Sequence[Any], row_number: int) -> None:
    """An uncalculated formula would otherwise read as an empty cell, such as no refund."""
    for cell, result in zip(cells, results, strict=True):
        if cell.data_type == "f" and result.value is None and result.data_type == "n":
            message = _("This formula has no saved result. Open the workbook and save it again.")
            raise ImportRejected(ImportProblem(message, row_number, cell.column_letter))


def _format_cell(cell: Any, decimal_mark: str) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    if value == int(value):
        # A format such as 00000 displays leading zeros that the value lacks.
        width = len(cell.number_format) if set(cell.number_format) == {"0"} else 0
        return str(int(value)).zfill(width)
    whole, _mark, fraction = f"{Decimal(repr(value)):f}".partition(".")
    # Exactly three decimals would look like a group of thousands.
    return whole + decimal_mark + fraction + "0" * (len(fraction) == 3)


def _build_format_error() -> ImportRejected:
    return ImportRejected(_("This is not a readable .xlsx workbook. Save it as .xlsx or CSV."))
