"""Finds the header of a CSV file or a worksheet, and yields the rows below it."""

import csv
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import islice
from typing import TextIO

from anyascii import anyascii
from django.utils.translation import gettext as _

from bookstore.integrations.updates import ImportProblem, ImportRejected

DELIMITERS = ",;\t|"
# The maximum number of title and note lines above the header.
MAX_TITLE_LINES = 50
MIN_HEADING_COUNT = 3

# A row number, counted from 1 like a spreadsheet's, and that row's cells.
type NumberedRow = tuple[int, list[str]]


@dataclass(frozen=True, eq=False)
class Layout:
    """One file format. A column has a key, and is found under the first heading that matches."""

    # The platform's key in PLATFORMS.
    name: str
    # Columns that describe the order, on any of its rows.
    order_columns: Mapping[str, Sequence[str]]
    # Columns that describe the row's own line item.
    item_columns: Mapping[str, Sequence[str]]
    required: Sequence[str]
    # Whether the export writes the order's total on each of its rows.
    repeats_order_cells: bool = True
    # Whether an unread column is likely a typo. A third-party export has dozens of them.
    reads_every_column: bool = False

    @cached_property
    def normalized_headings(self) -> dict[str, list[str]]:
        columns = {**self.order_columns, **self.item_columns}
        return {key: list(map(normalize_label, headings)) for key, headings in columns.items()}


@dataclass(frozen=True, eq=False)
class Header:
    """Compared by identity: concatenated exports have one instance each."""

    layout: Layout
    row: int
    cells: list[str]
    indexes: dict[str, int]

    def get_heading(self, key: str) -> str:
        """The file's heading for `key`, or the layout's if the file lacks that column."""
        if key in self.indexes:
            return self.cells[self.indexes[key]].strip()
        return {**self.layout.order_columns, **self.layout.item_columns}.get(key, [key])[0]

    def extract_values(self, cells: list[str]) -> dict[str, str]:
        """The non-empty cells of one row, by key."""
        return {key: cell for key, index in self.indexes.items() if (cell := cells[index].strip())}

    @cached_property
    def item_keys(self) -> list[str]:
        return [key for key in self.layout.item_columns if key in self.indexes]

    @cached_property
    def unread_headings(self) -> dict[int, str]:
        read_indexes = set(self.indexes.values())
        headings = enumerate(map(str.strip, self.cells))
        return {index: text for index, text in headings if text and index not in read_indexes}


@lru_cache(maxsize=4096)
def normalize_label(label: str) -> str:
    """Lower-case ASCII letters and digits. "(- Refund)" becomes "netrefund", unlike "(Refund)"."""
    return re.sub(r"[^a-z0-9]", "", re.sub(r"\(\s*-", "net", anyascii(label).lower()))


def read_csv(text: TextIO, layouts: Sequence[Layout]) -> tuple[Header, Iterator[NumberedRow]]:
    lines = list(islice(text, MAX_TITLE_LINES + 1))
    text.seek(0)
    headers = {
        header: delimiter
        for delimiter in DELIMITERS
        if (header := find_header(_parse_leading_rows(lines, delimiter), layouts))
    }
    best_header = validate_header(max(headers, key=_score_header, default=None))
    return best_header, _parse_csv_rows(text, headers[best_header], best_header)


def find_header(rows: Iterable[NumberedRow], layouts: Sequence[Layout]) -> Header | None:
    """The row that best matches one layout's headings."""
    candidates = (
        Header(layout, row_number, cells, indexes)
        for row_number, cells in rows
        if len(cells) >= MIN_HEADING_COUNT
        for layout in layouts
        if len(indexes := _find_indexes(cells, layout)) >= MIN_HEADING_COUNT
    )
    return max(candidates, key=_score_header, default=None)


def validate_header(header: Header | None) -> Header:
    if not header:
        message = _(
            "No header row was found. The file must be CSV or .xlsx, in our own columns or as "
            "Shopify or WooCommerce export it. If a CSV file is not in UTF-8, use --encoding."
        )
        raise ImportRejected(message)
    if missing_keys := [key for key in header.layout.required if key not in header.indexes]:
        message = _("This column is missing.")
        raise ImportRejected(
            *(ImportProblem(message, header.row, header.get_heading(k)) for k in missing_keys)
        )
    labels = list(map(normalize_label, header.cells))
    for key, index in header.indexes.items():
        if labels.count(labels[index]) > 1:
            message = _("This column appears twice.")
            raise ImportRejected(ImportProblem(message, header.row, header.get_heading(key)))
    return header


def assign_headers(
    header: Header, rows: Iterable[NumberedRow], layouts: Sequence[Layout]
) -> Iterator[tuple[Header, int, list[str]]]:
    """Yields each data row, padded, with the last header above it."""
    row_number, first_row_number = header.row, header.row + 1
    short_rows: list[int] = []
    for row_number, cells in rows:
        if not any(map(str.strip, cells)):
            continue
        # No heading starts with a digit, which spares most rows the search.
        if not any(cell[0].isdigit() for cell in filter(None, cells)) and (
            next_header := find_header([(row_number, cells)], layouts)
        ):
            header = validate_header(next_header)
            continue
        width = len(header.cells)
        if any(map(str.strip, cells[width:])):
            message = _("This row has more cells than the header. Is a cell missing its quotes?")
            raise ImportRejected(ImportProblem(message, row_number))
        if len(cells) < width and len(short_rows) < 2:
            short_rows.append(row_number)
        yield header, row_number, cells + [""] * (width - len(cells))
    # Some programs omit trailing empty cells, but not on the last row alone: 650 may now be 65.
    if short_rows == [row_number] and row_number > first_row_number:
        message = _("The file ends in the middle of this row.")
        raise ImportRejected(ImportProblem(message, row_number))


def _parse_csv_rows(text: TextIO, delimiter: str, header: Header) -> Iterator[NumberedRow]:
    # Titles need not be valid CSV. Orders must: an open quote would consume the following rows.
    list(islice(csv.reader(text, delimiter=delimiter, skipinitialspace=True), header.row))
    # A concatenated export brings its own byte-order mark.
    lines = (line.removeprefix("\ufeff") for line in text)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    row_number = header.row
    try:
        for row_number, cells in enumerate(reader, header.row + 1):
            yield row_number, cells
    except csv.Error:
        message = _("This row can't be read. A quote is out of place, or a cell is far too long.")
        raise ImportRejected(ImportProblem(message, row_number + 1)) from None


def _parse_leading_rows(lines: list[str], delimiter: str) -> Iterator[NumberedRow]:
    try:
        yield from enumerate(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 1)
    except csv.Error:
        return


def _score_header(header: Header) -> tuple[bool, int, int]:
    """The first complete header wins, so that no orders above a later one are skipped."""
    is_complete = all(key in header.indexes for key in header.layout.required)
    return is_complete, -header.row if is_complete else 0, len(header.indexes)


def _find_indexes(cells: list[str], layout: Layout) -> dict[str, int]:
    indexes = {normalize_label(cell[:200]): index for index, cell in enumerate(cells)}
    return {
        key: indexes[label]
        for key, labels in layout.normalized_headings.items()
        for label in reversed(labels)
        if label in indexes
    }
