"""The fake Shopify's orders. Each record is a dictionary in the shape of its GraphQL type."""

from datetime import UTC, datetime
from decimal import Decimal
from itertools import count

from graphql import GraphQLError

MAX_PAGE_SIZE = 250
RECORD_NUMBERS = count(5_000_000_001)


def create_id(type_name):
    return f"gid://shopify/{type_name}/{next(RECORD_NUMBERS)}"


def format_time(time=None):
    return (time or datetime.now(UTC)).strftime("%Y-%m-%dT%H:%M:%SZ")


def build_money(amount):
    """The shop's own currency has other amounts, so reading it by mistake fails a test."""
    amount = Decimal(amount)
    return {"presentmentMoney": {"amount": str(amount)}, "shopMoney": {"amount": str(amount * 3)}}


def get_amount(transaction):
    return Decimal(transaction["amountSet"]["presentmentMoney"]["amount"])


def build_connection(nodes):
    """A resolver that pages through the list `nodes`."""

    def resolve(info, first, after=None, **arguments):
        if first > MAX_PAGE_SIZE:
            raise GraphQLError(f"first cannot exceed {MAX_PAGE_SIZE}")
        start = int(after or 0)
        page_info = {"hasNextPage": start + first < len(nodes), "endCursor": str(start + first)}
        return {"nodes": nodes[start : start + first], "pageInfo": page_info}

    return resolve


def build_address(address1, city, countryCode, firstName, lastName, **parts):
    provinces = {"OR": "Oregon", "ME": "Maine"}
    return parts | {
        "name": f"{firstName} {lastName}".strip(),
        "address1": address1,
        "city": city,
        "province": provinces.get(parts.get("provinceCode")),
        "countryCodeV2": countryCode,
    }


