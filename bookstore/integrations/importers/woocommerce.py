"""WooCommerce's order exports, whose layout is the plug-in's.

WebToffee's has a row for each order with its items in packed cells, or in "Separate rows" mode a
row for each item. Advanced Order Export's has a row for each item.
"""

import re
from decimal import Decimal
from typing import Any

from anyascii import anyascii

from bookstore.core.review_reasons import ReviewReason
from bookstore.integrations.importers.cells import ZERO, Record
from bookstore.integrations.importers.table import Layout, normalize_label
from bookstore.integrations.importers.woocommerce_columns import ITEM_COLUMNS, ORDER_COLUMNS
from bookstore.integrations.importers.woocommerce_lines import price_order, unpack_refunds

# WooCommerce has no "shipped" of its own, but many shops add one.
STATUSES = {
    "pending": "pending",
    "pending-payment": "pending",
    "on-hold": "pending",
    "failed": "pending",
    "processing": "processing",
    "shipped": "shipped",
    "completed": "delivered",
    "delivered": "delivered",
    "cancelled": "cancelled",
    "refunded": "cancelled",
}
TURKISH_STATUSES = {
    "Ödeme bekleniyor": "pending",
    "Ödeme bekliyor": "pending",
    "Beklemede": "on-hold",
    "Başarısız": "failed",
    "İşleniyor": "processing",
    "Hazırlanıyor": "processing",
    "Tamamlandı": "completed",
    "İptal edildi": "cancelled",
    "İade edildi": "refunded",
}
SLUGS = {
    normalize_label(label): slug
    for label, slug in ({slug: slug for slug in STATUSES} | TURKISH_STATUSES).items()
}
# A match only ever causes a review: a payment method's name is no evidence of payment.
PAY_ON_DELIVERY = re.compile(
    r"(?<![a-z])(c\.?o\.?d|cash(?!.?app)|nakit)(?![a-z])|on.?(delivery|pickup|collection)|kapida"
    r"|teslimatta|nachnahme|livraison|rembours|reembolso|contra.?entrega|contrassegno|pobrani"
    r"|dobirk|ramburs|utanvet|nalozhenn|antikatavol"
)
# The reason of the record that WooCommerce adds when an order's status is set to refunded.
AUTOMATIC_REFUND_REASONS = ("orderfullyrefunded", "siparistamameniadeedildi")
FALSE_VALUES = ("false", "no", "0")


def parse_order(order: Record) -> dict[str, Any]:
    label = order.get_lowercase("status").removeprefix("wc-")
    slug = SLUGS.get(normalize_label(label), label)
    is_overridden = label in order.context.notation.options.statuses
    status = order.map_status(label if is_overridden else slug, STATUSES)
    total, pricing = order.parse_amount("total"), price_order(order)
    paid, doubts = _infer_paid(order, slug, status, total)
    refunded, refund_is_unverified = _parse_refunds(order, slug, total or ZERO)
    if refunded is None:
        is_webtoffee = "_" in order.header.get_heading("total")
        heading = order.header.get_heading("refunds" if is_webtoffee else "refunded")
        doubts[ReviewReason.UNKNOWN_REFUNDS] = heading
    if pricing.min_refund > (refunded or 0):
        key = "refunds" if order.has_column("refunds") else "refunded"
        doubts[ReviewReason.UNREAD_REFUND] = order.header.get_heading(key)
    return {
        # A guest has only the billing address, and the customer id 0, which is never read.
        "email": order.parse_email("account_email") or order.parse_email(),
        "name": order.get_text("first_name", "last_name"),
        "status": status,
        "total": total,
        "shipping_total": pricing.shipping_total,
        "paid": paid,
        "paid_is_inferred": bool(paid),
        "refunded": refunded,
        "refund_is_unverified": refund_is_unverified,
        "address": order.get_address(
            name=("recipient", "recipient2"), street=("street", "street2"), city=("city", "state")
        ),
        "lines": pricing.lines,
        "doubts": doubts,
    }


def compute_item_excess(order: Record) -> Decimal | None:
    return price_order(order).excess


def _infer_paid(
    order: Record, slug: str, status: str, total: Decimal | None
) -> tuple[Decimal | None, dict[ReviewReason, str]]:
    # An export writes a missing date as 0 in some formats.
    has_date = order.get_text("paid_at").strip("0-: ") and order.parse_datetime("paid_at")
    if slug == "failed" or (slug in ("pending", "pending-payment") and not has_date):
        return ZERO, {}
    if not has_date:
        return None, {ReviewReason.UNKNOWN_PAYMENT: order.header.get_heading("paid_at")}
    # The date stays when the shop takes an order back, as for a disputed payment.
    if status == "pending":
        return None, {ReviewReason.UNKNOWN_PAYMENT: order.header.get_heading("status")}
    # WooCommerce may date a cash-on-delivery order as paid before any money is collected.
    if status != "delivered":
        for key in ("method", "method_title"):
            if PAY_ON_DELIVERY.search(anyascii(order.get_text(key)).lower()):
                return None, {ReviewReason.PAY_ON_DELIVERY: order.header.get_heading(key)}
    return total, {}


def _parse_refunds(order: Record, slug: str, total: Decimal) -> tuple[Decimal | None, bool]:
    """Returns the refund total, None without a refund column, and whether it is unverified."""
    records = order.parse("refunds", unpack_refunds) or []
    recorded = sum((amount for amount, _fields in records), ZERO)
    # Some plug-ins write refunds as negative amounts.
    refunded = max(recorded, abs(order.parse_signed_amount("refunded") or ZERO))
    if (net_total := order.parse_signed_amount("net_total")) is not None:
        refunded = max(refunded, total - net_total)
    is_unverified = any(amount and _is_record_only(fields) for amount, fields in records) or (
        bool(refunded) and order.get_lowercase("refunded_payment") in FALSE_VALUES
    )
    if slug == "refunded":
        # Setting this status records a refund of the remainder, and pays nothing.
        return max(refunded, total), is_unverified or recorded < total
    has_column = order.has_column("refunds", "refunded") or net_total is not None
    return refunded if has_column else None, is_unverified


def _is_record_only(fields: dict[str, str]) -> bool:
    is_automatic = normalize_label(fields.get("reason", "")) in AUTOMATIC_REFUND_REASONS
    # PHP writes false as an empty string.
    return is_automatic or fields.get("refunded_payment", "true").lower() in ("", *FALSE_VALUES)


REQUIRED_COLUMNS = ["number", "placed_at", "total", "email"]
LAYOUT = Layout("WooCommerce", ORDER_COLUMNS, ITEM_COLUMNS, REQUIRED_COLUMNS)
