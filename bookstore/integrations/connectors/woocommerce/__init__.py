"""WooCommerce, through its REST API v3."""

from .connector import WooCommerceConnector

__all__ = ["WooCommerceConnector"]
