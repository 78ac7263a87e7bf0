"""Separates the snapshots of one order that concatenated exports contain, and selects the latest.

Two identical rows are either two lines of the order or one line exported twice. The order's own
amounts decide where they can, and the rows' positions otherwise. What remains is rejected.
"""

from collections import Counter
from dataclasses import replace
from decimal import Decimal
from math import gcd, inf
from typing import Any

from django.conf import settings
from django.utils.translation import gettext as _

from bookstore.integrations.importers.cells import Record, sanitize_text
from bookstore.integrations.importers.platforms import PLATFORMS
from bookstore.integrations.updates import OrderUpdate, parse_currency_code

# A shipment or a cancellation cannot be undone, so a snapshot that shows one is the later.
STATUS_RANKS = {"shipped": 1, "delivered": 2, "cancelled": 3}


def split_snapshots(rows: list[Record]) -> list[Record]:
    """Returns one merged record for each snapshot in `rows`, which share an order number."""
    if sum("total" in row.values for row in rows) <= 1:
        return [_merge_rows(rows)]
    if all(row.items for row in rows) and not any(_has_conflict(rows[0], row) for row in rows):
        is_one_block = rows[0].block == rows[-1].block and rows[0].header.layout.repeats_order_cells
        # The usual case, which needs no trial parse.
        if is_one_block and len({row.items[0].get_lowercase("title") for row in rows}) == len(rows):
            return [_merge_rows(rows)]
        if balanced_rows := _find_balanced_rows(rows):
            return [_merge_rows(balanced_rows)]
        if _is_scattered_order(rows):
            _report_repeated_row(rows)
    groups = [[rows[0]]]
    for row in rows[1:]:
        if _starts_snapshot(row, groups[-1]):
            groups.append([])
        groups[-1].append(row)
    return [_merge_rows(_remove_repeated_rows(group)) for group in groups]


def select_latest(snapshots: list[tuple[Record, OrderUpdate]]) -> OrderUpdate:
    """Records a problem if two snapshots differ and their order in time is unknown."""
    if len(snapshots) == 1:
        return snapshots[0][1]
    latest_record, latest = max(reversed(snapshots), key=lambda pair: _get_recency(pair[1]))
    for record, update in snapshots:
        if update is latest:
            continue
        if _get_content(update) == _get_content(latest):
            latest.doubts = update.doubts | latest.doubts
            latest.refund_is_unverified |= update.refund_is_unverified
        elif not _is_superseded(update, latest):
            first, second = sorted((record, latest_record), key=lambda snapshot: snapshot.row)
            _report_conflict(first, second, next(iter(_find_conflicts(first, second)), "number"))
    return latest


def _starts_snapshot(row: Record, group: list[Record]) -> bool:
    previous = group[-1]
    first = next((other for other in group if "total" in other.values), None)
    if first is None or "total" not in row.values:
        return False
    if not (row.items and first.items) or _has_conflict(first, row):
        return True
    title = row.items[0].get_lowercase("title")
    is_repeated = any(item.get_lowercase("title") == title for r in group for item in r.items)
    if "total" not in previous.values and is_repeated:
        return True
    if row.block == previous.block and row.header.layout.repeats_order_cells:
        return False
    return is_repeated or _compute_excess(group) == 0


def _is_scattered_order(rows: list[Record]) -> bool:
    """Whether separate, repeated rows under one header could also be lines of a sorted file."""
    first, last = rows[0], rows[-1]
    return (
        first.header is last.header
        and first.block != last.block
        and first.header.layout.repeats_order_cells
        and "line_id" not in first.items[0].values
        and all("total" in row.values for row in rows)
        and len({row.items[0].get_lowercase("title") for row in rows}) < len(rows)
        and (_compute_excess(rows) or 0) < 0
    )


def _remove_repeated_rows(rows: list[Record]) -> list[Record]:
    repeat_count = _count_repeats(rows)
    if repeat_count == 1 or sum("total" in row.values for row in rows) == 1:
        return rows
    if any("line_id" in item.values for item in rows[0].items):
        return _divide_rows(rows, repeat_count)
    if balanced_rows := _find_balanced_rows(rows):
        return balanced_rows
    if (excess := _compute_excess(rows)) is None or excess > 0:
        _report_repeated_row(rows)
    return rows


def _find_balanced_rows(rows: list[Record]) -> list[Record] | None:
    """The rows, without any whole repetitions, whose items add up to the order's amounts."""
    repeat_count = _count_repeats(rows)
    for divisor in range(1, repeat_count + 1):
        if repeat_count % divisor == 0:
            remaining_rows = _divide_rows(rows, divisor)
            if _compute_excess(remaining_rows) == 0:
                return remaining_rows
    return None


