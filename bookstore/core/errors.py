"""Every refusal has a stable code, and its user-facing message is defined here."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from django.db import transaction
from django.db.models import TextChoices
from django.utils.translation import gettext_lazy as _

from audit.writer import Entry, write_entry


# fmt: off
class RefusalCode(TextChoices):
    # Orders
    ORDER_NOT_FOUND = "order_not_found", _("I can't find order %(order)s in your account.")
    ALREADY_CANCELLED = "already_cancelled", _("Order %(order)s is already cancelled.")
    ALREADY_SHIPPED = "already_shipped", _(
        "Order %(order)s has already shipped, so it can't be cancelled or redirected. "
        "You can return it within %(days)s days of delivery."
    )
    ALREADY_DELIVERED = "already_delivered", _(
        "Order %(order)s has been delivered, so it can't be cancelled or redirected. "
        "Books can be returned within %(days)s days of delivery."
    )
    UNDER_REVIEW = "under_review", _(
        "Order %(order)s is on hold while support looks at an earlier request."
    )
    NOT_PROCESSING = "not_processing", _(
        "Order %(order)s can't be changed here at the moment. Support can help."
    )
    NOT_SHIPPED = "not_shipped", _(
        "Order %(order)s has not shipped yet, so there is nothing to return. "
        "You can ask to cancel it instead."
    )
    NOT_DELIVERED = "not_delivered", _(
        "Order %(order)s is still on its way. You can return it within %(days)s days of delivery."
    )
    RETURN_WINDOW_CLOSED = "return_window_closed", _(
        "Order %(order)s was delivered more than %(days)s days ago, so it can't be returned here. "
        "Support can help if something is wrong with it."
    )
    ALREADY_RETURNED = "already_returned", _(
        "Every book of order %(order)s is already in a request, refunded or replaced."
    )
    NOT_RETURNABLE = "not_returnable", _(
        "Digital items and gift cards can't be returned. "
        "If one in order %(order)s does not work, you can report a problem."
    )
    NOTHING_SHIPPED = "nothing_shipped", _(
        "Those books of order %(order)s have not shipped yet, so there is no parcel to report. "
        "You can ask to cancel them instead."
    )
    NOT_OVERDUE = "not_overdue", _(
        "Order %(order)s is on its way and is not overdue. If it has not arrived two days after "
        "its expected date, report it then."
    )
    ALREADY_CLAIMED = "already_claimed", _(
        "Those books of order %(order)s are already in a request, or have been refunded or "
        "replaced. If something is still wrong, ask for a person."
    )
    BAD_BOOKS = "bad_books", _(
        "Choose at least one book, and no more copies than can still be returned."
    )
    BAD_CANCELLED_BOOKS = "bad_cancelled_books", _(
        "Choose at least one book, and only copies that have not shipped or been cancelled."
    )
    SINGLE_COPY = "single_copy", _(
        "Order %(order)s has only one book left. You can cancel the whole order instead."
    )
    REQUEST_PENDING = "request_pending", _(
        "Support is still looking at your request to cancel books from order %(order)s. "
        "You can withdraw it and choose again."
    )
    NOTHING_TO_WITHDRAW = "nothing_to_withdraw", _(
        "Order %(order)s has no request that can still be withdrawn."
    )
    SELECTION_DIFFERS = "selection_differs", _(
        "This card is for other copies. Make a new card for the ones that you want."
    )
    OFFER_CHANGED = "offer_changed", _(
        "The details of order %(order)s have changed. Please look at them again."
    )
    ILLEGAL_MOVE = "illegal_move", _("That is no longer possible, because the status has changed.")
    # Cards
    CARD_NOT_FOUND = "card_not_found", _("There is no such card.")
    USED = "used", _("This card has already been used.")
    EXPIRED = "expired", _("This card has expired. Renew it to go on.")
    REPLACED = "replaced", _(
        "The details have changed, so this card no longer applies. Nothing was done."
    )
    SHOP_UNREACHABLE = "shop_unreachable", _(
        "We could not check this order with the shop just now, so nothing was done. "
        "The new card sends your request to support."
    )
    INVALID_FORM = "invalid_form", _("Please correct the form.")
    # Reviews
    ALREADY_DECIDED = "already_decided", _("This request has already been decided.")
    NOT_SUPPORT = "not_support", _("Only support can do that.")
    OWN_ORDER = "own_order", _("You can't act as support on your own order.")
    OWN_REQUEST = "own_request", _("You started this request, so someone else must approve it.")
    ALREADY_APPROVED = "already_approved", _(
        "You have already approved this. A second agent must approve it too."
    )
    AMOUNT_CHANGED = "amount_changed", _("The amount has changed. Please look at it again.")
    AMOUNT_TOO_HIGH = "amount_too_high", _("That is more than can still be refunded on this order.")
    REASON_REQUIRED = "reason_required", _("Give the customer a reason.")
    NOT_RECEIVED = "not_received", _("A return is refunded once the books are back.")
    BOOKS_LEFT_OUT = "books_left_out", _(
        "Tell the customer why some of the books are not refunded."
    )
    WARNING_NOT_ACKNOWLEDGED = "warning_not_acknowledged", _(
        "Check each warning in the shop, and confirm that you have."
    )
    ZERO_NEEDS_REASON = "zero_needs_reason", _("Tell the customer why nothing is refunded.")
    PROBLEM_REQUIRED = "problem_required", _("Choose the problem and the remedy.")
    REMEDY_REQUIRED = "remedy_required", _("Choose a refund or a replacement.")
    LATE_NEEDS_REASON = "late_needs_reason", _("Say why this return is accepted late.")
    UNREAD_MESSAGE = "unread_message", _(
        "The customer has written since this page was loaded, so nothing was approved. "
        "Read the message first."
    )
    BOOKS_CHANGED = "books_changed", _(
        "You changed the copies, so nothing was approved. Check the new refund."
    )
    # The shop
    CONTRADICTED = "contradicted", _(
        "This can't be true of the order that we know, so it was not applied. "
        "Requests on the order need review until an update is accepted."
    )
    PAYMENT_NOT_FOUND = "payment_not_found", _("We have asked for no such payment.")
    WRONG_AMOUNT = "wrong_amount", _(
        "This refund is for %(amount)s. Report another sum in the order's total."
    )
    ALREADY_PAID = "already_paid", _(
        "This refund is already recorded as paid. Do not pay it again."
    )
    CONFIRMED_BY_SHOP = "confirmed_by_shop", _(
        "The shop has confirmed this payment, so it can't be corrected here."
    )
    FAILURE_REPORTED = "failure_reported", _(
        "The shop has reported a failed refund on this order, so it can't be corrected here. "
        "Follow that conflict."
    )
    CORRECTION_NEEDS_REASON = "correction_needs_reason", _("Say what went wrong.")
    # Erasure
    STAFF_ACCOUNT = "staff_account", _(
        "This is a staff account, by which the trail names who approved what."
    )
    NO_ERASURE_WAITING = "no_erasure_waiting", _("No erasure of this customer is waiting.")
    # Chat
    OWN_CONVERSATION = "own_conversation", _("You can't answer your own conversation.")
    NOT_HANDED_OVER = "not_handed_over", _(
        "This conversation is back with the assistant, so nothing was sent."
    )
    CONVERSATION_NOT_FOUND = "conversation_not_found", _("There is no such conversation.")
    TURN_NOT_FOUND = "turn_not_found", _("There is no such message.")
    NO_REPLY_TO_RATE = "no_reply_to_rate", _("This message has no reply to rate.")
    EMPTY_MESSAGE = "empty_message", _("Type a message first.")
    MESSAGE_TOO_LONG = "message_too_long", _("A message can have up to %(limit)s characters.")
    BAD_CHARACTERS = "bad_characters", _("The message contains characters that can't be stored.")
    TURN_RUNNING = "turn_running", _(
        "I'm still working on your last message. Send this one in a moment."
    )
    KEY_REUSED = "key_reused", _("That idempotency key was already used for another message.")
    RATE_LIMITED = "rate_limited", _(
        "That is too many messages. Please try again in %(seconds)s seconds."
    )
# fmt: on


class Refusal(Exception):
    """A request that the rules do not allow. Nothing has changed."""

    def __init__(self, code: RefusalCode, **details: object) -> None:
        super().__init__(code)
        self.code = code
        self.details = details

    @property
    def message(self) -> str:
        return self.code.label % self.details


@contextmanager
def audit_change(entry: Entry) -> Iterator[Entry]:
    """Commit a change together with its audit entry, which the block may fill in.

    A refusal rolls back the block and is recorded as denied. A caller that has a transaction of its
    own must catch the refusal inside it, or that record is rolled back too.
    """
    try:
        with transaction.atomic():
            yield entry
            write_entry(entry)
    except Refusal as refusal:
        write_entry(
            replace(entry, decision="denied", reason=refusal.code, result="", approved_by=[])
        )
        raise
