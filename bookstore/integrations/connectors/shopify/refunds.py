"""Pays a refund through the order's original payments, exactly once."""

from decimal import Decimal

from bookstore.core.action_kinds import ActionKind
from bookstore.integrations.connectors.protocol import (
    Operation,
    OutcomeUnknown,
    RefundState,
    ShopRefund,
    Unsupported,
)
from bookstore.integrations.connectors.shopify import documents, payments
from bookstore.integrations.connectors.shopify.client import (
    Node,
    ShopifyClient,
    build_refusal,
    parse_id,
)


def send_refund(client: ShopifyClient, operation: Operation) -> ShopRefund:
    order = operation.order.raw
    if payments.has_dispute(order):
        raise Unsupported("The payment is disputed, so the bank may already have returned it.")
    refund_input = {
        "orderId": order["id"],
        "currency": order["presentmentCurrencyCode"],
        # The note identifies the payment after the idempotency key has expired.
        "note": f"Bookstore Assistant payment {operation.key}",
        "notify": False,
        "refundLineItems": _build_refund_lines(operation),
        # Without transactions, Shopify records a refund and moves no money.
        "transactions": _allocate_amount(order, operation.amount),
    }
    # The key does not depend on the amount, so Shopify rejects a second amount for one payment.
    variables = {"input": refund_input, "key": str(operation.key)}
    payload = client.fetch_payload(documents.REFUND, variables)
    if refund := payload["refund"]:
        return payments.build_refund(refund["id"], refund["transactions"]["nodes"], operation.key)
    refusal = build_refusal(payload["userErrors"])
    # `UserError` has no code. These messages mean that another request has used the key.
    is_key_in_use = any(text in str(refusal).lower() for text in ("idempoten", "in progress"))
    if is_key_in_use or not payload["userErrors"]:
        raise OutcomeUnknown(str(refusal))
    raise refusal


def _allocate_amount(order: Node, amount: Decimal) -> list[Node]:
    """Split `amount` among the payments, up to the unrefunded part of each.

    `suggestedRefund` is not used: it prices the remaining lines, and a cancellation leaves none.
    """
    refunds = [
        each for each in payments.get_transactions(order, "REFUND") if not payments.has_failed(each)
    ]
    parent_ids = [(refund["parentTransaction"] or {}).get("id") for refund in refunds]
    # Gift cards come first, so that a partial refund does not turn their balance into cash.
    sources = sorted(payments.get_payments(order), key=lambda each: each["gateway"] != "gift_card")
    if not {source["id"] for source in sources}.issuperset(parent_ids):
        raise Unsupported("An earlier refund belongs to none of the order's payments.")

    transactions, remaining = [], amount
    for source in sources:
        refunded = payments.sum_money(
            refund for refund in refunds if refund["parentTransaction"]["id"] == source["id"]
        )
        share = min(payments.parse_money(source["amountSet"]) - refunded, remaining)
        if share <= 0:
            continue
        if payments.is_manual(source):
            raise Unsupported("The order was paid by a manual method, which Shopify cannot refund.")
        remaining -= share
        transactions.append(
            {
                "orderId": order["id"],
                "parentId": source["id"],
                "gateway": source["gateway"],
                "kind": "REFUND",
                "amount": f"{share:.2f}",
            }
        )
    if remaining or not transactions:
        raise Unsupported(f"Only {amount - remaining:.2f} of {amount:.2f} is left to refund.")
    return transactions


def _build_refund_lines(operation: Operation) -> list[Node]:
    """The copies to name, for Shopify's sales and tax reports. They do not affect the amount."""
    order = operation.order.raw
    current = {parse_id(item["id"]): item["currentQuantity"] for item in order["lineItems"]}
    can_name_copies = (
        # A cancellation or an edit has already taken its copies out of the order.
        operation.refund_kind in (ActionKind.RETURN, ActionKind.PROBLEM)
        # Shopify might otherwise take an unshipped copy instead of the returned one.
        and order["displayFulfillmentStatus"] == "FULFILLED"
        # A failed attempt may have named the same copies.
        and all(each.state == RefundState.PAID for each in operation.order.refunds if each.key)
        and all(line.quantity <= current.get(line.external_id, 0) for line in operation.lines)
    )
    return [
        {
            "lineItemId": f"gid://shopify/LineItem/{line.external_id}",
            "quantity": line.quantity,
            "restockType": "NO_RESTOCK",
        }
        for line in operation.lines
        if can_name_copies
    ]
