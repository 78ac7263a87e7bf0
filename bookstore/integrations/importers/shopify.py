"""Shopify's order export: a row for each item, with the order's cells on its first row."""

import re
from collections.abc import Sequence
from decimal import Decimal
from itertools import combinations
from typing import Any, NamedTuple

from bookstore.core.review_reasons import ReviewReason
from bookstore.integrations.importers.cells import ZERO, Record
from bookstore.integrations.importers.notation import CENT
from bookstore.integrations.importers.table import Layout
from bookstore.integrations.updates import LineUpdate, ShipmentUpdate
from bookstore.orders.pricing import allocate_amount

# A partly shipped order can no longer be cancelled as a whole.
STATUSES = {
    "unfulfilled": "processing",
    "partial": "shipped",
    "partially fulfilled": "shipped",
    "fulfilled": "shipped",
    "scheduled": "pending",
    "on hold": "pending",
    "restocked": "cancelled",
}
PAID_STATUSES = ("paid", "partially_refunded", "refunded")
UNPAID_STATUSES = ("pending", "unpaid", "voided", "expired")
UNSHIPPED_LINE_STATUSES = ("pending", "unfulfilled")
TAX_NUMBERS = range(1, 6)
RATE = re.compile(r"(\d{1,2}(?:[.,]\d{1,4})?)\s*%|%\s*(\d{1,2}(?:[.,]\d{1,4})?)")
# The search for the lines that one rate applies to is exponential in their count.
MAX_SEARCHED_BASES = 8


class Breakdown(NamedTuple):
    """The parts of an order's total, after discounts."""

    subtotal: Decimal
    shipping: Decimal
    # 0 if prices include the tax.
    added_tax: Decimal


def parse_order(order: Record) -> dict[str, Any]:
    total = order.parse_amount("total")
    status = order.map_status(order.get_lowercase("status").replace("_", " "), STATUSES)
    items = _get_items(order)
    shipments = _parse_shipments(order, items) if status in ("shipped", "delivered") else []
    has_unshipped = status not in ("shipped", "delivered") or any(s.lines for s in shipments)
    if order.parse_datetime("cancelled_at") and has_unshipped:
        status = "cancelled"
    financial_status = order.get_lowercase("financial_status").replace(" ", "_")
    paid = _infer_paid(order, financial_status, total)
    refunded = order.parse_amount("refunded")
    if financial_status == "refunded":
        # Nothing is left to refund, even if less than the total was ever paid.
        refunded = max(refunded or ZERO, total or ZERO)
    elif order.has_column("refunded"):
        refunded = refunded or ZERO

    values = _parse_values(items)
    line_totals, shipping_total = _compute_line_totals(order, items, values)
    subtotal = order.parse_amount("subtotal")
    shortfall = subtotal - sum(values) if values and subtotal else ZERO
    has_refund_sign = financial_status == "partially_refunded" or any(
        not item.parse_quantity() for item in order.items
    )
    doubts = {}
    if status not in ("shipped", "delivered") and not shipments:
        if order.has_value("shipped_at"):
            doubts[ReviewReason.UNREAD_FULFILMENT] = order.header.get_heading("shipped_at")
        if any(item.has_value("item_status") and not _is_unshipped(item) for item in order.items):
            doubts[ReviewReason.UNREAD_FULFILMENT] = order.header.get_heading("item_status")
    if paid is None:
        doubts[ReviewReason.UNKNOWN_PAYMENT] = order.header.get_heading("financial_status")
    if refunded is None:
        doubts[ReviewReason.UNKNOWN_REFUNDS] = order.header.get_heading("refunded")
    if (has_refund_sign and not refunded) or shortfall > (refunded or 0):
        doubts[ReviewReason.UNREAD_REFUND] = order.header.get_heading("refunded")
    return {
        "email": order.parse_email(),
        "name": order.get_text("name") or order.get_text("recipient"),
        "status": status,
        "total": total,
        "shipping_total": shipping_total,
        "paid": paid,
        "paid_is_inferred": bool(paid),
        "refunded": refunded,
        "address": order.get_address(
            name=("recipient",), street=("street", "street2"), city=("city", "province")
        ),
        "lines": [
            LineUpdate(
                item.get_text("title"),
                item.parse_quantity(),
                line_total,
                item.get_sku(),
                type=_parse_type(item),
            )
            for item, line_total in zip(items, line_totals, strict=True)
        ],
        "shipments": shipments,
        "is_shipped_by_index": _parse_line_statuses(order, items) if shipments else {},
        "doubts": doubts,
    }


