"""The shop platform extension point. To add a platform, write its module and list it here."""

from decimal import Decimal
from typing import Any, Protocol

from bookstore.integrations.importers import own, shopify, woocommerce
from bookstore.integrations.importers.cells import Record
from bookstore.integrations.importers.table import Layout


class ShopPlatform(Protocol):
    """A module that parses one platform's order export."""

    LAYOUT: Layout

    def parse_order(self, order: Record) -> dict[str, Any]:
        """Return the fields of `OrderUpdate`, except `number`, `currency` and `placed_at`."""

    def compute_item_excess(self, order: Record) -> Decimal | None:
        """Return the sum of the items less the sum that the order columns imply, if known."""


_MODULES: tuple[ShopPlatform, ...] = (own, shopify, woocommerce)
PLATFORMS = {platform.LAYOUT.name: platform for platform in _MODULES}
LAYOUTS = [platform.LAYOUT for platform in _MODULES]
