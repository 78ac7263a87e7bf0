"""A stateful WooCommerce, with the behaviour of version 11.4 that can lose money or orders."""

import base64
import hmac
import html
import json
import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import count
from urllib.parse import urlencode

from oauthlib import oauth1
from oauthlib.oauth1.rfc5849.utils import parse_authorization_header

from tests.bookstore.integrations.connectors.fake_platform import FakePlatform, OrderState, Response

PREFIX = "/wp-json/wc/v3/"
KEY, SECRET = "ck_test", "cs_test"
TAX_RATES = {"TR": Decimal("0.10")}
STATES = {"TR": {"TR06": "Ankara", "TR34": "&#304;stanbul", "TR35": "&#304;zmir"}}
GATEWAYS = {"card": ["products", "refunds"], "bacs": ["products"], "cod": ["products"]}
ADDRESS = {
    **{"first_name": "Ada", "last_name": "Lovelace", "company": "", "address_1": "Moda Cd. 1"},
    **{"address_2": "", "city": "Kadıköy", "state": "TR34", "postcode": "34710", "country": "TR"},
}


def format_time(age=timedelta(0)):
    """Whole seconds, and no zone."""
    return f"{datetime.now(UTC) - age:%Y-%m-%dT%H:%M:%S}"


def split_tax(amount):
    net = round(Decimal(amount) / (1 + TAX_RATES["TR"]), 2)
    return net, amount - net


def build_error(status, code, message):
    return Response({"code": code, "message": message, "data": {"status": status}}, status)


def set_metadata(row, key, value):
    row["meta_data"] = [item for item in row["meta_data"] if item["key"] != key]
    row["meta_data"].append({"key": key, "value": value})


