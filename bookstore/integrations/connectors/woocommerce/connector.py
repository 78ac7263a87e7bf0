import base64
import hmac
import html
import json
import time
from collections.abc import Mapping, Sequence
from decimal import Decimal
from functools import lru_cache
from itertools import batched
from typing import Any

from django.conf import settings
from django.utils.crypto import constant_time_compare, salted_hmac

from bookstore.core.review_reasons import ReviewReason
from bookstore.integrations.connectors import protocol
from bookstore.integrations.connectors.protocol import (
    Cursor,
    JobPending,
    Notification,
    Operation,
    OutcomeUnknown,
    Page,
    ProductChanges,
    Resource,
    ShopOrder,
    ShopRefund,
    ShopRefused,
    UnreadableOrder,
    Unsupported,
)
from bookstore.integrations.connectors.validation import MALFORMED_DATA_ERRORS
from bookstore.integrations.connectors.woocommerce import orders, products, writes
from bookstore.integrations.connectors.woocommerce.client import (
    PAGE_SIZE,
    Client,
    NotFound,
    ReadFailed,
    Row,
)
from bookstore.integrations.connectors.woocommerce.orders import MARKER_KEY, ORDER_FIELDS
from bookstore.integrations.connectors.woocommerce.products import PRODUCT_FIELDS

# `order.updated` also covers refunds.
WEBHOOK_TOPICS = [
    f"{resource}.{event}" for resource in Resource for event in ("created", "updated", "deleted")
]
# For how long the shop's states, currency and variation types are cached.
REFERENCE_SECONDS = 600


def derive_webhook_secret() -> str:
    """Independent of the API secret, which the web process does not have."""
    return salted_hmac("woocommerce", settings.CONNECTOR_URL, algorithm="sha256").hexdigest()


