"""Subscribes to Shopify's webhooks, and verifies their requests."""

import base64
import hmac
import json
from collections.abc import Mapping

from django.conf import settings
from django.utils.crypto import constant_time_compare

from bookstore.integrations.connectors.protocol import (
    InvalidSignature,
    Notification,
    Resource,
    ShopRefused,
)
from bookstore.integrations.connectors.shopify import documents
from bookstore.integrations.connectors.shopify.client import ShopifyClient

# The record that each topic concerns, and the payload's field that has its id.
TOPICS = {
    "ORDERS_CREATE": (Resource.ORDER, "id"),
    "ORDERS_UPDATED": (Resource.ORDER, "id"),
    "REFUNDS_CREATE": (Resource.ORDER, "order_id"),
    "ORDER_TRANSACTIONS_CREATE": (Resource.ORDER, "order_id"),
    "FULFILLMENTS_UPDATE": (Resource.ORDER, "order_id"),
    "PRODUCTS_CREATE": (Resource.PRODUCT, "id"),
    "PRODUCTS_UPDATE": (Resource.PRODUCT, "id"),
}
# These keep personal data out of payloads. The last two distinguish one record's events.
PAYLOAD_FIELDS = ["id", "order_id", "updated_at", "status"]


def register_webhooks(client: ShopifyClient, url: str) -> None:
    """Shopify deletes a subscription whose deliveries keep failing, so missing ones are created."""
    subscriptions = client.execute(documents.SUBSCRIPTIONS, {"uri": url}).data
    existing = {node["topic"] for node in subscriptions["webhookSubscriptions"]["nodes"]}
    subscription = {"uri": url, "format": "JSON", "includeFields": PAYLOAD_FIELDS}
    failures = []
    for topic in [topic for topic in TOPICS if topic not in existing]:
        try:
            client.mutate(documents.SUBSCRIBE, {"topic": topic, "input": subscription})
        except ShopRefused as error:
            # One topic may lack its scope, which is no reason to omit the others.
            failures.append(f"{topic}: {error}")
    if failures:
        raise ShopRefused(" ".join(failures))


def parse_webhook(headers: Mapping[str, str], body: bytes) -> Notification | None:
    secret = settings.SHOPIFY_CLIENT_SECRET
    expected = base64.b64encode(hmac.digest(secret.encode(), body, "sha256"))
    if not secret or not constant_time_compare(headers.get("X-Shopify-Hmac-SHA256", ""), expected):
        raise InvalidSignature("X-Shopify-Hmac-SHA256 does not match the body.")
    # One app, and so one secret, can serve several stores.
    if headers.get("X-Shopify-Shop-Domain") != settings.SHOPIFY_DOMAIN:
        raise InvalidSignature("X-Shopify-Shop-Domain is not BOOKSTORE_SHOPIFY_DOMAIN.")
    topic = headers.get("X-Shopify-Topic", "").upper().replace("/", "_")
    if topic not in TOPICS:
        return None
    resource, id_field = TOPICS[topic]
    try:
        record_id = json.loads(body)[id_field]
    except ValueError, KeyError, TypeError:
        return None
    if type(record_id) is not int or not 0 < record_id < 2**64:
        return None
    return Notification(resource, str(record_id), headers.get("X-Shopify-Webhook-Id", "")[:100])