class FakeWooCommerce(FakePlatform):
    name = "woocommerce"

    def __init__(self):
        super().__init__()
        self.orders, self.products, self.webhooks = {}, {}, {}
        # By order id.
        self.refunds, self.fulfillments, self.payments = {}, {}, {}
        # By order id: "refuse", or "crash" for a PHP process that dies once the gateway has paid.
        self.gateway_faults = {}
        self.tax_rates, self.permission = dict(TAX_RATES), "read_write"
        self._ids, self._ids_by_number = count(10), {}

    def get_variables(self):
        return {
            "BOOKSTORE_WOOCOMMERCE_URL": self.url,
            "BOOKSTORE_WOOCOMMERCE_KEY": KEY,
            "BOOKSTORE_WOOCOMMERCE_SECRET": SECRET,
        }

    def classify_request(self, request):
        if not request.path.startswith(f"{PREFIX}orders"):
            return "other"
        if request.method == "GET":
            return "read"
        body = json.loads(request.body)
        if request.method == "POST":
            return "refund" if body.get("api_refund", True) else "remove"
        operations = {"on-hold": "hold", "processing": "release", "cancelled": "cancel"}
        return operations.get(body.get("status"), "address")

    def build_throttled_response(self):
        return Response("Too many requests", 429, {"Retry-After": 0})

    def handle_request(self, request):
        if not self._is_authenticated(request):
            return build_error(401, "woocommerce_rest_authentication_error", "Invalid signature.")
        path = request.path.removeprefix(PREFIX)
        body = json.loads(request.body) if request.body else {}
        response = self._route_request(request.method, path.split("/"), request.query, body)
        if response and response.status == 200 and (fields := request.query.get("_fields")):
            rows = response.body if isinstance(response.body, list) else [response.body]
            rows = [{name: row[name] for name in fields.split(",") if name in row} for row in rows]
            response.body = rows if isinstance(response.body, list) else rows[0]
        return response

    def _is_authenticated(self, request):
        """Over http only OAuth 1.0a works, and Basic authentication does not."""
        header = request.headers.get("Authorization", "")
        if self.url.startswith("https:"):
            return header == f"Basic {base64.b64encode(f'{KEY}:{SECRET}'.encode()).decode()}"
        if not header.startswith("OAuth ") or not self.permission:
            return False
        values = dict(parse_authorization_header(header))
        signer = oauth1.Client(KEY, SECRET, signature_method=values["oauth_signature_method"])
        signer.nonce, signer.timestamp = values["oauth_nonce"], values["oauth_timestamp"]
        url = f"{self.url}{request.path}?{urlencode(request.query)}"
        is_signed = signer.sign(url, request.method)[1]["Authorization"] == header
        return is_signed and (request.method == "GET" or self.permission == "read_write")

    def _route_request(self, method, parts, query, body):
        tables = {"orders": self.orders, "products": self.products, "webhooks": self.webhooks}
        if len(parts) > 1 and parts[0] in tables and int(parts[1]) not in tables[parts[0]]:
            return build_error(404, "woocommerce_rest_invalid_id", "Invalid ID.")
        match method, *parts:
            case "GET", "orders" | "products" | "webhooks" as name:
                rows = tables[name].values()
                return self._list_rows([row for row in rows if not row.get("parent_id")], query)
            case "GET", name, row_id if name in tables:
                return Response(tables[name][int(row_id)])
            case "GET", "products", row_id, "variations":
                rows = [row for row in self.products.values() if row["parent_id"] == int(row_id)]
                return self._list_rows(rows, query)
            case "GET", "orders", row_id, "refunds":
                return self._list_rows(self.refunds[int(row_id)], query)
            case "GET", "orders", row_id, "fulfillments" if self.fulfillments is not None:
                return Response(self.fulfillments[int(row_id)])
            case "PUT", "orders", row_id:
                return Response(self.update_order(self.orders[int(row_id)], body))
            case "POST", "orders", row_id, "refunds":
                return self.create_refund(self.orders[int(row_id)], body)
            case "POST", "webhooks":
                row_id = next(self._ids)
                self.webhooks[row_id] = body | {"id": row_id}
                return Response(self.webhooks[row_id], 201)
            case "PUT", "webhooks", row_id:
                self.webhooks[int(row_id)] |= body
                return Response(self.webhooks[int(row_id)])
            case "GET", "payment_gateways":
                return Response([{"id": key, "method_supports": v} for key, v in GATEWAYS.items()])
            case "GET", "data", "currencies", "current":
                return Response({"code": "TRY"})
            case "GET", "data", "countries", code:
                states = STATES.get(code, {}).items()
                return Response({"states": [{"code": key, "name": name} for key, name in states]})
        return build_error(404, "rest_no_route", "No route was found.")

    def _list_rows(self, rows, query):
        if (size := int(query.get("per_page", 10))) > 100:
            return build_error(400, "rest_invalid_param", "Invalid parameter(s): per_page")
        rows = [row for row in rows if row.get("status") != "trash"]
        if since := query.get("modified_after"):
            # Otherwise the time is the shop's own, here three hours ahead.
            offset = timedelta(hours=0 if query.get("dates_are_gmt") == "true" else 3)
            since = (datetime.fromisoformat(since) - offset).isoformat()
            rows = [row for row in rows if row["date_modified_gmt"] > since]
        if include := query.get("include"):
            rows = [row for row in rows if str(row["id"]) in include.split(",")]
        page = rows[::-1][int(query.get("offset", 0)) :][:size]
        return Response(page, headers={"X-WP-Total": len(rows) if page else 0})

    def update_order(self, order, body):
        """Any status is accepted in any status, and none of them moves money."""
        for item in body.get("meta_data", ()):
            set_metadata(order, item["key"], item["value"])
        for change in body.get("line_items", ()):
            # A lower quantity leaves the line's price, and 0 removes the line.
            next(item for item in order["line_items"] if item["id"] == change["id"]).update(change)
            order["line_items"] = [item for item in order["line_items"] if item["quantity"]]
        order["shipping"] |= body.get("shipping", {})
        if "shipping" in body or "line_items" in body:
            self._recalculate_totals(order)
        order["status"] = body.get("status", order["status"])
        if body.get("status") == "completed":
            order["date_completed_gmt"] = format_time()
        if body.get("status") == "refunded" and (remainder := self._get_refundable_amount(order)):
            self.create_refund(order, {"amount": remainder, "api_refund": False})
        order["date_modified_gmt"] = format_time()
        return order

    def _recalculate_totals(self, order):
        rate = self.tax_rates.get(order["shipping"]["country"], 0)
        order["shipping_tax"] = round(order["shipping_total"] * rate, 2)
        order["total"] = order["shipping_total"] + order["shipping_tax"]
        for item in order["line_items"]:
            item["total_tax"] = item["taxes"][0]["total"] = round(item["total"] * rate, 2)
            order["total"] += item["total"] + item["total_tax"]

    def create_refund(self, order, body):
        """There is no idempotency key, and the record is saved before the gateway is called."""
        order_id, amount = order["id"], Decimal(body.get("amount") or 0)
        is_payment, fault = body.get("api_refund", True), self.gateway_faults.get(order_id)
        is_supported = "refunds" in GATEWAYS[order["payment_method"]]
        is_refused = is_payment and (fault == "refuse" or not is_supported)
        if is_refused or amount > self._get_refundable_amount(order):
            return build_error(500, "woocommerce_rest_cannot_create_order_refund", "Refused.")
        refund = {"id": next(self._ids), "amount": amount, "reason": body.get("reason", "")}
        refund["line_items"] = [
            item
            | {"quantity": -item["quantity"]}
            | {"meta_data": [{"key": "_refunded_item_id", "value": str(item["id"])}]}
            for item in body.get("line_items", ())
        ]
        refund["refunded_payment"] = False
        self.refunds[order_id].append(refund)
        order["refunds"].append({"id": refund["id"], "reason": refund["reason"], "total": -amount})
        if is_payment:
            self.payments[order_id].append(amount)
            if fault == "crash":
                return Response("There has been a critical error on this website.", 500)
            refund["refunded_payment"] = True
        if not self._get_refundable_amount(order):
            order["status"] = "refunded"
        order["date_modified_gmt"] = format_time()
        return Response(refund, 201)

    def _get_refundable_amount(self, order):
        return order["total"] - sum(refund["amount"] for refund in self.refunds[order["id"]])

    def _count_remaining_copies(self, order):
        counts = {item["id"]: item["quantity"] for item in order["line_items"]}
        for refund in self.refunds[order["id"]]:
            for item in refund["line_items"]:
                counts[item["id"]] += item["quantity"]
        return {item_id: quantity for item_id, quantity in counts.items() if quantity}

    def get_order(self, number):
        return self.orders[self._ids_by_number[str(number)]]

    def add_order(self, number, email, books, shipping=0, **fields):
        order_id, items = next(self._ids), []
        for title, quantity, price in books:
            sku, (net, tax) = re.sub(r"\W", "", title).upper(), split_tax(price * quantity)
            product = self.find_product(sku) or {"id": 0, "parent_id": 0}
            items.append(
                {"id": next(self._ids), "name": html.escape(title), "sku": sku}
                | {"product_id": product["parent_id"] or product["id"]}
                | {"variation_id": product["id"] if product["parent_id"] else 0}
                | {"quantity": quantity, "total": net, "total_tax": tax}
                | {"taxes": [{"id": 1, "total": tax}], "meta_data": []}
            )
        (shipping_net, shipping_tax), placed_at = (
            split_tax(shipping),
            format_time(timedelta(hours=1)),
        )
        total = Decimal(shipping + sum(price * quantity for _title, quantity, price in books))
        self.orders[order_id] = (
            {"id": order_id, "number": str(number), "status": "processing", "currency": "TRY"}
            | {"total": total, "shipping_total": shipping_net, "shipping_tax": shipping_tax}
            | {"date_created_gmt": placed_at, "date_paid_gmt": placed_at}
            | {"date_modified_gmt": format_time(), "date_completed_gmt": None, "customer_id": 0}
            | {"payment_method": "card", "payment_method_title": "Card"}
            | {"billing": ADDRESS | {"email": email}, "shipping": dict(ADDRESS)}
            | {"line_items": items, "refunds": [], "meta_data": []}
            | fields
        )
        self._ids_by_number[str(number)] = order_id
        self.refunds[order_id], self.fulfillments[order_id], self.payments[order_id] = [], [], []

    def find_product(self, sku):
        return next((row for row in self.products.values() if row["sku"] == sku), None)

    def add_product(self, sku, title, price, stock, **fields):
        product_id = old["id"] if (old := self.find_product(sku)) else next(self._ids)
        self.products[product_id] = (
            {"id": product_id, "parent_id": 0, "type": "simple", "name": html.escape(title)}
            | {"status": "publish", "catalog_visibility": "visible", "virtual": False}
            | {"sku": sku, "global_unique_id": "", "price": str(price), "attributes": []}
            | {"stock_quantity": stock, "stock_status": "instock", "description": ""}
            | {"permalink": f"https://shop.test/{product_id}/", "date_modified_gmt": format_time()}
            | fields
        )
        return product_id

    def ship_order(self, number, tracking_number="TRACK1", counts=None):
        """The order's status does not change. `counts` selects copies by line id."""
        order = self.get_order(number)
        remaining = self._count_remaining_copies(order)
        items = [
            {"item_id": key, "qty": quantity} for key, quantity in (counts or remaining).items()
        ]
        fulfillment = {"is_fulfilled": "1", "date_deleted": None, "meta_data": []}
        set_metadata(fulfillment, "_items", items)
        set_metadata(fulfillment, "_tracking_number", tracking_number)
        set_metadata(fulfillment, "_date_fulfilled", f"{format_time()}Z")
        self.fulfillments[order["id"]].append(fulfillment)
        set_metadata(order, "_fulfillment_status", "partially_fulfilled" if counts else "fulfilled")
        order["date_modified_gmt"] = format_time()

    def refund_order(self, number, amount):
        self.create_refund(self.get_order(number), {"amount": amount})

    def delete_order(self, number):
        self.get_order(number)["status"] = "trash"

    def refuse_refunds(self, number):
        self.gateway_faults[self.get_order(number)["id"]] = "refuse"

    def revoke_credentials(self):
        self.permission = ""

    def build_webhook(self, number):
        webhook = next(row for row in self.webhooks.values() if row["topic"] == "order.updated")
        body = json.dumps(self.get_order(number), default=str).encode()
        signature = base64.b64encode(hmac.digest(webhook["secret"].encode(), body, "sha256"))
        headers = {
            "X-WC-Webhook-Resource": "order",
            "X-WC-Webhook-Signature": signature.decode(),
            "X-WC-Webhook-Delivery-ID": "the-same-within-one-second",
        }
        return headers, body

    def get_webhook_urls(self):
        return [row["delivery_url"] for row in self.webhooks.values() if row["status"] == "active"]

    def get_order_state(self, number):
        order = self.get_order(number)
        counts = self._count_remaining_copies(order)
        items = [item for item in order["line_items"] if item["id"] in counts]
        return OrderState(
            is_held=order["status"] == "on-hold",
            is_cancelled=order["status"] in ("cancelled", "refunded"),
            quantities={html.unescape(item["name"]): counts[item["id"]] for item in items},
            street=order["shipping"]["address_1"],
            payments=self.payments[order["id"]],
        )
