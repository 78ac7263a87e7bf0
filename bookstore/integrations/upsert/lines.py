"""Matches an update's lines to the stored ones, so that each line keeps its id."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any, NamedTuple

from django.db.models import Exists, OuterRef

from bookstore.core import bulk
from bookstore.core.money import price_copies
from bookstore.integrations.updates import LineUpdate, OrderUpdate
from bookstore.models import OrderLine, ReturnLine
from bookstore.orders.pricing import allocate_amount, cap_line_totals

CENT = Decimal("0.01")
NEW_LINE = LineUpdate("", 0, None, type="physical", refunded_quantity=0)


class StoredLine(NamedTuple):
    id: int
    values: LineUpdate
    returned: int
    cancelled: int
    # A return references it, even if a closed one, so the row cannot be deleted.
    is_referenced: bool


@dataclass(slots=True)
class LineChanges:
    inserts: list[LineUpdate] = field(default_factory=list)
    updates: dict[int, LineUpdate] = field(default_factory=dict)
    deletes: list[int] = field(default_factory=list)
    # The update dropped copies of a line that has returned or cancelled ones, and they were kept.
    is_disputed: bool = False
    # The id of each of the update's lines. That of `inserts[index]` is `~index`, which is negative.
    line_ids: list[int] = field(default_factory=list)
    # By line id, the cancelled copies that the shop has removed. They stay on the stored lines.
    removed: dict[int, int] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.inserts or self.updates or self.deletes)


# From the strictest to the loosest. A key that is None matches nothing.
MATCH_KEYS: tuple[Callable[[LineUpdate], Hashable], ...] = (
    lambda line: (line.title, line.quantity, line.total, line.sku),
    lambda line: (line.sku, line.title) if line.sku else None,
    lambda line: line.sku or None,
    lambda line: (line.title.casefold(), line.quantity, line.total),
    lambda line: line.title.casefold(),
)


def load_lines(order_ids: Sequence[int]) -> dict[int, list[StoredLine]]:
    """By order id, removed lines included."""
    rows = OrderLine._base_manager.filter(order__in=bulk.build_id_array(order_ids)).annotate(
        is_referenced=Exists(ReturnLine.objects.filter(line=OuterRef("pk")))
    )
    lines = defaultdict(list)
    for order_id, line_id, returned, cancelled, is_referenced, *values in rows.values_list(
        "order", "id", "returned", "cancelled", "is_referenced", *LineUpdate._fields
    ):
        line = StoredLine(line_id, LineUpdate(*values), returned, cancelled, is_referenced)
        lines[order_id].append(line)
    return lines


def compare_lines(stored: Sequence[StoredLine], update: OrderUpdate) -> LineChanges:
    incoming = _apply_order_discount(update)
    return _build_changes(stored, incoming, _match_lines(stored, incoming))


def restore_cancelled_copies(
    order: Mapping[str, Any], stored: Sequence[StoredLine], update: OrderUpdate
) -> tuple[OrderUpdate, LineChanges] | None:
    """Undo the shop's removal of copies that were cancelled here, since their refund covers them.

    Returns None unless `update.total` is lower than the stored one by the price of those copies.
    """
    if update.total >= order["total"] or not any(line.cancelled for line in stored):
        return None
    incoming = list(_apply_order_discount(update))
    matches = _match_lines(stored, incoming)
    subtotal = order["total"] - (order["shipping_total"] or 0)
    prices = cap_line_totals([line.values.total for line in stored], subtotal)
    removed_value, removed = Decimal(0), {}
    for line, price in zip(stored, prices, strict=True):
        quantity = line.values.quantity
        remaining = incoming[matches[line.id]].quantity if line.id in matches else 0
        count = quantity - remaining if update.lines else line.cancelled
        if count > 0:
            if count > line.cancelled or price is None:
                return None
            removed_value += price_copies(price, quantity, 0, count)
            removed[line.id] = count
    tolerance = CENT * sum(removed.values())
    if abs(order["total"] - update.total - removed_value) > tolerance:
        return None

    paid = order["total"] if update.paid_is_inferred else update.paid
    update = replace(update, total=order["total"], paid=paid)
    for line in stored if update.lines else ():
        if line.id in matches:
            index = matches[line.id]
            incoming[index] = _restore_line(incoming[index], line.values, tolerance)
        elif line.values.quantity:
            matches[line.id] = len(incoming)
            incoming.append(line.values)
    changes = _build_changes(stored, incoming, matches) if update.lines else LineChanges()
    return update, replace(changes, removed=removed)


def _restore_line(values: LineUpdate, stored: LineUpdate, tolerance: Decimal) -> LineUpdate:
    """Return `values` with the stored quantity, and the stored total if only rounding differs."""
    tolerance *= max(stored.quantity, 1)
    if values.quantity < stored.quantity:
        values = _restore_quantity(values, stored.quantity)
    if values.total is None or stored.total is None or abs(values.total - stored.total) > tolerance:
        return values
    return values._replace(total=stored.total)


def _build_changes(
    stored: Sequence[StoredLine], incoming: Sequence[LineUpdate], matches: Mapping[int, int]
) -> LineChanges:
    changes, ids = LineChanges(), {index: line_id for line_id, index in matches.items()}
    for index, new_values in enumerate(incoming):
        changes.line_ids.append(ids.get(index, ~len(changes.inserts)))
        if index not in ids:
            changes.inserts.append(_fill_empty_values(new_values, NEW_LINE))
    for line in stored:
        values = incoming[matches[line.id]] if line.id in matches else None
        is_claimed = line.returned or line.cancelled
        if is_claimed and (not values or values.quantity < line.values.quantity):
            # Some shops report quantities net of refunds, so the refunded copies must stay.
            changes.is_disputed = True
            values = _restore_quantity(values, line.values.quantity) if values else line.values
        elif not values and line.is_referenced:
            values = line.values._replace(quantity=0, total=Decimal(0))
        if not values:
            changes.deletes.append(line.id)
        elif (values := _fill_empty_values(values, line.values)) != line.values:
            changes.updates[line.id] = values
    return changes


def _fill_empty_values(values: LineUpdate, stored: LineUpdate) -> LineUpdate:
    return LineUpdate(
        values.title,
        values.quantity,
        values.total,
        values.sku or stored.sku,
        values.author or stored.author,
        values.type or stored.type,
        values.release_date or stored.release_date,
        stored.refunded_quantity if values.refunded_quantity is None else values.refunded_quantity,
    )


def write_lines(changes_by_order: dict[int, LineChanges]) -> dict[int, list[int]]:
    """Return the ids of each order's inserted lines. The caller holds the orders' locks."""
    all_changes = changes_by_order.values()
    if deletes := [line_id for changes in all_changes for line_id in changes.deletes]:
        bulk.delete_rows(OrderLine, "id", deletes)
    updates: list[dict[str, Any]] = [
        {"id": line_id, **values._asdict()}
        for changes in all_changes
        for line_id, values in changes.updates.items()
    ]
    bulk.update_rows(OrderLine, updates)
    inserts = [
        {"order_id": order_id, **values._asdict()}
        for order_id, changes in changes_by_order.items()
        for values in changes.inserts
    ]
    new_ids = defaultdict(list)
    for order_id, line_id in sorted(bulk.insert_rows(OrderLine, inserts, returning="order_id, id")):
        new_ids[order_id].append(line_id)
    return new_ids


def _apply_order_discount(update: OrderUpdate) -> list[LineUpdate]:
    """With the shipping cost known, any excess of the lines over the rest is a discount."""
    if update.shipping_total is None:
        return update.lines
    subtotal = update.total - update.shipping_total
    totals = cap_line_totals([line.total for line in update.lines], subtotal)
    pairs = zip(update.lines, totals, strict=True)
    return [line if line.total == total else line._replace(total=total) for line, total in pairs]


def _match_lines(stored: Sequence[StoredLine], incoming: Sequence[LineUpdate]) -> dict[int, int]:
    """For each stored line that has a match, its index in `incoming`, by line id."""
    if [line.values[:4] for line in stored] == [values[:4] for values in incoming]:
        return {line.id: index for index, line in enumerate(stored)}
    matches: dict[int, int] = {}
    # Of two equal lines, one in a return keeps its match, and one with no copies left loses it.
    lines = sorted(
        stored, key=lambda line: (not line.returned, line.values.quantity == line.cancelled)
    )
    for get_key in MATCH_KEYS if stored else ():
        matched_indexes = set(matches.values())
        candidates = defaultdict[Hashable, deque[int]](deque)
        for index, values in enumerate(incoming):
            if index not in matched_indexes and (key := get_key(values)) is not None:
                candidates[key].append(index)
        for line in lines:
            if line.id not in matches and (indexes := candidates.get(get_key(line.values))):
                matches[line.id] = indexes.popleft()
    return matches


def _restore_quantity(values: LineUpdate, quantity: int) -> LineUpdate:
    """Return `values` with `quantity` copies, at its own price for each."""
    if values.total is None:
        return values._replace(quantity=quantity)
    total = allocate_amount(values.total * quantity, [1, values.quantity - 1])[0]
    return values._replace(quantity=quantity, total=total)
