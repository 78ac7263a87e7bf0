"""The connectors, by the value of `settings.CONNECTOR`."""

from functools import cache

from django.conf import settings
from django.utils.module_loading import import_string

from bookstore.integrations.connectors.protocol import Connector

# Dotted paths, so that a process imports only the platform that it uses.
CONNECTORS = {
    "shopify": "bookstore.integrations.connectors.shopify.ShopifyConnector",
    "woocommerce": "bookstore.integrations.connectors.woocommerce.WooCommerceConnector",
}


def get_connector_class() -> type[Connector]:
    """Raises KeyError if no connector is configured."""
    connector_class: type[Connector] = import_string(CONNECTORS[settings.CONNECTOR])
    return connector_class


@cache
def get_connector() -> Connector:
    """Only the shop worker and commands have the credentials for this."""
    return get_connector_class()()