def compute_item_excess(order: Record) -> Decimal | None:
    items = _get_items(order)
    values, subtotal = _parse_values(items), order.parse_amount("subtotal")
    if not values or subtotal is None:
        return None
    return sum(values) - _parse_order_discount(order, items) - subtotal


def _parse_shipments(order: Record, items: list[Record]) -> list[ShipmentUpdate]:
    """The export describes one parcel. A line is in it unless its own status says otherwise."""
    shipment = ShipmentUpdate(
        carrier=order.get_text("carrier", max_length=100),
        shipped_at=order.parse_datetime("shipped_at"),
    )
    if order.get_lowercase("status").startswith("partial"):
        lines = tuple(
            (index, item.parse_quantity())
            for index, item in enumerate(items)
            if not _is_unshipped(item)
        )
        if 0 < len(lines) < len(items):
            return [shipment._replace(lines=lines)]
    return [shipment]


def _parse_line_statuses(order: Record, items: list[Record]) -> dict[int, bool]:
    """A pending line of a fulfilled order was removed. That of a partial one may be half sent."""
    is_shipped = [item.get_lowercase("item_status") == "fulfilled" for item in items]
    is_fulfilled = order.get_lowercase("status") == "fulfilled" and any(is_shipped)
    return {
        index: is_shipped[index]
        for index, item in enumerate(items)
        if is_shipped[index] or (is_fulfilled and _is_unshipped(item))
    }


def _is_unshipped(item: Record) -> bool:
    return item.get_lowercase("item_status") in UNSHIPPED_LINE_STATUSES


def _parse_type(item: Record) -> str:
    types = {"true": "physical", "false": "digital"}
    return types.get(item.get_lowercase("requires_shipping"), "")


def _infer_paid(order: Record, financial_status: str, total: Decimal | None) -> Decimal | None:
    if financial_status in UNPAID_STATUSES:
        return ZERO
    # After an edit, the total is no longer the amount that was paid.
    if financial_status in ("paid", "") and order.parse_signed_amount("outstanding"):
        return None
    if financial_status in PAID_STATUSES:
        return total
    # An authorized or partly paid order may be captured at any time, so it stays unknown.
    return total if not financial_status and order.parse_datetime("paid_at") else None


def _get_items(order: Record) -> list[Record]:
    return [item for item in order.items if item.get_text("title") and item.parse_quantity()]


def _parse_values(items: list[Record]) -> list[Decimal]:
    """Each line's value after its own discount. Empty if any price is missing."""
    values = []
    for item in items:
        if (price := item.parse_amount("price")) is not None:
            discount = item.parse_amount("item_discount") or ZERO
            values.append(max(price * item.parse_quantity() - discount, ZERO))
    return values if len(values) == len(items) else []


def _parse_order_discount(order: Record, items: list[Record]) -> Decimal:
    """`Discount Amount` includes the lines' own discounts."""
    line_discounts = sum(item.parse_amount("item_discount") or ZERO for item in items)
    return max((order.parse_amount("discount") or ZERO) - line_discounts, ZERO)


