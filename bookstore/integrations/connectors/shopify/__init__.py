"""The Shopify connector, on the GraphQL Admin API."""

from bookstore.integrations.connectors.shopify.connector import ShopifyConnector

__all__ = ["ShopifyConnector"]
