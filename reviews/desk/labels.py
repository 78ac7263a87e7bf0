"""The names that staff read for the stored codes of tools and audit entries."""

from collections import defaultdict
from collections.abc import Mapping

from django.utils.text import capfirst
from django.utils.translation import gettext_lazy as _

from audit.models import AuditEntry
from bookstore.core.errors import RefusalCode
from bookstore.core.review_reasons import ReviewReason
from bookstore.models import Conflict, OrderImport, Refund

ACTION_LABELS: Mapping[str, object] = {
    # The tools, and the switch of the whole assistant
    "get_my_orders": _("Order look-up"),
    "check_refunds": _("Refund look-up"),
    "search_help": _("Help search"),
    "find_books": _("Book search"),
    "preview_cancellation": _("Cancellation"),
    "start_return": _("Return"),
    "report_problem": _("Problem report"),
    "change_address": _("Address change"),
    "withdraw_request": _("Withdrawal of a request"),
    "ask_human": _("Request for a person"),
    "unknown_tool": _("Unknown tool"),
    "assistant": _("The assistant"),
    # `AuditAction`
    "accept_return": _("Accept a return"),
    "answer_conversation": _("Answer a chat"),
    "app_call": _("Call from an app"),
    "approve_review": _("Approve a request"),
    "change_account": _("Change an account"),
    "change_article": _("Change a help article"),
    "change_group": _("Change a group"),
    "change_staff": _("Change a member of staff"),
    "chat_unanswered": _("Unanswered chat"),
    "claim_review": _("Claim a request"),
    "close_review": _("Close a request"),
    "confirm_address": _("Confirm an address change"),
    "confirm_cancellation": _("Confirm a cancellation"),
    "confirm_hand_over": _("Hand over to a person"),
    "confirm_item_cancellation": _("Confirm a cancellation of some books"),
    "confirm_problem": _("Confirm a problem report"),
    "confirm_return": _("Confirm a return"),
    "connect_app": _("Connect an app"),
    "correct_refund": _("Correct a payment"),
    "create_staff": _("Create a member of staff"),
    "decline_review": _("Decline a request"),
    "delete_old_chats": _("Delete old chats"),
    "delete_old_photos": _("Delete old photos"),
    "disconnect_app": _("Disconnect an app"),
    "dismiss_card": _("Dismiss a card"),
    "enrol_second_factor": _("Set up a second factor"),
    "erase_customer": _("Erase a customer"),
    "exchange_token": _("Exchange a token"),
    "export_audit": _("Export the audit trail"),
    "export_customer": _("Export a customer's data"),
    "export_to_do": _("Export the to-do list"),
    "hand_back": _("Hand back to the assistant"),
    "hold_refund": _("Hold a refund"),
    "import_orders": _("Import orders"),
    "import_products": _("Import products"),
    "mark_restored": _("Mark a restored backup"),
    "open_conflict": _("Open a conflict"),
    "receive_return": _("Receive a return"),
    "reconcile_refund": _("Match a refund with the shop's"),
    "renew_card": _("Renew a card"),
    "replace_card": _("Replace a card"),
    "report_refund_failed": _("Record a failed payment"),
    "report_refund_paid": _("Record a payment"),
    "report_shipped": _("Record a shipment"),
    "reprice_review": _("Recalculate a request"),
    "resend_webhook": _("Resend a webhook"),
    "reset_second_factor": _("Reset a second factor"),
    "resolve_conflict": _("Settle a conflict"),
    "retry_mail": _("Retry mail"),
    "retry_refund": _("Retry a refund"),
    "send_message": _("Send a message"),
    "send_shop_event": _("Send a change to the shop"),
    "set_policy": _("Set the policy"),
    "set_shop_writing": _("Switch writing to the shop"),
    "set_switch": _("Change a switch"),
    "settle_refund": _("Settle a refund"),
    "sign_in": _("Sign in"),
    "sync_orders": _("Fetch orders from the shop"),
    "tick_off": _("Complete a to-do item"),
    "transfer_chats": _("Transfer a guest's chats"),
    "turn": _("Turn"),
    "unclaim_review": _("Release a claim"),
    "update_order": _("Update an order"),
    "upsert_order": _("Receive an order"),
    "upsert_product": _("Receive a product"),
    "verify_audit": _("Verify the audit trail"),
    "verify_second_factor": _("Check a second factor"),
    "view_card": _("View a card"),
    "withdraw_erasure": _("Withdraw an erasure"),
    "withdraw_review": _("Withdraw a request"),
}
BUDGET_LABELS: Mapping[str, object] = {
    "model_rounds": _("model rounds"),
    "tool_calls": _("tool calls"),
    "tokens": _("tokens of a turn"),
    "time": _("time"),
    "daily_tokens": _("tokens of a day"),
}
RESULT_LABELS: Mapping[str, object] = {
    **dict(OrderImport.Status.choices),
    **dict(Refund.Status.choices),
    **BUDGET_LABELS,
    # `AuditResult`
    "accepted": _("accepted"),
    "address_changed": _("address changed"),
    "answered": _("answered"),
    "approved": _("approved"),
    "cancelled": _("cancelled"),
    "card": _("card shown"),
    "claimed": _("claimed"),
    "closed": _("closed"),
    "conflict": _("conflict"),
    "created": _("created"),
    "customer_told": _("customer told"),
    "deleted": _("deleted"),
    "dismissed": _("dismissed"),
    "done": _("done"),
    "erased": _("erased"),
    "first_approval": _("first of two approvals"),
    "handed_back": _("with the assistant"),
    "handed_over": _("waiting for a person"),
    "items_cancelled": _("books cancelled"),
    "off": _("off"),
    "on": _("on"),
    "overtaken": _("overtaken by the shop"),
    "received": _("books received"),
    "repeated": _("already recorded"),
    "repriced": _("amount changed"),
    "restored": _("restored"),
    "sent": _("sent"),
    "sent_to_review": _("sent to support"),
    "shipped": _("shipped"),
    "unchanged": _("unchanged"),
    "unclaimed": _("claim released"),
    "updated": _("updated"),
    "waiting": _("waiting"),
    "whole": _("intact"),
    # The first outcome of a tool call
    **dict.fromkeys(["orders", "refunds", "help", "products"], _("answered")),
    **dict.fromkeys(["no_help", "no_products", "not_found", "book_not_ordered"], _("not found")),
    **dict.fromkeys(["which_order", "which_book", "which_action"], _("asked the customer")),
    **dict.fromkeys(["not_offered", "nothing_eligible", "only_whole_orders"], _("not allowed")),
    "sign_in": _("not signed in"),
}
REASON_LABELS: Mapping[str, object] = {
    **dict(Conflict.Kind.choices),
    **dict(Conflict.Resolution.choices),
    **dict(ReviewReason.choices),
    **dict.fromkeys(["rate_limited", "too_many_cards"], _("over the rate limit")),
    **dict.fromkeys(["budget_spent", "daily_tokens"], _("over a budget")),
    **dict.fromkeys(["tool_off", "assistant_off"], _("switched off")),
    **dict.fromkeys(["tool_failed", "broke"], _("internal error")),
    **dict.fromkeys(["model_down", "model_busy", "model_loading"], _("model unavailable")),
    "bad_argument": _("invalid argument"),
    "bad_file": _("invalid file"),
    "insufficient_scope": _("outside the app's permissions"),
    "limiter_down": _("rate limiter unavailable"),
    "no_worker": _("no worker running"),
    "repeated_call": _("repeated call"),
    "timed_out": _("no answer in time"),
    "unknown_tool": _("Unknown tool"),
    "used": _("link already used"),
}


def get_action_label(code: str) -> str:
    """The agent worker may store any code, so an unknown one is returned unchanged."""
    return str(ACTION_LABELS.get(code, code))


def get_result_label(code: str) -> str:
    return str(RESULT_LABELS.get(code, code))


def get_reason_label(entry: AuditEntry) -> str:
    """Return the reason of `entry`. That of a refusal is the sentence that its user was shown."""
    is_refusal = entry.decision != AuditEntry.Decision.ALLOWED and entry.reason in RefusalCode
    if is_refusal and entry.reason != RefusalCode.RATE_LIMITED:
        details = defaultdict(lambda: "…", order=entry.order or "…")
        return f"“{str(RefusalCode(entry.reason).label) % details}”"
    return str(REASON_LABELS.get(entry.reason, entry.reason))


def describe_entry(entry: AuditEntry) -> str:
    action, result = get_action_label(entry.tool), get_result_label(entry.result)
    return capfirst(f"{action}: {result}" if result else action)
