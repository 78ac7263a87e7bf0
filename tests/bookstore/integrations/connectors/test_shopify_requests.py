"""The requests that Shopify sends: webhooks, and the app proxy's."""

import hmac
import time
from urllib.parse import parse_qsl, urlsplit

import pytest
from django.http import QueryDict
from django.utils import timezone
from django.utils.datastructures import CaseInsensitiveMapping

from bookstore.accounts.magic_links import parse_link
from bookstore.integrations.connectors.protocol import InvalidSignature, ShopRefused
from bookstore.integrations.connectors.shopify import ShopifyConnector, webhooks
from bookstore.integrations.connectors.shopify.client import parse_id
from bookstore.models import OrderLink
from tests.bookstore.integrations.connectors.fake_shopify import CLIENT_SECRET

pytest_plugins = ["tests.bookstore.integrations.connectors.shopify_fixtures"]

WEBHOOK_URL = "https://help.test/connectors/shopify/"
PROXY_PATH = "/connectors/shopify/proxy"


def parse_webhook(headers, body):
    return ShopifyConnector.parse_webhook(CaseInsensitiveMapping(headers), body)


def sign_query(parameters, secret=CLIENT_SECRET):
    """As Shopify does, for any parameters."""
    query = QueryDict(mutable=True)
    for name, value in parameters.items():
        query.setlist(name, value if isinstance(value, list) else [str(value)])
    message = "".join(sorted(f"{name}={','.join(values)}" for name, values in query.lists()))
    query["signature"] = hmac.digest(secret.encode(), message.encode(), "sha256").hex()
    return query.urlencode()


@pytest.fixture
def proxy_parameters(shopify, ada, make_order):
    link = {"external_id": "1", "customer_external_id": "42", "read_at": timezone.now()}
    OrderLink.objects.create(order=make_order(ada), **link)
    return {
        "shop": shopify.domain,
        "logged_in_customer_id": "42",
        "path_prefix": "/apps/support",
        "timestamp": int(time.time()),
    }


def test_registration_creates_only_missing_subscriptions(shopify, shopify_connector):
    shopify_connector.register_webhooks(WEBHOOK_URL)
    del shopify.subscriptions[1]
    shopify_connector.register_webhooks(WEBHOOK_URL)
    assert sorted(each["topic"] for each in shopify.subscriptions) == sorted(webhooks.TOPICS)


def test_topic_without_its_scope_does_not_prevent_the_others(shopify, shopify_connector):
    shopify.scopes.remove("read_fulfillments")
    with pytest.raises(ShopRefused, match="FULFILLMENTS_UPDATE"):
        shopify_connector.register_webhooks(WEBHOOK_URL)
    assert len(shopify.subscriptions) == len(webhooks.TOPICS) - 1


@pytest.mark.parametrize(
    ("topic", "payload", "expected"),
    [
        ("orders/updated", {"id": 7}, ("order", "7")),
        ("refunds/create", {"id": 7, "order_id": 8}, ("order", "8")),
        ("order_transactions/create", {"id": 7, "order_id": 8}, ("order", "8")),
        ("products/update", {"id": 7}, ("product", "7")),
        ("shop/redact", {"id": 7}, None),
        ("orders/updated", {"id": "7/../8"}, None),
        ("orders/updated", [], None),
    ],
)
def test_webhook_names_the_record_to_read(shopify, topic, payload, expected):
    headers, body = shopify.sign_webhook(topic, payload)
    expected = expected and (*expected, headers["X-Shopify-Webhook-Id"])
    assert parse_webhook(headers, body) == expected


@pytest.mark.parametrize(
    ("changed_headers", "suffix"),
    [
        ({}, b" "),
        ({"X-Shopify-Hmac-Sha256": ""}, b""),
        ({"X-Shopify-Hmac-Sha256": "ğ"}, b""),
        ({"X-Shopify-Shop-Domain": "other.myshopify.com"}, b""),
    ],
)
def test_altered_webhook_is_rejected(shopify, changed_headers, suffix):
    headers, body = shopify.sign_webhook("orders/updated", {"id": 7})
    with pytest.raises(InvalidSignature):
        parse_webhook(headers | changed_headers, body + suffix)


