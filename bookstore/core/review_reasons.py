"""Why a request needs review: a limit, or a doubt about the shop's data."""

from django.db.models import TextChoices
from django.utils.translation import gettext_lazy as _


class ReviewReason(TextChoices):
    OVER_LIMIT = "over_limit", _("over the self-service limit")
    OVER_DAILY_LIMIT = "over_daily_limit", _("over the daily limit")
    OVER_ADDRESS_LIMIT = "over_address_limit", _("over the daily limit of address changes")
    COUNTRY_CHANGED = "country_changed", _("the country changes or is unknown")
    OTHER_CURRENCY = "other_currency", _("another currency")
    STALE_IMPORT = "stale_import", _("not recently confirmed by the shop")
    RETURN = "return", _("every return is reviewed")
    LATE_RETURN = "late_return", _("a return after the return period")
    PROBLEM = "problem", _("every problem report is reviewed")
    DIGITAL_ITEM = "digital_item", _("it has a digital item or a gift card")

    # Doubts that an importer or a connector finds in the shop's data.
    UNKNOWN_PAYMENT = "unknown_payment", _("payment unknown")
    PAY_ON_DELIVERY = "pay_on_delivery", _("it may be payable on delivery")
    UNKNOWN_REFUNDS = "unknown_refunds", _("the export does not show refunds")
    UNREAD_REFUND = "unread_refund", _("the shop shows a refund that we cannot read")
    UNREAD_FULFILMENT = "unread_fulfilment", _("the shop shows signs that books have shipped")

    # Doubts that arise from comparing an update with the stored order.
    TOTAL_CHANGED = "total_changed", _("the total changed after the payment")
    SHOP_PENDING = "shop_pending", _("the shop reported it as pending, failed or on hold")
    UNVERIFIED_REFUND = "unverified_refund", _("a recorded refund may have moved no money")
    REFUNDS_DECREASED = "refunds_decreased", _("the shop's refund total went down")
    CONTRADICTED = "contradicted", _("an update contradicted the order and was not applied")
    LEGACY_IMPORT = "legacy_import", _("not imported again since the upgrade")
    RESTORED = "restored", _("a restored backup may lack its latest changes")

    # Doubts that concern only the value of single copies.
    UNEXPLAINED_DISCOUNT = "unexplained_discount", _("the books add up to more than the order")
    LINE_CHANGED = "line_changed", _("the shop removed copies that are in a return")
    SHOP_REFUND = "shop_refund", _("the shop may already have refunded these books")
    PARTLY_PAID = "partly_paid", _("the order was not paid in full")
    UNKNOWN_PRICE = "unknown_price", _("the price of a book is unknown")


# These last until an update states the payment again.
PAYMENT_DOUBTS = frozenset(
    {
        ReviewReason.UNKNOWN_PAYMENT,
        ReviewReason.PAY_ON_DELIVERY,
        ReviewReason.TOTAL_CHANGED,
        ReviewReason.SHOP_PENDING,
        ReviewReason.LEGACY_IMPORT,
    }
)
# These do not affect the refund of a whole order.
LINE_DOUBTS = frozenset({ReviewReason.UNEXPLAINED_DISCOUNT, ReviewReason.LINE_CHANGED})
# When one of these first appears, a refund that is already due may no longer be owed.
REFUND_HOLDING_DOUBTS = PAYMENT_DOUBTS | {ReviewReason.UNREAD_REFUND, ReviewReason.CONTRADICTED}
