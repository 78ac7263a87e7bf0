import hashlib
import io
from array import array
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice
from typing import BinaryIO

from django.utils.translation import gettext as _

from bookstore.core.review_reasons import ReviewReason
from bookstore.integrations.importers.cells import Indicator, ParseContext, Record, sanitize_text
from bookstore.integrations.importers.indicators import collect_doubts, find_indicators
from bookstore.integrations.importers.notation import Notation
from bookstore.integrations.importers.options import DECIMAL_MARKS, Options
from bookstore.integrations.importers.platforms import LAYOUTS, PLATFORMS
from bookstore.integrations.importers.snapshots import select_latest, split_snapshots
from bookstore.integrations.importers.table import (
    Header,
    Layout,
    NumberedRow,
    assign_headers,
    read_csv,
)
from bookstore.integrations.importers.workbook import ZIP_SIGNATURE, check_size, read_workbook
from bookstore.integrations.spooling import CompressedList, DiskMultimap, split_batches
from bookstore.integrations.updates import (
    ImportProblem,
    ImportRejected,
    OrderUpdate,
    ProgressCallback,
    parse_order_number,
)
from bookstore.integrations.upsert.order_numbers import strip_leading_zeros

# Parsing stops at this count: further problems most likely have the same cause.
MAX_PROBLEMS = 100
PROGRESS_INTERVAL = 2000
MAX_UNKNOWN_STATUSES = 100
# An order's rows are in memory together.
MAX_ROWS_PER_ORDER = 10_000

# The header's index, the row number, `Record.block`, the order's cells, the item's cells and the
# indicators.
type StoredRow = tuple[int, int, int, dict[str, str], dict[str, str], tuple[Indicator, ...]]


@dataclass(frozen=True)
class OrderFile:
    header: Header
    orders: CompressedList[OrderUpdate]
    # The first row number of each of `orders`.
    first_rows: Sequence[int]
    # Covers what decides a refund. Sorting a file or saving it again does not change it.
    digest: str
    unknown_statuses: list[str]

    @property
    def unused_columns(self) -> list[str]:
        headings = self.header.unread_headings.values()
        return list(map(sanitize_text, headings)) if self.header.layout.reads_every_column else []

    def find_rows(self, numbers: Collection[str]) -> dict[str, int]:
        """Return the first row number of each order in `numbers`, in the file's order."""
        pairs = zip(self.orders, self.first_rows, strict=True)
        matches = ((order.number, row) for order, row in pairs if order.number in numbers)
        return dict(islice(matches, len(numbers)))


def read_orders(file: BinaryIO, options: Options, progress: ProgressCallback) -> OrderFile:
    context = ParseContext(Notation(options))
    # An order's rows may be anywhere in the file, so none is parsed until all are grouped.
    with DiskMultimap[StoredRow]() as rows:
        headers = _store_rows(file, rows, context, progress)
        row_problems = list(context.problems)
        order_file = _parse_orders(rows, headers, context, progress)
        if context.has_ambiguous_value:
            # Later values may have determined the decimal mark or the date order.
            context.problems, context.has_ambiguous_value = row_problems, False
            order_file = _parse_orders(rows, headers, context, progress, is_final_pass=True)
    raise_problems(context, min_count=1)
    if not order_file.orders:
        message = _("There are no orders below the header.")
        raise ImportRejected(ImportProblem(message, headers[0].row))
    return order_file


@contextmanager
def open_table(
    file: BinaryIO, options: Options, layouts: Sequence[Layout]
) -> Iterator[tuple[Header, Iterator[NumberedRow]]]:
    file.seek(0)
    is_workbook = file.read(len(ZIP_SIGNATURE)) == ZIP_SIGNATURE
    file.seek(0)
    if is_workbook:
        yield read_workbook(file, layouts, DECIMAL_MARKS.get(options.decimal, "."))
        return
    try:
        text = io.TextIOWrapper(file, options.encoding, newline="")
    except LookupError:
        message = _("There is no encoding called %(name)s.") % {"name": options.encoding}
        raise ImportRejected(message) from None
    try:
        yield read_csv(text, layouts)
    except UnicodeError:
        message = _(
            "The file is not %(name)s text. Save it as “CSV UTF-8”, or name its encoding with "
            "--encoding: cp1254 for Turkish Excel, cp1252 for Western, utf-16 for “Unicode text”."
        )
        raise ImportRejected(message % {"name": options.encoding.removesuffix("-sig")}) from None
    finally:
        text.detach()


def _store_rows(
    file: BinaryIO, rows: DiskMultimap[StoredRow], context: ParseContext, progress: ProgressCallback
) -> list[Header]:
    """Add the file's rows to `rows`, by order number. Return the headers that they refer to."""
    check_size(size := file.seek(0, io.SEEK_END))
    previous_key, block = None, 0
    with open_table(file, context.notation.options, LAYOUTS) as (first_header, table_rows):
        headers = [first_header]
        for header, row_number, cells in assign_headers(first_header, table_rows, LAYOUTS):
            if header is not headers[-1]:
                headers.append(header)
                previous_key = None
            values = header.extract_values(cells)
            item = {key: values.pop(key) for key in header.item_keys if key in values}
            record = Record(context, header, row_number, values)
            if (values or item) and (number := record.parse("number", _parse_number)):
                values["number"], key = number, strip_leading_zeros(number)
                if key != previous_key:
                    previous_key, block = key, row_number
                indicators = find_indicators(header, cells)
                rows.add(key, (len(headers) - 1, row_number, block, values, item, indicators))
            if row_number % PROGRESS_INTERVAL == 0:
                progress("reading", min(file.tell(), size), size)
                raise_problems(context, min_count=MAX_PROBLEMS)
    return headers


