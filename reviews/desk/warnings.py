"""The warnings of a decision page: each doubt, its amounts, and what to check in the shop."""

from dataclasses import dataclass

from django.utils.translation import gettext_lazy as _

from bookstore.core.money import format_money
from bookstore.core.review_reasons import ReviewReason
from bookstore.models import Order

EXPLANATIONS = {
    ReviewReason.UNKNOWN_PAYMENT: _(
        "The order's total is %(total)s. Check how much of it was paid."
    ),
    ReviewReason.PAY_ON_DELIVERY: _("Check whether the total of %(total)s was ever collected."),
    ReviewReason.UNKNOWN_REFUNDS: _(
        "Check whether the shop has already refunded any of %(total)s."
    ),
    ReviewReason.UNREAD_REFUND: _(
        "We know of %(shop_refunded)s refunded by the shop itself. Check whether there is more."
    ),
    ReviewReason.UNREAD_FULFILMENT: _("Check whether any of the books has already shipped."),
    ReviewReason.TOTAL_CHANGED: _(
        "The total is now %(total)s, and the payment on record is %(paid)s. Check what was paid."
    ),
    ReviewReason.SHOP_PENDING: _("Check whether the payment of %(total)s went through."),
    ReviewReason.UNVERIFIED_REFUND: _(
        "Check whether the customer received the refund that it lists."
    ),
    ReviewReason.REFUNDS_DECREASED: _(
        "We count %(shop_refunded)s refunded by the shop itself. Check which refunds were made."
    ),
    ReviewReason.CONTRADICTED: _("Check the order's customer, currency, payment and refunds."),
    ReviewReason.LEGACY_IMPORT: _("The payment on record is %(paid)s. Check it, and any refunds."),
    ReviewReason.UNEXPLAINED_DISCOUNT: _(
        "The order's total is %(total)s. Check what was paid for these books after discounts."
    ),
    ReviewReason.STALE_IMPORT: _(
        "We could not read this order from the shop. Check that it has not shipped or changed."
    ),
    ReviewReason.RESTORED: _("Check whether the order was refunded after the backup was made."),
    ReviewReason.SHOP_REFUND: _(
        "The shop has already refunded %(shop_refunded)s on this order, which may be for these "
        "books. Check what it was for."
    ),
    ReviewReason.PARTLY_PAID: _("Only %(paid)s of %(total)s was paid. Check what it covered."),
    ReviewReason.UNKNOWN_PRICE: _("Check what was paid for these books, out of %(total)s."),
    ReviewReason.LINE_CHANGED: _(
        "Check that these books are still in the order, and at what price."
    ),
}


@dataclass(frozen=True)
class DecisionWarning:
    code: str
    label: str
    explanation: str


def describe_warning(code: str, order: Order) -> DecisionWarning:
    doubt = ReviewReason(code)
    amounts = {
        "total": format_money(order.total, order.currency),
        "paid": _("unknown") if order.paid is None else format_money(order.paid, order.currency),
        "shop_refunded": format_money(order.refunded_elsewhere, order.currency),
    }
    return DecisionWarning(code, str(doubt.label), EXPLANATIONS[doubt] % amounts)
