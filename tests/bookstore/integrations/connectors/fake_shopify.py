"""A stateful Shopify on loopback, which executes every request against the published schema."""

import base64
import hmac
import json
import secrets
import time
from urllib.parse import parse_qsl
from uuid import uuid4

import graphql

from bookstore.integrations.connectors.shopify.documents import API_VERSION
from tests.bookstore.integrations.connectors import shopify_schema
from tests.bookstore.integrations.connectors.fake_platform import FakePlatform, OrderState, Response
from tests.bookstore.integrations.connectors.shopify_records import (
    FakeOrder,
    build_connection,
    create_id,
    format_time,
    get_amount,
)
from tests.bookstore.integrations.connectors.shopify_resolvers import Resolvers

CLIENT_ID, CLIENT_SECRET = "shopify-client-id", "shopify-client-secret"
SCOPES = (
    "read_all_orders",
    *("write_orders", "write_order_edits", "read_customers", "read_products", "read_fulfillments"),
    *("write_merchant_managed_fulfillment_orders", "write_third_party_fulfillment_orders"),
)
# By root field, the operation's name for fault injection, and the scope that it needs.
OPERATIONS = {
    "order": ("read", None),
    "orders": ("read", None),
    "fulfillmentOrderHold": ("hold", "write_merchant_managed_fulfillment_orders"),
    "fulfillmentOrderReleaseHold": ("release", "write_merchant_managed_fulfillment_orders"),
    "orderCancel": ("cancel", "write_orders"),
    "orderEditBegin": ("other", "write_order_edits"),
    "orderEditCommit": ("remove", "write_order_edits"),
    "orderUpdate": ("address", "write_orders"),
    "refundCreate": ("refund", "write_orders"),
}


def get_root_field(source):
    document, _errors = shopify_schema.parse_document(source)
    return document.definitions[0].selection_set.selections[-1].name.value


def build_error(code, message, **fields):
    return {"errors": [{"message": message, "extensions": {"code": code}, **fields}]}


