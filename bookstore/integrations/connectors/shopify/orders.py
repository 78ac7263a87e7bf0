"""Maps a Shopify order, with its connections completed, to a ShopOrder. No I/O here."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime
from decimal import Decimal

from bookstore.core.money import price_copies
from bookstore.core.review_reasons import ReviewReason
from bookstore.integrations.connectors.protocol import (
    RefundState,
    ShopOrder,
    ShopRefund,
    UnreadableOrder,
)
from bookstore.integrations.connectors.shopify import payments
from bookstore.integrations.connectors.shopify.client import Node, parse_id
from bookstore.integrations.connectors.shopify.payments import parse_money, sum_money
from bookstore.integrations.connectors.validation import MALFORMED_DATA_ERRORS
from bookstore.integrations.updates import (
    LineUpdate,
    OrderUpdate,
    ShipmentUpdate,
    parse_currency_code,
    parse_order_number,
)

# A fulfillment service has the order, and may ship it at any time.
SUBMITTED_STATUSES = ("SUBMITTED", "ACCEPTED", "CANCELLATION_REQUESTED", "CANCELLATION_REJECTED")
STARTED_STATUSES = ("IN_PROGRESS", "PENDING_FULFILLMENT", "PARTIALLY_FULFILLED", "FULFILLED")
VOID_FULFILLMENT_STATUSES = ("CANCELLED", "ERROR", "FAILURE")


def parse_order(order: Node, shop: Node) -> ShopOrder | UnreadableOrder:
    try:
        return _build_order(order, shop)
    except ValueError as error:
        return UnreadableOrder(parse_id(order["id"]), f"{order['name']}: {error}")
    except KeyError as error:
        reason = f"{order['name']}: {error} is referenced but was not returned."
        return UnreadableOrder(parse_id(order["id"]), reason)
    except MALFORMED_DATA_ERRORS as error:
        reason = f"{order['name']}: its data has an unexpected form ({type(error).__name__})."
        return UnreadableOrder(parse_id(order["id"]), reason)


def get_open_fulfillment_orders(order: Node) -> list[Node]:
    return [
        each for each in order["fulfillmentOrders"] if each["status"] not in ("CLOSED", "CANCELLED")
    ]


def is_being_fulfilled(order: Node) -> bool:
    """Whether copies that are in no shipment may have left, or can no longer be stopped."""
    statuses = {each["status"] for each in order["fulfillments"]} - {*VOID_FULFILLMENT_STATUSES}
    open_orders = get_open_fulfillment_orders(order)
    progress = {order["displayFulfillmentStatus"], *(each["status"] for each in open_orders)}
    return (
        bool(statuses - {"SUCCESS"})
        or any(each["requestStatus"] in SUBMITTED_STATUSES for each in open_orders)
        or not (statuses or progress.isdisjoint(STARTED_STATUSES))
    )


def parse_address(address: Node | None) -> dict[str, str]:
    if not address or not address["address1"]:
        return {}
    return {
        "name": address["name"] or "",
        "street": _join_parts(", ", address["address1"], address["address2"]),
        "city": _join_parts(", ", address["city"], address["province"]),
        "postcode": address["zip"] or "",
        "country": address["countryCodeV2"] or "",
    }


def _build_order(order: Node, shop: Node) -> ShopOrder:
    # These are plain lists, which cannot be paged.
    for field in ("transactions", "fulfillments"):
        if (count := order[f"{field}Count"]) and count["count"] > len(order[field]):
            raise ValueError(f"Shopify returned {len(order[field])} of {count['count']} {field}.")
    refunds = payments.parse_refunds(order)
    fulfillments = [each for each in order["fulfillments"] if each["status"] == "SUCCESS"]
    total, shipping_total, lines_by_id = _build_lines(order, fulfillments, refunds)
    paid, doubts = payments.parse_payment(order, total)
    doubts |= payments.find_refund_doubts(order)

    status = "processing"
    if order["cancelledAt"]:
        status = "cancelled"
    else:
        if order["displayFinancialStatus"] in payments.UNPAID_STATUSES:
            status = "pending"
        doubts |= _find_fulfillment_doubts(order)
        if not lines_by_id:
            # An update without lines preserves the stored ones, which no longer exist.
            doubts[ReviewReason.TOTAL_CHANGED] = "lineItems"

    customer, address = order["customer"] or {}, parse_address(order["shippingAddress"])
    email = (order["email"] or "").strip().lower()
    name = _join_parts(" ", customer.get("firstName"), customer.get("lastName"))
    update = OrderUpdate(
        number=parse_order_number(order["name"]),
        email=email,
        name=name or address.get("name", ""),
        status=status,
        currency=parse_currency_code(order["presentmentCurrencyCode"]),
        total=total,
        shipping_total=shipping_total,
        paid=paid,
        placed_at=datetime.fromisoformat(order["processedAt"]),
        address=address,
        lines=list(lines_by_id.values()),
        shipments=_build_shipments(fulfillments, list(lines_by_id)),
        doubts=doubts,
    )
    return ShopOrder(
        external_id=parse_id(order["id"]),
        update=update,
        line_ids=list(map(parse_id, lines_by_id)),
        refunds=refunds,
        customer_external_id=_find_verified_customer_id(customer, email, shop),
        raw=order,
    )


def _find_fulfillment_doubts(order: Node) -> dict[ReviewReason, str]:
    doubts = {}
    if is_being_fulfilled(order):
        doubts[ReviewReason.UNREAD_FULFILMENT] = "fulfillmentOrders"
    holds = [
        hold for each in get_open_fulfillment_orders(order) for hold in each["fulfillmentHolds"]
    ]
    if not all(hold["heldByRequestingApp"] for hold in holds):
        doubts[ReviewReason.SHOP_PENDING] = "fulfillmentHolds"
    return doubts


def _find_verified_customer_id(customer: Node, email: str, shop: Node) -> str:
    """Return "" unless whoever signs in as `customer` has shown that they own `email`.

    `verifiedEmail` alone proves nothing, since it defaults to true. Legacy accounts let anyone
    register an unused address with a password, while current ones sign in by an e-mailed code.
    """
    account_email = (customer.get("defaultEmailAddress") or {}).get("emailAddress", "").lower()
    is_verified = (
        shop["customerAccountsV2"]["customerAccountsVersion"] == "NEW_CUSTOMER_ACCOUNTS"
        and customer.get("verifiedEmail")
        and account_email == email != ""
    )
    return parse_id(customer["id"]) if is_verified else ""


def _build_lines(
    order: Node, fulfillments: Sequence[Node], refunds: Sequence[ShopRefund]
) -> tuple[Decimal, Decimal | None, dict[str, LineUpdate]]:
    """The order's total, its shipping total and its lines by id, without removed copies.

    Shopify's amounts and `quantity` include every copy ever ordered. `currentQuantity` excludes
    refunded copies, removed ones, and all that a cancellation restocked.
    """

    def add_tax(amount: Decimal, node: Node) -> Decimal:
        return (
            amount if order["taxesIncluded"] else amount + sum_money(node["taxLines"], "priceSet")
        )

    def price_item(item: Node) -> Decimal:
        discount = sum_money(item["discountAllocations"], "allocatedAmountSet")
        return add_tax(parse_money(item["originalTotalSet"]) - discount, item)

    prices = {item["id"]: price_item(item) for item in order["lineItems"]}
    shipping = sum(
        (add_tax(parse_money(each["discountedPriceSet"]), each) for each in order["shippingLines"]),
        Decimal(0),
    )
    total = parse_money(order["totalPriceSet"])
    # Otherwise the total has a part that these fields do not attribute, such as duties.
    is_priced = sum(prices.values()) + shipping == total

    shipped = _count_copies(line for each in fulfillments for line in each["fulfillmentLineItems"])
    refunded, unpaid = _count_refunded_copies(order, refunds)
    lines = {}
    for item in order["lineItems"]:
        item_id, quantity, price = item["id"], item["quantity"], prices[item["id"]]
        removed_count, refunded_count = 0, refunded[item_id]
        if not order["cancelledAt"]:
            inactive_count = quantity - item["currentQuantity"]
            removed_count = max(
                min(inactive_count - refunded_count, quantity - shipped[item_id]), 0
            )
            refunded_count = inactive_count - removed_count
        if removed_count and is_priced:
            removed_value = price_copies(price, quantity, 0, removed_count)
            price, total = price - removed_value, total - removed_value
        if quantity > removed_count:
            lines[item_id] = LineUpdate(
                item["name"],
                quantity - removed_count,
                price if is_priced else None,
                item["sku"] or "",
                type=_get_line_type(item),
                refunded_quantity=min(max(refunded_count - unpaid[item_id], 0), quantity),
            )
    return total, shipping if is_priced else None, lines


def _count_refunded_copies(
    order: Node, refunds: Sequence[ShopRefund]
) -> tuple[Counter[str], Counter[str]]:
    """By line id, the refunded or returned copies, and those in unpaid refunds of ours."""
    unpaid_ids = {
        each.external_id for each in refunds if each.key and each.state != RefundState.PAID
    }
    refunded, unpaid = Counter[str](), Counter[str]()
    for refund in order["refunds"]:
        lines = refund["refundLineItems"]
        refunded += _count_copies(
            line for line in lines if refund["transactions"] or line["restockType"] == "RETURN"
        )
        if parse_id(refund["id"]) in unpaid_ids:
            unpaid += _count_copies(lines)
    return refunded, unpaid


def _count_copies(lines: Iterable[Node]) -> Counter[str]:
    counts = Counter[str]()
    for line in lines:
        counts[line["lineItem"]["id"]] += line["quantity"] or 0
    return +counts


def _get_line_type(item: Node) -> str:
    if item["isGiftCard"]:
        return "gift_card"
    return "physical" if item["requiresShipping"] else "digital"


def _build_shipments(fulfillments: Sequence[Node], line_ids: Sequence[str]) -> list[ShipmentUpdate]:
    indexes = {line_id: index for index, line_id in enumerate(line_ids)}
    shipments = []
    for fulfillment in fulfillments:
        tracking: Node = next(iter(fulfillment["trackingInfo"]), {})
        delivered_at = fulfillment["deliveredAt"]
        if not fulfillment["requiresShipping"]:
            delivered_at = delivered_at or fulfillment["createdAt"]
        elif fulfillment["displayStatus"] in ("DELIVERED", "PICKED_UP"):
            delivered_at = delivered_at or fulfillment["updatedAt"]
        if not (counts := _count_copies(fulfillment["fulfillmentLineItems"])):
            raise ValueError("A fulfillment lists no copies.")
        shipment = ShipmentUpdate(
            carrier=tracking.get("company") or "",
            tracking_number=tracking.get("number") or "",
            tracking_url=tracking.get("url") or "",
            shipped_at=_parse_time(fulfillment["createdAt"]),
            expected_at=_parse_time(fulfillment["estimatedDeliveryAt"]),
            delivered_at=_parse_time(delivered_at),
            lines=tuple((indexes[line_id], count) for line_id, count in counts.items()),
        )
        shipments.append(shipment)
    return shipments


def _parse_time(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None


def _join_parts(separator: str, *parts: str | None) -> str:
    return separator.join(filter(None, parts))