class WooCommerceConnector(protocol.Connector):
    label = "WooCommerce"

    def __init__(self) -> None:
        self._client = Client()
        self._get_cached = lru_cache(maxsize=1000)(self._fetch_reference)

    @classmethod
    def parse_webhook(cls, headers: Mapping[str, str], body: bytes) -> Notification | None:
        signature = headers.get("X-WC-Webhook-Signature")
        # The ping for a new webhook is unsigned form data.
        if signature is None and body.startswith(b"webhook_id="):
            return None
        digest = hmac.digest(derive_webhook_secret().encode(), body, "sha256")
        if not constant_time_compare(signature or "", base64.b64encode(digest)):
            raise protocol.InvalidSignature
        try:
            # Delivery ids repeat within one second, so they cannot identify a repeat.
            resource = Resource(headers.get("X-WC-Webhook-Resource", ""))
            return Notification(resource, str(int(json.loads(body)["id"])))
        except (ValueError, *MALFORMED_DATA_ERRORS):
            # Any status but 200 counts towards disabling the webhook.
            return None

    def check_credentials(self) -> None:
        self._client.get("orders", per_page=1, _fields="id")

    def register_webhooks(self, url: str) -> None:
        rows = self._client.get_all("webhooks", _fields="id,topic,delivery_url")
        ids = {row["topic"]: row["id"] for row in rows if row["delivery_url"] == url}
        # WooCommerce disables a webhook after repeated failures, and never reveals its secret.
        values = {"status": "active", "secret": derive_webhook_secret()}
        for topic in WEBHOOK_TOPICS:
            if topic in ids:
                self._client.write("PUT", f"webhooks/{ids[topic]}", values)
            else:
                details = {"name": "Bookstore Assistant", "topic": topic, "delivery_url": url}
                self._client.write("POST", "webhooks", values | details)

    def fetch_orders(self, cursor: Cursor) -> Page[Sequence[ShopOrder | UnreadableOrder]]:
        page = self._client.fetch_page("orders", cursor, _fields=ORDER_FIELDS)
        return Page(self._load_orders(page.content), *page[1:])

    def fetch_order(self, external_id: str) -> ShopOrder | UnreadableOrder | None:
        row = self._client.find(f"orders/{external_id}", _fields=ORDER_FIELDS)
        record = next(iter(self._load_orders([row] if row else [])), None)
        if isinstance(record, UnreadableOrder) and record.should_retry:
            raise ReadFailed(record.reason)
        return record

    def fetch_products(self, cursor: Cursor) -> Page[ProductChanges]:
        page = self._client.fetch_page("products", cursor, _fields=PRODUCT_FIELDS)
        return Page(self._load_products(page.content), *page[1:])

    def fetch_product(self, external_id: str) -> ProductChanges:
        row = self._client.find(f"products/{external_id}", _fields=PRODUCT_FIELDS)
        if row and row["type"] == "variation":
            row = self._client.find(f"products/{row['parent_id']}", _fields=PRODUCT_FIELDS)
        return self._load_products([row] if row else [])

    def hold_order(self, operation: Operation) -> None:
        if not operation.order.is_held_by_us:
            self._require_unshipped(operation.order)
            self._set_status(operation.order, "on-hold", "held")

    def release_order(self, operation: Operation) -> None:
        # Without our marker, "on-hold" may mean that the payment is awaited.
        if operation.order.is_held_by_us:
            self._set_status(operation.order, "processing", "released")

    def cancel_order(self, operation: Operation) -> None:
        self._require_unshipped(operation.order)
        self._set_status(operation.order, "cancelled", "cancelled")

    def remove_copies(self, operation: Operation) -> None:
        order = operation.order
        if any(refund.key == operation.key for refund in order.refunds):
            return
        if operation.is_repeat:
            # The first request may still be running, and a second would remove further copies.
            raise OutcomeUnknown("The shop has no record of the removal.")
        self._require_unshipped(order)
        path = f"orders/{order.external_id}/refunds"
        row = self._client.write("POST", path, writes.build_removal(operation))
        # WooCommerce accepts it even if the order has just shipped, which only the next read shows.
        raise JobPending(str(row["id"]))

    def change_address(self, operation: Operation) -> None:
        order = operation.order
        self._require_unshipped(order)
        address = writes.build_address(operation, self._get_states(order.raw))
        row = self._client.write("PUT", f"orders/{order.external_id}", {"shipping": address})
        if Decimal(row["total"]) != order.update.total:
            raise ShopRefused(
                f"The address was changed, but WooCommerce recalculated the total from "
                f"{order.update.total:.2f} to {row['total']}. Correct the order's tax."
            )

    def send_refund(self, operation: Operation) -> ShopRefund:
        order = operation.order
        method = order.raw["payment_method"]
        gateways = self._client.get("payment_gateways", _fields="id,method_supports")
        if not any(g["id"] == method and "refunds" in g["method_supports"] for g in gateways):
            raise Unsupported(f'The payment method "{method}" cannot pay refunds.')
        path = f"orders/{order.external_id}/refunds"
        row = self._client.write("POST", path, writes.build_refund(operation))
        try:
            return orders.parse_refund(row)
        except MALFORMED_DATA_ERRORS:
            raise OutcomeUnknown("The shop's response does not describe the refund.") from None

    def _require_unshipped(self, order: ShopOrder) -> None:
        """WooCommerce accepts any change in any status, even a cancellation after delivery."""
        if order.update.status != "processing":
            raise Unsupported(f'The order\'s status in the shop is "{order.raw["status"]}".')
        if ReviewReason.UNREAD_FULFILMENT in order.update.doubts:
            raise Unsupported("The order shows signs of having shipped.")

    def _set_status(self, order: ShopOrder, status: str, marker: str) -> None:
        body = {"status": status, "meta_data": [{"key": MARKER_KEY, "value": marker}]}
        row = self._client.write("PUT", f"orders/{order.external_id}", body)
        if row["status"] != status:
            raise ShopRefused(f'The order\'s status in the shop is "{row["status"]}".')
        # There is no conditional update, so a shipment since the read shows only now.
        is_completed = row["date_completed_gmt"] != order.raw["date_completed_gmt"]
        if is_completed or (status == "cancelled" and orders.has_fulfillments(row)):
            raise ShopRefused(f'The order shipped just before it was set to "{status}".')

    def _load_orders(self, rows: Sequence[Row]) -> list[ShopOrder | UnreadableOrder]:
        rows = [row for row in rows if row["status"] not in orders.HIDDEN_STATUSES]
        items = [item for row in rows for item in row.get("line_items") or ()]
        line_types = self._fetch_line_types(items)
        return [self._load_order(row, line_types) for row in rows]

    def _load_order(self, row: Row, line_types: Mapping[int, str]) -> ShopOrder | UnreadableOrder:
        path, details = f"orders/{row['id']}", orders.OrderDetails(line_types=line_types)
        try:
            details.states = self._get_states(row)
            if row["refunds"]:
                fields = "id,amount,reason,refunded_payment,line_items"
                details.refunds = self._client.get_all(f"{path}/refunds", _fields=fields)
            if orders.has_fulfillments(row):
                details.fulfillments = self._fetch_fulfillments(path)
            return orders.parse_order(row, details)
        except ReadFailed as error:
            return UnreadableOrder(str(row["id"]), str(error), should_retry=True)
        except ValueError as error:
            return UnreadableOrder(str(row["id"]), str(error))
        except MALFORMED_DATA_ERRORS as error:
            reason = f"The shop's data has an unexpected form ({type(error).__name__})."
            return UnreadableOrder(str(row["id"]), reason)

    def _fetch_fulfillments(self, order_path: str) -> list[Row]:
        try:
            return list(self._client.get(f"{order_path}/fulfillments"))
        except NotFound:
            # The feature has been switched off since, which leaves the order in doubt.
            return []

    def _fetch_line_types(self, items: Sequence[Row]) -> dict[int, str]:
        """An order's lines do not say whether they are digital."""
        rows = []
        simple_items = (item for item in items if not item.get("variation_id"))
        ids = sorted({item.get("product_id") for item in simple_items} - {0, None}, key=str)
        for batch in batched(ids, PAGE_SIZE, strict=False):
            include, fields = ",".join(map(str, batch)), "id,type,virtual"
            rows += self._client.get(
                "products", include=include, per_page=PAGE_SIZE, _fields=fields
            )
        for variation_id in {item.get("variation_id") for item in items} - {0, None}:
            rows.append(self._get_reference(f"products/{variation_id}", "id,type,virtual"))
        return {row["id"]: products.get_line_type(row) for row in rows if row}

    def _load_products(self, rows: Sequence[Row]) -> ProductChanges:
        if not rows:
            return ProductChanges()
        with_variations = [
            (row, self._client.get_all(f"products/{row['id']}/variations", _fields=PRODUCT_FIELDS))
            if row["type"] == "variable"
            else (row, [])
            for row in rows
        ]
        currency = self._get_reference("data/currencies/current", "code")["code"]
        return products.parse_products(with_variations, currency)

    def _get_states(self, order_row: Row) -> dict[str, str]:
        country = orders.get_destination(order_row).get("country") or ""
        if not (len(country) == 2 and country.isascii() and country.isalpha()):
            return {}
        row = self._get_reference(f"data/countries/{country}", "states") or {"states": []}
        return {str(state["code"]): html.unescape(state["name"]) for state in row["states"]}

    def _get_reference(self, path: str, fields: str) -> Any:
        return self._get_cached(path, fields, time.monotonic() // REFERENCE_SECONDS)

    def _fetch_reference(self, path: str, fields: str, period: float) -> Any:
        """`period` only makes the cache's entries expire."""
        return self._client.find(path, _fields=fields)