class FakeShopify(FakePlatform):
    name = "shopify"

    def __init__(self):
        self.schema = shopify_schema.load_schema()
        super().__init__()
        self.domain = self.url.removeprefix("http://")
        self.orders, self.products, self.jobs, self.edits = {}, {}, {}, {}
        self.subscriptions, self.results_by_key, self.token_expiry_times = [], {}, {}
        self.client_secret, self.scopes = CLIENT_SECRET, set(SCOPES)
        self.token_lifetime = 86_399
        self.accounts_version = "NEW_CUSTOMER_ACCOUNTS"
        self.pagination_limit = 25_000
        self.are_jobs_paused = False
        # Added to the clock by which tokens and idempotency keys expire.
        self.elapsed_seconds = 0
        self.cost_model, self.max_query_cost = "linear", shopify_schema.MAX_QUERY_COST
        # A test of throttling lowers the rate. Shopify's smallest plan restores 100 a second.
        self.bucket_size, self.restore_rate = 2000, 10**7
        self.available_points, self.bucket_time = self.bucket_size, time.monotonic()
        self.spent_points = self.throttled_count = 0

    def get_time(self):
        return time.time() + self.elapsed_seconds

    def get_variables(self):
        return {
            "BOOKSTORE_SHOPIFY_DOMAIN": self.url,
            "BOOKSTORE_SHOPIFY_CLIENT_ID": CLIENT_ID,
            "BOOKSTORE_SHOPIFY_CLIENT_SECRET": CLIENT_SECRET,
        }

    def classify_request(self, request):
        if not request.path.endswith("graphql.json"):
            return "other"
        return OPERATIONS.get(get_root_field(json.loads(request.body)["query"]), ["other"])[0]

    def handle_request(self, request):
        if request.path == "/admin/oauth/access_token":
            return self._issue_token(dict(parse_qsl(request.body.decode())))
        if request.path != f"/admin/api/{API_VERSION}/graphql.json":
            return Response({"errors": "Not Found"}, 404)
        token = request.headers.get("X-Shopify-Access-Token")
        if self.token_expiry_times.get(token, 0) < self.get_time():
            return Response({"errors": "[API] Invalid API key or access token"}, 401)
        self._run_jobs()
        body = json.loads(request.body)
        return Response(self._execute_document(body["query"], body["variables"]))

    def build_throttled_response(self):
        status = {"maximumAvailable": 2000, "currentlyAvailable": 0, "restoreRate": 20_000}
        cost = {"requestedQueryCost": 900, "actualQueryCost": None, "throttleStatus": status}
        return Response(build_error("THROTTLED", "Throttled") | {"extensions": {"cost": cost}})

    def _issue_token(self, form):
        expected = {"client_id": CLIENT_ID, "client_secret": self.client_secret}
        if form != expected | {"grant_type": "client_credentials"}:
            return Response("<html>Oauth error invalid_request</html>", 400)
        token = secrets.token_hex(16)
        self.token_expiry_times[token] = self.get_time() + self.token_lifetime
        scope = ",".join(self.scopes)
        return Response({"access_token": token, "scope": scope, "expires_in": self.token_lifetime})

    def _execute_document(self, source, variables):
        document, errors = shopify_schema.parse_document(source)
        if errors:
            return {"errors": [error.formatted for error in errors]}
        field = get_root_field(source)
        if (scope := OPERATIONS.get(field, (None, None))[1]) and scope not in self.scopes:
            message = f"Access denied for {field} field. Required access: `{scope}` access scope."
            return build_error("ACCESS_DENIED", message, path=[field]) | {"data": {field: None}}

        requested = shopify_schema.compute_requested_cost(document, variables, self.cost_model)
        if requested > self.max_query_cost:
            return build_error("MAX_COST_EXCEEDED", f"Query cost is {requested}.")
        restored = (time.monotonic() - self.bucket_time) * self.restore_rate
        self.available_points = min(self.available_points + restored, self.bucket_size)
        self.bucket_time = time.monotonic()
        if requested > self.available_points:
            self.throttled_count += 1
            body, actual = build_error("THROTTLED", "Throttled"), None
        else:
            result = graphql.execute_sync(self.schema, document, Resolvers(self), None, variables)
            body = result.formatted
            actual = min(
                shopify_schema.compute_actual_cost(result.data, self.cost_model), requested
            )
            self.available_points -= actual
            self.spent_points += actual
        status = {
            "maximumAvailable": self.bucket_size,
            "currentlyAvailable": int(self.available_points),
            "restoreRate": self.restore_rate,
        }
        cost = {
            "requestedQueryCost": requested,
            "actualQueryCost": actual,
            "throttleStatus": status,
        }
        return body | {"extensions": {"cost": cost}}

    def _run_jobs(self):
        """A cancellation takes effect only after the request that started it."""
        for job in [] if self.are_jobs_paused else self.jobs.values():
            order = job["record"]
            if job["status"] != "STARTED":
                continue
            if order.fields["cancelledAt"] or order.fields["returnStatus"] == "IN_PROGRESS":
                job.update(status="FAILED", errors=[{"message": "Cannot cancel this order."}])
                continue
            order.cancel()
            if job["pays"]:
                order.add_refund([(order.transactions[0], get_amount(order.transactions[0]))])
            job["status"] = "SUCCEEDED"

    def get_order(self, number):
        return next(each for each in self.orders.values() if each.fields["name"] == f"#{number}")

    def create_order(self, number, email="ada@example.com", **fields):
        """An order with no lines and no payment."""
        order = FakeOrder(number, email)
        order.fields |= fields
        self.orders[order.id] = order
        return order

    def add_order(self, number, email, books, shipping=0):
        with self.lock:
            order = self.create_order(number, email)
            for book in books:
                order.add_line(*book)
            order.add_shipping(shipping)
            order.add_transaction("SALE", order.total)
            return order

    def add_product(self, sku, title, price, stock):
        variant = {
            "sku": sku,
            "title": "Default Title",
            "price": str(price),
            "inventoryQuantity": stock,
            "inventoryItem": {"tracked": True},
        }
        ids = [id for id, each in self.products.items() if each["records"][0]["sku"] == sku]
        variants, handle = [variant], title.lower().replace(" ", "-")
        product = {
            "id": ids[0] if ids else create_id("Product"),
            "handle": handle,
            "title": title,
            "vendor": "Oğuz Atay",
            "description": "",
            "status": "ACTIVE",
            "publishedAt": format_time(),
            "updatedAt": format_time(),
            "onlineStoreUrl": f"https://shop.test/products/{sku}",
            "hasOnlyDefaultVariant": True,
            "variants": build_connection(variants),
            "records": variants,
        }
        self.products[product["id"]] = product
        return product

    def ship_order(self, number, tracking_number="TRACK1"):
        order = self.get_order(number)
        order.add_fulfillment(order.get_unfulfilled_copies(), tracking_number)

    def refund_order(self, number, amount):
        order = self.get_order(number)
        order.add_refund([(order.transactions[0], amount)])

    def delete_order(self, number):
        del self.orders[self.get_order(number).id]

    def refuse_refunds(self, number):
        self.get_order(number).refund_status = None

    def revoke_credentials(self):
        self.client_secret = "rotated"
        self.token_expiry_times.clear()

    def sign_webhook(self, topic, payload):
        body = json.dumps(payload).encode()
        signature = base64.b64encode(hmac.digest(self.client_secret.encode(), body, "sha256"))
        headers = {
            "X-Shopify-Topic": topic,
            "X-Shopify-Shop-Domain": self.domain,
            "X-Shopify-Webhook-Id": str(uuid4()),
            "X-Shopify-Hmac-Sha256": signature.decode(),
        }
        return headers, body

    def build_webhook(self, number):
        order = self.get_order(number)
        payload = {"id": int(order.id.rpartition("/")[2]), "updated_at": order.fields["updatedAt"]}
        return self.sign_webhook("orders/updated", payload)

    def get_webhook_urls(self):
        return [subscription["uri"] for subscription in self.subscriptions]

    def get_order_state(self, number):
        order = self.get_order(number)
        return OrderState(
            is_held=all(each["status"] == "ON_HOLD" for each in order.fulfillment_orders),
            is_cancelled=bool(order.fields["cancelledAt"]),
            quantities={line["name"]: n for line in order.lines if (n := line["currentQuantity"])},
            street=order.fields["shippingAddress"]["address1"],
            payments=order.get_amounts("REFUND"),
        )
