"""Reads an order's payments and refunds from its transactions, in the presentment currency."""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from uuid import UUID

from bookstore.core.review_reasons import ReviewReason
from bookstore.integrations.connectors.protocol import RefundState, ShopRefund, parse_key
from bookstore.integrations.connectors.shopify.client import Node, parse_id

PAID_STATUSES = ("PAID", "PARTIALLY_REFUNDED", "REFUNDED")
UNPAID_STATUSES = ("VOIDED", "EXPIRED")
OPEN_RETURN_STATUSES = ("RETURN_REQUESTED", "IN_PROGRESS", "INSPECTION_COMPLETE")
# By transaction status. Any other, ERROR included, does not show whether money moved.
REFUND_STATES = {
    "SUCCESS": RefundState.PAID,
    "PENDING": RefundState.PENDING,
    "AWAITING_RESPONSE": RefundState.PENDING,
    "FAILURE": RefundState.FAILED,
}


def parse_money(money_bag: Node) -> Decimal:
    return Decimal(money_bag["presentmentMoney"]["amount"])


def sum_money(nodes: Iterable[Node], field: str = "amountSet") -> Decimal:
    return sum((parse_money(node[field]) for node in nodes), Decimal(0))


def get_transactions(order: Node, *kinds: str) -> list[Node]:
    return [each for each in order["transactions"] if each["kind"] in kinds]


def get_payments(order: Node) -> list[Node]:
    return _filter_successful(get_transactions(order, "SALE", "CAPTURE"))


def is_manual(transaction: Node) -> bool:
    """Whether Shopify only records the transaction, as for cash or a bank transfer."""
    return bool(transaction["manualPaymentGateway"]) or transaction["gateway"] in ("manual", "cash")


def has_dispute(order: Node) -> bool:
    """A chargeback returns money without a refund."""
    return any(dispute["status"] != "WON" for dispute in order["disputes"])


def parse_payment(order: Node, total: Decimal) -> tuple[Decimal | None, dict[ReviewReason, str]]:
    """The amount paid before refunds, if the evidence agrees, and the doubts about it."""
    change = sum_money(_filter_successful(get_transactions(order, "CHANGE")))
    paid = sum_money(get_payments(order)) - change
    if paid != parse_money(order["totalReceivedSet"]):
        return None, {ReviewReason.UNKNOWN_PAYMENT: "totalReceivedSet"}
    status = order["displayFinancialStatus"]
    if (status in PAID_STATUSES and paid >= total) or (status in UNPAID_STATUSES and not paid):
        return paid, {}
    # More may be captured or collected at any time.
    sales = get_transactions(order, "SALE")
    if any(is_manual(sale) and sale["status"] == "PENDING" for sale in sales):
        return paid, {ReviewReason.PAY_ON_DELIVERY: "transactions"}
    return paid, {ReviewReason.UNKNOWN_PAYMENT: "displayFinancialStatus"}


def parse_refunds(order: Node) -> list[ShopRefund]:
    """One for each refund with a payment id, and one for each other refund transaction.

    Shopify also records edits and cancellations as refunds, which have no transactions.
    """
    transactions = {each["id"]: each for each in get_transactions(order, "REFUND")}
    refunds = []
    for refund in order["refunds"]:
        if key := parse_key(refund["note"]):
            own_transactions = [transactions.pop(each["id"]) for each in refund["transactions"]]
            refunds.append(build_refund(refund["id"], own_transactions, key))
    # Shopify does not count an ERROR as refunded, and `find_refund_doubts` checks that.
    others = [each for each in transactions.values() if each["status"] != "ERROR"]
    return refunds + [build_refund(each["id"], [each]) for each in others]


def build_refund(
    refund_id: str, transactions: Sequence[Node], key: UUID | None = None
) -> ShopRefund:
    states = {_get_refund_state(each) for each in transactions}
    if states == {RefundState.PAID, RefundState.PENDING}:
        states = {RefundState.PENDING}
    state = states.pop() if len(states) == 1 else RefundState.UNVERIFIED
    counted = [each for each in transactions if each["status"] != "FAILURE"] or transactions
    return ShopRefund(parse_id(refund_id), sum_money(counted), state, key)


def find_refund_doubts(order: Node) -> dict[ReviewReason, str]:
    """Signs that money has gone back, or is about to, in a way that `parse_refunds` omits."""
    transactions = get_transactions(order, "REFUND")
    lowest = sum_money(_filter_successful(transactions))
    highest = sum_money(each for each in transactions if not has_failed(each))
    signs = {
        "totalRefundedSet": not lowest <= parse_money(order["totalRefundedSet"]) <= highest,
        "disputes": has_dispute(order),
        "returnStatus": order["returnStatus"] in OPEN_RETURN_STATUSES,
    }
    fields = [field for field, applies in signs.items() if applies]
    return {ReviewReason.UNREAD_REFUND: fields[0]} if fields else {}


def has_failed(transaction: Node) -> bool:
    return transaction["status"] in ("FAILURE", "ERROR")


def _get_refund_state(transaction: Node) -> RefundState:
    state = REFUND_STATES.get(transaction["status"], RefundState.UNVERIFIED)
    return RefundState.UNVERIFIED if state == RefundState.PAID and is_manual(transaction) else state


def _filter_successful(transactions: Iterable[Node]) -> list[Node]:
    return [each for each in transactions if each["status"] == "SUCCESS"]
