"""The amount paid for each line of a WooCommerce order."""

import re
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

from django.utils.translation import gettext as _

from bookstore.integrations.importers.cells import (
    ZERO,
    Record,
    normalize_sku,
    parse_quantity,
    sanitize_text,
)
from bookstore.integrations.importers.notation import CENT
from bookstore.integrations.updates import LineUpdate
from bookstore.orders.pricing import allocate_amount

FIELD_SEPARATOR = re.compile(r"(?<!\\)\|")
# The name comes first, and ends at the first of these fields.
NAME_END = re.compile(r"(?<!\\)\|(?=(?:product_id|sku|quantity|total|sub_total):)", re.IGNORECASE)


@dataclass(slots=True)
class Line:
    title: str
    sku: str
    quantity: int
    # After coupons, but before negative fees.
    value: Decimal | None
    includes_tax: bool
    # The least that the line's cells show to have been refunded.
    min_refund: Decimal = ZERO


class Pricing(NamedTuple):
    lines: list[LineUpdate]
    shipping_total: Decimal | None
    # The lines, shipping, fees and tax, less the order's total. None if a price is missing.
    excess: Decimal | None
    # The least that the lines show to have been refunded.
    min_refund: Decimal


def price_order(order: Record) -> Pricing:
    all_lines = _parse_lines(order)
    min_refund = sum((line.min_refund for line in all_lines), ZERO)
    lines = [line for line in all_lines if line.title and line.quantity]
    values = [line.value for line in lines if line.value is not None]
    total = order.parse_amount("total") or ZERO
    tax, shipping = order.parse_amount("tax"), order.parse_amount("shipping")
    shipping_tax = order.parse_amount("shipping_tax")
    shipping_total = None if shipping is None else shipping + (shipping_tax or ZERO)
    if not lines or len(values) < len(lines):
        return Pricing(_build_line_updates(lines, None), shipping_total, None, min_refund)

    fees, includes_tax = _parse_fees(order), all(line.includes_tax for line in lines)
    # The order's tax that is in neither `values` nor `shipping_total`.
    other_tax = ZERO if includes_tax else max((tax or ZERO) - (shipping_tax or ZERO), ZERO)
    excess = sum(values) + sum(fees) + (shipping_total or ZERO) + other_tax - total
    # A unit cost is rounded, so three copies at 33.33 may have cost 100.
    tolerance = CENT * sum(line.quantity for line in lines)
    rounding_error = excess if abs(excess) <= tolerance else ZERO
    excess -= rounding_error
    discount = -sum(fee for fee in fees if fee < 0)
    if excess > 0 and excess == order.parse_signed_amount("discount"):
        discount, excess = discount + excess, ZERO
    is_shipping_tax_known = shipping_tax is not None or tax == 0 or not shipping
    if excess < 0:
        can_check_total = shipping is not None and (is_shipping_tax_known or not includes_tax)
        is_complete = can_check_total and (includes_tax or tax is not None)
        shortfall = _compute_shortfall(order, values, excess, is_complete)
        min_refund = max(min_refund, shortfall - tolerance)

    if other_tax:
        # The export does not say how the tax divides among several lines, fees and shipping.
        is_known = len(all_lines) == 1 and is_shipping_tax_known and not any(fees) and not excess
    else:
        # Without a tax column, a remainder of the total may be the lines' tax.
        is_known = includes_tax or tax is not None or excess >= 0
    # Shipping that the export omits could offset a discount or negative fee that it also omits.
    shows_discounts = order.has_column("discount") and order.has_column("fee", "fees")
    if not is_known or (shipping is None and not shows_discounts and excess <= 0):
        return Pricing(_build_line_updates(lines, None), shipping_total, excess, min_refund)
    # An excess that nothing explains is left in the lines: the import scales and flags those.
    line_sum = max(sum(values) + other_tax - discount - rounding_error, ZERO)
    if any(values) and line_sum != sum(values):
        values = allocate_amount(line_sum, values)
    return Pricing(_build_line_updates(lines, values), shipping_total, excess, min_refund)


def _build_line_updates(lines: list[Line], totals: list[Decimal] | None) -> list[LineUpdate]:
    return [
        LineUpdate(line.title, line.quantity, totals[index] if totals else None, line.sku)
        for index, line in enumerate(lines)
    ]


def _compute_shortfall(
    order: Record, values: list[Decimal], excess: Decimal, is_complete: bool
) -> Decimal:
    """The value of the copies that the total includes and the lines omit, if it can be known."""
    subtotal = order.parse_amount("subtotal")
    discount = order.parse_signed_amount("discount")
    if subtotal is not None and discount is not None:
        return subtotal - abs(discount) - sum(values)
    if subtotal is not None and subtotal <= sum(values):
        return ZERO
    # With gross quantities and no fee column, the remainder is most likely a fee.
    has_evidence = order.has_column("fee", "fees", "net_quantity")
    return -excess if is_complete and has_evidence else ZERO


