"""Fixtures that call the Shopify connector directly, with no database."""

from uuid import uuid4

import pytest

from bookstore.integrations.connectors.protocol import Operation
from bookstore.integrations.connectors.shopify import ShopifyConnector
from bookstore.integrations.connectors.shopify.client import parse_id
from tests.bookstore.integrations.connectors.fake_platform import Book
from tests.bookstore.integrations.connectors.fake_shopify import (
    CLIENT_ID,
    CLIENT_SECRET,
    FakeShopify,
)


@pytest.fixture
def shopify(settings):
    with FakeShopify() as fake:
        settings.CONNECTOR, settings.CONNECTOR_URL = "shopify", fake.url
        settings.SHOPIFY_DOMAIN = fake.domain
        settings.SHOPIFY_CLIENT_ID, settings.SHOPIFY_CLIENT_SECRET = CLIENT_ID, CLIENT_SECRET
        yield fake


@pytest.fixture
def shopify_connector(shopify):
    return ShopifyConnector()


@pytest.fixture
def shopify_order(shopify):
    """Three copies at 100 and one at 50, with 20 for shipping, paid by card."""
    books = [Book("Dune", 3, 100), Book("Emma", 1, 50)]
    return shopify.add_order("7001", "ada@example.com", books, shipping=20)


@pytest.fixture
def read_shopify_order(shopify_connector):
    return lambda order: shopify_connector.fetch_order(parse_id(order.id))


@pytest.fixture
def build_shopify_operation(read_shopify_order, shopify_order):
    """Each operation has the same key, and the order as it is at that time."""
    key = uuid4()

    def build_operation(order=shopify_order, **arguments):
        return Operation(**{"order": read_shopify_order(order), "key": key} | arguments)

    return build_operation
