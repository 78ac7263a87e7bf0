from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta

from django.conf import settings

from bookstore.integrations.connectors.protocol import (
    Connector,
    CredentialsRejected,
    Cursor,
    Notification,
    Operation,
    OutcomeUnknown,
    Page,
    ProductChanges,
    ShopOrder,
    ShopRefund,
    ShopRefused,
    UnreadableOrder,
    require_settings,
)
from bookstore.integrations.connectors.shopify import changes, documents, refunds, webhooks
from bookstore.integrations.connectors.shopify.client import ShopifyClient
from bookstore.integrations.connectors.shopify.orders import parse_order
from bookstore.integrations.connectors.shopify.paging import Pager
from bookstore.integrations.connectors.shopify.products import parse_products


class ShopifyConnector(Connector):
    label = "Shopify"
    # Shopify retains an idempotency key for 24 hours.
    refund_idempotency_window = timedelta(hours=23)

    def __init__(self) -> None:
        require_settings("SHOPIFY_CLIENT_ID", "SHOPIFY_CLIENT_SECRET")
        self._client = ShopifyClient()
        self._order_pager = Pager(self._client, documents.ORDERS)
        self._product_pager = Pager(self._client, documents.PRODUCTS)

    @classmethod
    def parse_webhook(cls, headers: Mapping[str, str], body: bytes) -> Notification | None:
        return webhooks.parse_webhook(headers, body)

    def check_credentials(self) -> None:
        domain = self._client.execute(documents.SHOP, {}).data["shop"]["myshopifyDomain"]
        # A renamed store answers at both domains, but signs its requests with the original one.
        if domain != settings.SHOPIFY_DOMAIN:
            raise CredentialsRejected(f"BOOKSTORE_SHOPIFY_DOMAIN must be {domain}.")

    def register_webhooks(self, url: str) -> None:
        webhooks.register_webhooks(self._client, url)

    def fetch_orders(self, cursor: Cursor) -> Page[Sequence[ShopOrder | UnreadableOrder]]:
        total_count = None
        if not cursor:
            count = self._client.execute(documents.ORDER_COUNT, {}).data["ordersCount"]
            total_count = count["count"] if count else None
        page = self._order_pager.fetch_page(cursor)
        orders = [parse_order(order, page.content["shop"]) for order in page.content["page"]]
        return Page(orders, page.cursor, page.has_more, total_count)

    def fetch_order(self, external_id: str) -> ShopOrder | UnreadableOrder | None:
        variables = {"id": f"gid://shopify/Order/{external_id}"}
        data = self._client.execute(documents.ORDER, variables).data
        if not data["order"]:
            return None
        self._client.complete_connections(data["order"])
        return parse_order(data["order"], data["shop"])

    def fetch_products(self, cursor: Cursor) -> Page[ProductChanges]:
        page = self._product_pager.fetch_page(cursor)
        products = parse_products(page.content["page"], page.content["shop"])
        return Page(products, page.cursor, page.has_more)

    def fetch_product(self, external_id: str) -> ProductChanges:
        variables = {"id": f"gid://shopify/Product/{external_id}"}
        data = self._client.execute(documents.PRODUCT, variables).data
        if not data["product"]:
            return ProductChanges()
        self._client.complete_connections(data["product"])
        return parse_products([data["product"]], data["shop"])

    def hold_order(self, operation: Operation) -> None:
        self._run_write(changes.hold_order, operation)

    def release_order(self, operation: Operation) -> None:
        self._run_write(changes.release_order, operation)

    def cancel_order(self, operation: Operation) -> None:
        self._run_write(changes.cancel_order, operation)

    def remove_copies(self, operation: Operation) -> None:
        self._run_write(changes.remove_copies, operation)

    def change_address(self, operation: Operation) -> None:
        self._run_write(changes.change_address, operation)

    def send_refund(self, operation: Operation) -> ShopRefund:
        return self._run_write(refunds.send_refund, operation)

    def _run_write[Value](
        self, write: Callable[[ShopifyClient, Operation], Value], operation: Operation
    ) -> Value:
        try:
            return write(self._client, operation)
        except ShopRefused as error:
            # The cause may be an earlier attempt that took effect after the order was read.
            # A job's result is definite.
            if operation.is_repeat and not operation.job_id:
                raise OutcomeUnknown(str(error)) from None
            raise