def _compute_line_totals(
    order: Record, items: list[Record], values: list[Decimal]
) -> tuple[Sequence[Decimal | None], Decimal | None]:
    """Returns the amount paid for each line and for the shipping, each None if unknown."""
    unknown = [None] * len(items), None
    if not values or not (parts := _break_down_total(order, items, sum(values, ZERO))):
        return unknown
    if _may_hide_discount(order, sum(values, ZERO), parts):
        return unknown
    # Lines that exceed the subtotal and every discount include items that an edit removed.
    if order.has_value("discount") and order.has_value("subtotal"):
        discount = order.parse_amount("discount") or ZERO
        if sum(values) - discount > parts.subtotal:
            return unknown
    line_totals = values
    if parts.subtotal < sum(values):
        line_totals = allocate_amount(parts.subtotal, values)
    shipping = parts.shipping
    if parts.added_tax:
        line_taxes = _allocate_tax(items, line_totals, shipping, parts.added_tax)
        if line_taxes is None:
            return unknown
        line_totals = [value + tax for value, tax in zip(line_totals, line_taxes, strict=True)]
        shipping += parts.added_tax - sum(line_taxes)
    return line_totals, shipping if order.has_value("shipping") else None


def _may_hide_discount(order: Record, item_sum: Decimal, parts: Breakdown) -> bool:
    """Whether shipping or tax that the export omits could offset a discount that it also omits."""
    if order.has_value("subtotal") or order.has_value("discount"):
        return False
    total, duties = (order.parse_amount(key) or ZERO for key in ("total", "duties"))
    if order.has_value("shipping"):
        return sum(parts) + duties < total
    # Lines above the total show their discount, and the import scales and flags them.
    return item_sum <= total


def _break_down_total(order: Record, items: list[Record], item_sum: Decimal) -> Breakdown | None:
    total, shipping, tax, duties = (
        order.parse_amount(key) or ZERO for key in ("total", "shipping", "tax", "duties")
    )
    discount = _parse_order_discount(order, items)
    if (subtotal := order.parse_amount("subtotal")) is None:
        subtotal = max(item_sum - discount, ZERO)
    # A discount that the subtotal does not reflect is on the shipping, if the shipping covers it.
    remaining_discount = max(discount - max(item_sum - subtotal, ZERO), ZERO)
    candidates = [(subtotal, shipping)]
    if remaining_discount <= shipping:
        candidates.append((subtotal, shipping - remaining_discount))
    elif remaining_discount <= subtotal:
        candidates.append((subtotal - remaining_discount, shipping))
    for candidate in candidates:
        for added_tax in (ZERO, tax):
            if sum(candidate) + added_tax + duties == total:
                return Breakdown(*candidate, added_tax)
    if tax and total > subtotal + shipping:
        return None
    if not order.has_value("shipping") and not order.has_value("subtotal"):
        # The size of any discount is unknown, so the import scales and flags the lines.
        return Breakdown(subtotal, ZERO, ZERO)
    shipping = min(shipping, total)
    return Breakdown(min(subtotal, total - shipping), shipping, ZERO)


def _allocate_tax(
    items: list[Record], line_totals: list[Decimal], shipping: Decimal, tax: Decimal
) -> list[Decimal] | None:
    """Returns the tax of each line, or None if the columns allow more than one attribution."""
    taxes_by_item = [_parse_taxes(item) for item in items]
    item_taxes = [sum((value for _rate, value in taxes), ZERO) for taxes in taxes_by_item]
    # Some exports have each line's own taxes on its row. The remainder is the shipping's.
    if sum(map(bool, item_taxes)) > 1 or (any(item_taxes) and sum(item_taxes) < tax):
        remainder = tax - sum(item_taxes)
        if remainder == 0 or 0 < remainder < shipping:
            return item_taxes

    bases = [
        ZERO if item.get_lowercase("taxable") in ("false", "no", "0") else line_total
        for item, line_total in zip(items, line_totals, strict=True)
    ] + [shipping]
    if sum(map(bool, bases)) == 1:
        return allocate_amount(tax, bases)[:-1]
    order_taxes = next(filter(None, taxes_by_item), [])
    if sum(value for _rate, value in order_taxes) != tax:
        return None
    line_taxes = [ZERO] * len(items)
    for rate, value in order_taxes:
        if rate is not None:
            weights = _find_taxed_bases(bases, rate, value)
        else:
            # The only tax of an order without shipping applies to every taxable line.
            weights = bases if len(order_taxes) == 1 and not shipping and any(bases) else None
        if weights is None:
            return None
        shares = allocate_amount(value, weights)[:-1]
        line_taxes = [line_tax + share for line_tax, share in zip(line_taxes, shares, strict=True)]
    return line_taxes