def _get_item_key(row: Record) -> frozenset[tuple[str, str]]:
    return frozenset(cell for item in row.items for cell in item.values.items())


def _count_repeats(rows: list[Record]) -> int:
    return gcd(*Counter(map(_get_item_key, rows)).values())


def _divide_rows(rows: list[Record], divisor: int) -> list[Record]:
    """Keeps the first 1/`divisor` of each set of identical items, and every row's indicators."""
    quotas = Counter(map(_get_item_key, rows))
    divided_rows = []
    for row in rows:
        key = _get_item_key(row)
        divided_rows.append(row if quotas[key] > 0 else replace(row, items=[]))
        quotas[key] -= divisor
    return divided_rows


def _compute_excess(rows: list[Record]) -> Decimal | None:
    """A trial parse, whose problems are discarded: the final parse records them."""
    problems = rows[0].context.problems
    problem_count = len(problems)
    excess = PLATFORMS[rows[0].header.layout.name].compute_item_excess(_merge_rows(rows))
    del problems[problem_count:]
    return excess


def _merge_rows(rows: list[Record]) -> Record:
    order = rows[0]
    source_rows: dict[str, int] = {}
    if len(rows) > 1:
        items = [item for row in rows for item in row.items]
        indicators = tuple(indicator for row in rows for indicator in row.indicators)
        values = dict(order.values)
        order = Record(
            order.context,
            order.header,
            order.row,
            values,
            items,
            indicators,
            source_rows,
            order.block,
        )
    for row in rows[1:]:
        for key in _find_conflicts(order, row):
            _report_conflict(order, row, key)
        for key in row.values.keys() - order.values.keys():
            order.values[key], source_rows[key] = row.values[key], row.row
    order.currency = order.parse("currency", parse_currency_code) or settings.POLICY.currency
    for item in order.items:
        item.currency = order.currency
    return order


def _has_conflict(first: Record, second: Record) -> bool:
    return first.header.layout is not second.header.layout or bool(_find_conflicts(first, second))


def _find_conflicts(first: Record, second: Record) -> list[str]:
    return [
        key
        for key, cell in second.values.items()
        if key != "number"
        and first.values.get(key, cell) != cell
        and sanitize_text(first.values[key]).lower() != sanitize_text(cell).lower()
    ]


def _get_recency(update: OrderUpdate) -> tuple[Any, ...]:
    timestamp = update.updated_at.timestamp() if update.updated_at else 0
    # Of two partly shipped snapshots, the later has more lines in its shipments.
    shipped_count = sum(len(shipment.lines or ()) for shipment in update.shipments) or inf
    return timestamp, STATUS_RANKS.get(update.status, 0), shipped_count, update.refunded or 0


def _get_content(update: OrderUpdate) -> tuple[Any, ...]:
    lines = Counter((line.title, line.quantity, line.total) for line in update.lines)
    amounts = update.currency, update.total, update.paid, update.refunded or 0
    return update.email, update.status, amounts, lines, update.address


def _is_superseded(update: OrderUpdate, latest: OrderUpdate) -> bool:
    titles, latest_titles = ({line.title for line in u.lines} for u in (update, latest))
    if update.email != latest.email or (update.refunded or 0) > (latest.refunded or 0):
        return False
    # Rows with different books may be lines of one snapshot that contradict each other.
    if update.updated_at and latest.updated_at and update.updated_at < latest.updated_at:
        return titles == latest_titles or not titles.isdisjoint(latest_titles)
    is_later = _get_recency(update)[1:] < _get_recency(latest)[1:]
    # A refunded line is absent from an export with net quantities.
    has_same_titles = titles == latest_titles or (titles > latest_titles and bool(latest.refunded))
    return is_later and update.total == latest.total and has_same_titles


def _report_conflict(first: Record, second: Record, key: str) -> None:
    if first.values["number"].lstrip("'#") != second.values["number"].lstrip("'#"):
        key = "number"
        message = _(
            "Row %(row)s has this order number in another format, such as with leading zeros, "
            "and different values. Export the orders again, without saving them in a spreadsheet."
        )
    else:
        message = _(
            "Row %(row)s has different values for the same order. If exports were pasted "
            "together, import them separately, or keep only the order's newest rows."
        )
    second.add_problem(key, message % {"row": (first.source_rows or {}).get(key, first.row)})


def _report_repeated_row(rows: list[Record]) -> None:
    message = _(
        "This order, which starts on row %(row)s, has duplicate rows. If exports were pasted "
        "together, delete the duplicates. If they are more copies, use one row and its quantity."
    )
    rows[-1].add_problem("number", message % {"row": rows[0].row})