class FakeOrder:
    """`fields` has the stored values of the Order type, and overrides the derived ones."""

    def __init__(self, number, email):
        self.id = create_id("Order")
        self.lines, self.shipping_lines, self.transactions = [], [], []
        self.fulfillments, self.refunds, self.fulfillment_orders = [], [], []
        self.total = Decimal(0)
        # The status that the gateway gives to each new refund transaction.
        self.refund_status = "SUCCESS"
        self.fields = {
            "name": f"#{number}",
            "email": email,
            "processedAt": format_time(),
            "updatedAt": format_time(),
            "cancelledAt": None,
            "presentmentCurrencyCode": "TRY",
            "taxesIncluded": True,
            "returnStatus": "NO_RETURN",
            "disputes": [],
            "customer": {
                "id": create_id("Customer"),
                "firstName": "Ada",
                "lastName": "Yılmaz",
                "verifiedEmail": True,
                "defaultEmailAddress": {"emailAddress": email},
            },
            "shippingAddress": build_address(
                "Moda Caddesi 1", "İstanbul", "TR", "Ada", "Yılmaz", zip="34710", phone="+905550001"
            ),
        }
        self.add_fulfillment_order()

    def mark_updated(self):
        self.fields["updatedAt"] = format_time()

    def add_line(self, title, quantity, price, discount=0, tax=0, **fields):
        """`price` is for one copy. `discount` and `tax` are for the whole line."""
        line = {
            "id": create_id("LineItem"),
            "name": title,
            "sku": title.upper().replace(" ", "-"),
            "quantity": quantity,
            "currentQuantity": quantity,
            "requiresShipping": True,
            "isGiftCard": False,
            "originalTotalSet": build_money(Decimal(price) * quantity),
            "discountAllocations": [{"allocatedAmountSet": build_money(discount)}] * bool(discount),
            "taxLines": self._charge(Decimal(price) * quantity - Decimal(discount), tax),
        }
        self.lines.append(line | fields)
        return self.lines[-1]

    def add_shipping(self, price, tax=0):
        line = {"discountedPriceSet": build_money(price), "taxLines": self._charge(price, tax)}
        self.shipping_lines.append(line)

    def _charge(self, amount, tax):
        self.total += Decimal(amount) + (0 if self.fields["taxesIncluded"] else Decimal(tax))
        return [{"priceSet": build_money(tax)}]

    def add_transaction(self, kind, amount, status="SUCCESS", gateway="card", parent=None):
        transaction = {
            "id": create_id("OrderTransaction"),
            "kind": kind,
            "status": status,
            "gateway": gateway,
            "manualPaymentGateway": gateway in ("Bank Deposit", "Cash on Delivery (COD)"),
            "amountSet": build_money(amount),
            "parentTransaction": parent,
        }
        self.transactions.append(transaction)
        return transaction

    def add_fulfillment_order(self):
        record = {"status": "OPEN", "requestStatus": "UNSUBMITTED", "fulfillmentHolds": []}
        self.fulfillment_orders.append(record | {"id": create_id("FulfillmentOrder")})
        return self.fulfillment_orders[-1]

    def add_hold(self, fulfillment_order, handle, *, is_ours):
        hold = {"id": create_id("FulfillmentHold"), "handle": handle}
        fulfillment_order["fulfillmentHolds"].append(hold | {"heldByRequestingApp": is_ours})
        fulfillment_order["status"] = "ON_HOLD"

    def add_refund(self, payments=(), copies=(), note=None, restock_type="CANCEL"):
        """`payments` has (parent transaction, amount) pairs, and `copies` (line, count) pairs.

        An edit and a cancellation also create a refund, with no payments.
        """
        transactions = [
            self.add_transaction("REFUND", amount, self.refund_status, parent["gateway"], parent)
            for parent, amount in payments
        ]
        for line, quantity in copies:
            line["currentQuantity"] -= quantity
        lines = [
            {"lineItem": line, "quantity": n, "restockType": restock_type} for line, n in copies
        ]
        refund = {
            "id": create_id("Refund"),
            "note": note,
            "refundLineItems": build_connection(lines),
            "transactions": build_connection(transactions),
        }
        self.refunds.append(refund)
        self.mark_updated()
        return refund

    def add_fulfillment(self, copies, tracking_number="TRACK1", **fields):
        lines = [{"lineItem": line, "quantity": quantity} for line, quantity in copies]
        url = f"https://carrier.test/{tracking_number}"
        fulfillment = {
            "id": create_id("Fulfillment"),
            "status": "SUCCESS",
            "displayStatus": "FULFILLED",
            "requiresShipping": True,
            "createdAt": format_time(),
            "updatedAt": format_time(),
            "trackingInfo": [{"company": "Yurtiçi", "number": tracking_number, "url": url}],
            "fulfillmentLineItems": build_connection(lines),
            "lines": lines,
        }
        self.fulfillments.append(fulfillment | fields)
        status = "IN_PROGRESS" if self.get_unfulfilled_copies() else "CLOSED"
        for fulfillment_order in self.fulfillment_orders if "status" not in fields else ():
            fulfillment_order.update(status=status, fulfillmentHolds=[])
        self.mark_updated()

    def cancel(self):
        self.add_refund(copies=self.get_unfulfilled_copies())
        self.fields["cancelledAt"] = format_time()
        for fulfillment_order in self.fulfillment_orders:
            fulfillment_order.update(status="CLOSED", fulfillmentHolds=[])

    def count_unfulfilled(self, line):
        shipped = [each["lines"] for each in self.fulfillments if each["status"] == "SUCCESS"]
        count = sum(
            each["quantity"] for lines in shipped for each in lines if each["lineItem"] is line
        )
        return max(line["currentQuantity"] - count, 0)

    def get_unfulfilled_copies(self):
        return [(line, n) for line in self.lines if (n := self.count_unfulfilled(line))]

    def get_amounts(self, *kinds):
        successful = [each for each in self.transactions if each["status"] == "SUCCESS"]
        return [get_amount(each) for each in successful if each["kind"] in kinds]

    def build_node(self):
        received = sum(self.get_amounts("SALE", "CAPTURE"))
        refunded = sum(self.get_amounts("REFUND"))
        financial_status = "PAID" if received else "PENDING"
        if refunded:
            financial_status = "REFUNDED" if refunded == received else "PARTIALLY_REFUNDED"
        fulfillment_status = "UNFULFILLED"
        if any(each["status"] == "SUCCESS" for each in self.fulfillments):
            is_partial = self.get_unfulfilled_copies()
            fulfillment_status = "PARTIALLY_FULFILLED" if is_partial else "FULFILLED"
        elif all(each["status"] == "ON_HOLD" for each in self.fulfillment_orders):
            fulfillment_status = "ON_HOLD"
        return {
            "id": self.id,
            "displayFinancialStatus": financial_status,
            "displayFulfillmentStatus": fulfillment_status,
            "totalPriceSet": build_money(self.total),
            "totalReceivedSet": build_money(received),
            "totalRefundedSet": build_money(refunded),
            "transactions": self.transactions,
            "transactionsCount": {"count": len(self.transactions)},
            "fulfillments": self.fulfillments,
            "fulfillmentsCount": {"count": len(self.fulfillments)},
            "refunds": self.refunds,
            "lineItems": build_connection(self.lines),
            "shippingLines": build_connection(self.shipping_lines),
            "fulfillmentOrders": build_connection(self.fulfillment_orders),
        } | self.fields