def _parse_fees(order: Record) -> list[Decimal]:
    if fees := order.parse("fees", unpack_fees):
        return fees
    return [sum((order.parse_signed_amount(k) or ZERO for k in ("fee", "fee_tax")), ZERO)]


def _parse_lines(order: Record) -> list[Line]:
    keys = sorted((k for k in order.values if k.startswith("packed")), key=lambda k: (len(k), k))
    packed_lines = [line for key in keys if (line := order.parse(key, _parse_packed_line))]
    return packed_lines or [_parse_row_line(item) for item in order.items]


def _parse_packed_line(cell: str) -> Line:
    fields = unpack_item(cell)
    quantity, value = parse_quantity(fields.get("quantity", "1")), None
    if quantity and fields.get("total"):
        # The export omits a tax of 0.
        value = parse_decimal(fields["total"]) + parse_decimal(fields.get("tax", ""))
        if value < 0:
            raise ValueError(_("An amount in this cell can't be read."))
    min_refund = max(abs(parse_decimal(fields.get("refunded", ""))), ZERO if quantity else CENT)
    sku = normalize_sku(sanitize_text(fields.get("sku", "")))
    return Line(sanitize_text(fields["name"])[:300], sku, quantity, value, True, min_refund)


def _parse_row_line(item: Record) -> Line:
    is_net = item.has_value("net_quantity") and not item.has_value("quantity")
    quantity = item.parse_quantity("net_quantity" if is_net else "quantity")
    line = Line(item.get_text("title"), item.get_sku(), quantity, None, includes_tax=False)
    is_reduced = item.has_value("net_quantity") and item.parse_quantity("net_quantity") < quantity
    if is_reduced or not quantity:
        line.min_refund = CENT
    if not quantity:
        return line

    cost, cost_with_tax, total, tax, total_with_tax = (
        item.parse_amount(key)
        for key in ("cost", "cost_with_tax", "line_total", "line_tax", "line_total_with_tax")
    )
    if total_with_tax is None and total is not None and tax is not None:
        total_with_tax = total + tax
    # A line's total includes refunded copies, which a net quantity omits.
    if is_net and not _matches_unit_cost(quantity, (cost, total), (cost_with_tax, total_with_tax)):
        total = total_with_tax = None
    if total_with_tax is None and cost_with_tax is not None:
        total_with_tax = cost_with_tax * quantity
    if total is None and cost is not None:
        total = cost * quantity
    line.includes_tax = total_with_tax is not None
    line.value = total_with_tax if line.includes_tax else total
    return line


def _matches_unit_cost(quantity: int, *pairs: tuple[Decimal | None, Decimal | None]) -> bool:
    return any(
        abs(cost * quantity - total) <= CENT * quantity
        for cost, total in pairs
        if cost is not None and total is not None
    )


# WebToffee's packed cells, such as `name:Dune|quantity:1|total:8.00`. Recent versions escape `|`
# and `;` in text with a backslash. Older ones do not.


def unpack_item(cell: str) -> dict[str, str]:
    name, *remainder = NAME_END.split(cell, maxsplit=1)
    name = re.sub(r"\\([\\|;])", r"\1", re.sub(r"(?i)^name:", "", name))
    return _unpack_fields("".join(remainder)) | {"name": name.strip()}


def unpack_fees(cell: str) -> list[Decimal]:
    """Each fee with its tax. A negative fee is a discount."""
    fees = map(unpack_item, re.split(r"(?i)(?<!\\)(?:\|\||;)\s*(?=name:)", cell))
    return [parse_decimal(fee.get("total", "")) + parse_decimal(fee.get("tax", "")) for fee in fees]


def unpack_refunds(cell: str) -> list[tuple[Decimal, dict[str, str]]]:
    """Each refund's amount and fields. WooCommerce saves a refund of no money with a blank one."""
    refunds = list(map(_unpack_fields, re.split(r"(?i)(?<!\\)(?:\|\||;)\s*(?=amount:)", cell)))
    if "amount" not in refunds[0]:
        raise ValueError(_("An amount in this cell can't be read."))
    return [(abs(parse_decimal(refund["amount"].rstrip(";"))), refund) for refund in refunds]


def parse_decimal(text: str) -> Decimal:
    """No spreadsheet reformats a number inside a packed cell. A blank one is 0."""
    if not re.fullmatch(r"(-?[0-9]{1,8}(\.[0-9]{1,16})?)?", text):
        raise ValueError(_("An amount in this cell can't be read."))
    return Decimal(text or 0).quantize(CENT)


def _unpack_fields(text: str) -> dict[str, str]:
    """The first of two fields with one key wins, because an item's metadata comes last."""
    fields = (field.partition(":") for field in reversed(FIELD_SEPARATOR.split(text)))
    return {key.strip().lower(): value.strip() for key, _separator, value in fields}