def _build_records(
    group: Iterator[StoredRow], headers: list[Header], context: ParseContext
) -> list[Record]:
    records: list[Record] = []
    for header_index, row_number, block, values, item, indicators in group:
        header = headers[header_index]
        if len(records) == MAX_ROWS_PER_ORDER:
            message = _("An order can have up to %(limit)s rows.") % {"limit": MAX_ROWS_PER_ORDER}
            raise ImportRejected(ImportProblem(message, row_number, header.get_heading("number")))
        items = [Record(context, header, row_number, item)] if item else []
        records.append(Record(context, header, row_number, values, items, indicators, block=block))
    return records


def _parse_number(cell: str) -> str:
    # A worksheet's date cell, such as the order number 2027-01 after its conversion.
    if cell.endswith("T00:00:00"):
        raise ValueError(_("A spreadsheet seems to have reformatted this order number."))
    return parse_order_number(cell)


def _parse_orders(
    rows: DiskMultimap[StoredRow],
    headers: list[Header],
    context: ParseContext,
    progress: ProgressCallback,
    is_final_pass: bool = False,
) -> OrderFile:
    orders, first_rows, order_count = CompressedList[OrderUpdate](), array("L"), rows.count_keys()
    groups = (_build_records(group, headers, context) for group in rows.iter_groups())
    digest, statuses = hashlib.sha256(), []
    with DiskMultimap[None]() as serialized_orders:
        for batch in split_batches(groups, len):
            updates = list(map(_parse_order, batch))
            orders.extend(updates)
            first_rows.extend(records[0].row for records in batch)
            for update in updates:
                serialized_orders.add(_serialize_order(update), None)
            statuses = sorted(context.unknown_statuses)[:MAX_UNKNOWN_STATUSES]
            context.unknown_statuses = set(statuses)
            progress("checking", len(orders), order_count)
            limit_problems(context, is_final_pass)
        for serialized in serialized_orders.iter_sorted_keys():
            digest.update(serialized.encode())
    return OrderFile(headers[0], orders, first_rows, digest.hexdigest(), statuses)


def _parse_order(rows: list[Record]) -> OrderUpdate:
    # The longest form still has its leading zeros.
    number = max((row.values["number"] for row in rows), key=len)
    # A refund row has a negative total. Without a row for its order, that total is invalid.
    order_rows = [row for row in rows if not row.is_negative("total")] or rows
    snapshots = []
    for record in split_snapshots(order_rows):
        layout = record.header.layout
        fields = PLATFORMS[layout.name].parse_order(record)
        fields["placed_at"] = record.parse_datetime("placed_at")
        update = OrderUpdate(number=number, currency=record.currency, **fields)
        explained_refund = None if layout.reads_every_column else update.refunded
        for doubt, heading in collect_doubts(record, update.status, explained_refund):
            update.doubts.setdefault(doubt, heading)
        snapshots.append((record, update))
    latest = select_latest(snapshots)
    if len(order_rows) < len(rows):
        latest.doubts.setdefault(ReviewReason.UNREAD_REFUND, rows[0].header.get_heading("total"))
    return latest


def _serialize_order(order: OrderUpdate) -> str:
    def format_amount(amount: Decimal | None) -> str:
        return "" if amount is None else f"{amount:.2f}"

    amounts = order.total, order.paid, order.refunded, order.shipping_total
    return repr(
        (
            (strip_leading_zeros(order.number), order.status, order.currency),
            list(map(format_amount, amounts)),
            (order.paid_is_inferred, order.refund_is_unverified, sorted(map(str, order.doubts))),
            # Not the titles, which a wrong encoding changes.
            sorted((line.quantity, format_amount(line.total)) for line in order.lines),
            # A spreadsheet drops the seconds.
            [time and time.timestamp() // 60 for time in (order.delivered_at, order.updated_at)],
            # Only for a partly shipped order, so that other files keep their stored digests.
            *(len(shipment.lines) for shipment in order.shipments if shipment.lines),
        )
    )


def limit_problems(context: ParseContext, is_final_pass: bool) -> None:
    """Stop at MAX_PROBLEMS, or discard the problems if a final pass will find them again."""
    if is_final_pass or not context.has_ambiguous_value:
        raise_problems(context, min_count=MAX_PROBLEMS)
    else:
        context.problems.clear()


def raise_problems(context: ParseContext, min_count: int) -> None:
    if len(context.problems) >= min_count:
        problems = sorted(dict.fromkeys(context.problems), key=lambda problem: problem.row or 0)
        raise ImportRejected(*problems[:MAX_PROBLEMS])