def test_empty_secret_verifies_nothing(shopify, settings, client, proxy_parameters):
    settings.SHOPIFY_CLIENT_SECRET = shopify.client_secret = ""
    with pytest.raises(InvalidSignature):
        parse_webhook(*shopify.sign_webhook("orders/updated", {"id": 7}))
    assert client.get(f"{PROXY_PATH}?{sign_query(proxy_parameters, '')}").status_code == 403


def test_sign_query_matches_the_example_in_shopify_documentation():
    parameters = {
        "extra": ["1", "2"],
        "shop": "shop-name.myshopify.com",
        "logged_in_customer_id": 1,
        "path_prefix": "/apps/awesome_reviews",
        "timestamp": 1317327555,
    }
    expected = "4c68c8624d737112c91818c11017d24d334b524cb5c2b8ba08daa056f7395ddb"
    assert sign_query(parameters, "hush").endswith(expected)


@pytest.mark.parametrize("path", [PROXY_PATH, f"{PROXY_PATH}/"])
def test_proxy_redirects_customer_to_sign_in_link_once(client, ada, proxy_parameters, path):
    url = f"{path}?{sign_query(proxy_parameters)}"
    response = client.get(url)
    link = parse_link(dict(parse_qsl(urlsplit(response["Location"]).query)))
    assert (link.email, link.signed_by) == (ada.email, "storefront")
    assert "no-store" in response["Cache-Control"]
    assert client.get(url).status_code == 403


@pytest.mark.parametrize("customer_id", ["", "43"])
def test_proxy_treats_an_unknown_visitor_as_guest(client, proxy_parameters, customer_id):
    query = sign_query(proxy_parameters | {"logged_in_customer_id": customer_id})
    assert client.get(f"{PROXY_PATH}?{query}")["Location"].endswith("/widget/signed-out/")


@pytest.mark.parametrize(
    "build_query",
    [
        lambda values: "",
        lambda values: sign_query(values, "another secret"),
        lambda values: sign_query(values | {"logged_in_customer_id": 41}).replace("=41", "=42"),
        lambda values: sign_query(values | {"shop": "other.myshopify.com"}),
        lambda values: sign_query(values | {"timestamp": values["timestamp"] - 120}),
        lambda values: sign_query(values | {"timestamp": values["timestamp"] + 600}),
        lambda values: sign_query(values | {"logged_in_customer_id": ["", "42"]}),
        lambda values: sign_query(values | {"m": "logged_in_customer_id="}),
        lambda values: sign_query(values | {"path_prefix": "/alogged_in_customer_id="}),
    ],
)
def test_proxy_rejects_invalid_query(client, proxy_parameters, build_query):
    assert client.get(f"{PROXY_PATH}?{build_query(proxy_parameters)}").status_code == 403


def test_proxy_does_not_exist_without_the_connector(client, db):
    assert client.get(PROXY_PATH).status_code == 404


@pytest.mark.parametrize(
    ("accounts_version", "customer_fields", "is_linked"),
    [
        ("NEW_CUSTOMER_ACCOUNTS", {}, True),
        ("CLASSIC", {}, False),
        ("NEW_CUSTOMER_ACCOUNTS", {"verifiedEmail": False}, False),
        ("NEW_CUSTOMER_ACCOUNTS", {"defaultEmailAddress": {"emailAddress": "x@a.test"}}, False),
        ("NEW_CUSTOMER_ACCOUNTS", {"defaultEmailAddress": None}, False),
    ],
)
def test_account_is_linked_only_if_it_verifiably_owns_the_email(
    shopify, shopify_order, read_shopify_order, accounts_version, customer_fields, is_linked
):
    shopify.accounts_version = accounts_version
    customer = shopify_order.fields["customer"]
    customer |= customer_fields
    expected = parse_id(customer["id"]) if is_linked else ""
    assert read_shopify_order(shopify_order).customer_external_id == expected