def _parse_taxes(item: Record) -> list[tuple[Decimal | None, Decimal]]:
    """The rate, if the name has one as in "VAT 20%", and the value of each non-zero tax."""
    taxes = []
    for number in TAX_NUMBERS:
        if value := item.parse_amount(f"tax{number}_value"):
            match = RATE.search(item.get_text(f"tax{number}_name"))
            rate = Decimal((match[1] or match[2]).replace(",", ".")) / 100 if match else None
            taxes.append((rate, value))
    return taxes


def _find_taxed_bases(bases: list[Decimal], rate: Decimal, value: Decimal) -> list[Decimal] | None:
    """Returns `bases`, with 0 outside the only subset on which `rate` yields `value`."""

    def is_match(subset: tuple[int, ...]) -> bool:
        tax = rate * sum(bases[index] for index in subset)
        return bool(subset) and abs(tax - value) <= CENT * len(subset)

    indexes = tuple(index for index, base in enumerate(bases) if base)
    line_indexes = tuple(index for index in indexes if index < len(bases) - 1)
    # The usual cases come first: everything is taxed, or everything but the shipping.
    matches = [subset for subset in (indexes, line_indexes) if is_match(subset)][:1]
    if not matches and len(indexes) <= MAX_SEARCHED_BASES:
        subsets = (s for size in range(1, len(indexes)) for s in combinations(indexes, size))
        matches = list(filter(is_match, subsets))
    if len(matches) != 1:
        return None
    return [base if index in matches[0] else ZERO for index, base in enumerate(bases)]


LAYOUT = Layout(
    "Shopify",
    {
        "number": ["Name"],
        "email": ["Email"],
        "placed_at": ["Created at"],
        "total": ["Total"],
        "financial_status": ["Financial Status"],
        "paid_at": ["Paid at"],
        "outstanding": ["Outstanding Balance"],
        "status": ["Fulfillment Status"],
        "shipped_at": ["Fulfilled at"],
        "carrier": ["Shipping Method"],
        "cancelled_at": ["Cancelled at"],
        "currency": ["Currency"],
        "refunded": ["Refunded Amount"],
        "subtotal": ["Subtotal"],
        "shipping": ["Shipping"],
        "tax": ["Taxes"],
        "duties": ["Duties"],
        "discount": ["Discount Amount"],
        "name": ["Billing Name"],
        "recipient": ["Shipping Name"],
        "street": ["Shipping Address1", "Shipping Street"],
        "street2": ["Shipping Address2"],
        "city": ["Shipping City"],
        "province": ["Shipping Province Name", "Shipping Province"],
        "postcode": ["Shipping Zip"],
        "country": ["Shipping Country"],
    },
    {
        "title": ["Lineitem name"],
        "quantity": ["Lineitem quantity"],
        "price": ["Lineitem price"],
        "item_discount": ["Lineitem discount"],
        "sku": ["Lineitem sku"],
        "item_status": ["Lineitem fulfillment status"],
        "requires_shipping": ["Lineitem requires shipping"],
        "taxable": ["Lineitem taxable"],
        **{f"tax{number}_name": [f"Tax {number} Name"] for number in TAX_NUMBERS},
        **{f"tax{number}_value": [f"Tax {number} Value"] for number in TAX_NUMBERS},
    },
    required=["number", "email", "placed_at", "total"],
    repeats_order_cells=False,
)
