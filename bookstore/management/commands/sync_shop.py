import time
from argparse import ArgumentParser
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandError
from django.db import connection as database
from django.utils.translation import gettext as _

from bookstore.integrations.connectors import sync
from bookstore.integrations.connectors.connection import ensure_connection
from bookstore.integrations.connectors.protocol import ConnectorError, Resource, ShopUnavailable
from bookstore.integrations.connectors.registry import get_connector
from bookstore.integrations.connectors.status import find_connection
from bookstore.models import ShopConnection

PROGRESS_SECONDS = 2


class Command(BaseCommand):
    help = "Check the connector's credentials, and read the shop's orders and products now."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--dry-run", action="store_true", help="report, and store nothing")
        parser.add_argument("--full", action="store_true", help="read unchanged records too")

    def handle(self, *, dry_run: bool, full: bool, **kwargs: Any) -> None:
        if not settings.CONNECTOR:
            raise CommandError(
                _("No shop is connected. Set BOOKSTORE_SHOPIFY_* or BOOKSTORE_WOOCOMMERCE_*.")
            )
        try:
            get_connector().check_credentials()
            self.stdout.write(_("Connected to %(url)s.") % {"url": settings.CONNECTOR_URL})
            if dry_run:
                connection = None if full else find_connection()
                self._report_pages(sync.preview_pages(connection or ShopConnection()))
                self.stdout.write(_("This was a dry run: nothing was stored."))
            else:
                with _wait_for_sync_lock():
                    self._sync_shop(is_full=full)
        except ConnectorError as error:
            raise CommandError(str(error)) from None

    def _sync_shop(self, *, is_full: bool) -> None:
        connection = ensure_connection()
        if is_full:
            sync.restart_sync(connection)
        self._report_pages(_resume_after_throttling(connection))
        if connection.webhook_error:
            message = _("Webhooks are not registered, so changes arrive by polling: %(error)s")
            self.stdout.write(message % {"error": connection.webhook_error})
        if not connection.is_writing_enabled:
            self.stdout.write(_("The connector is read-only: changes go on the to-do list."))

    def _report_pages(self, pages: Iterator[sync.PageResult]) -> None:
        totals = {resource: Counter[str]() for resource in Resource}
        labels = {Resource.ORDER: _("Orders"), Resource.PRODUCT: _("Products")}
        reported_at = time.monotonic()
        for resource, counts, total_count, _has_more in pages:
            totals[resource] += counts
            if time.monotonic() - reported_at > PROGRESS_SECONDS:
                reported_at, suffix = time.monotonic(), f"/{total_count}" if total_count else ""
                self.stderr.write(f"{labels[resource]}: {totals[resource].total()}{suffix}", str)
        orders = totals[Resource.ORDER]
        orders["unreadable"] += orders["contradicted"]
        order_summary = _(
            "Orders: %(created)s new, %(updated)s updated, %(unchanged)s unchanged, "
            "%(unreadable)s not applied."
        )
        product_summary = _(
            "Products: %(created)s new, %(updated)s updated, %(unchanged)s unchanged, "
            "%(removed)s removed."
        )
        self.stdout.write(order_summary % orders)
        self.stdout.write(product_summary % totals[Resource.PRODUCT])


@contextmanager
def _wait_for_sync_lock() -> Iterator[None]:
    """The shop worker releases it after each time slice, and PostgreSQL queues waiters in order."""
    with database.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_lock(hashtext(%s), 0)", [sync.SYNC_LOCK])
        try:
            yield
        finally:
            cursor.execute("SELECT pg_advisory_unlock(hashtext(%s), 0)", [sync.SYNC_LOCK])


def _resume_after_throttling(connection: ShopConnection) -> Iterator[sync.PageResult]:
    """Wait as long as the shop asks, provided that a page was stored since the last wait."""
    has_progressed = True
    while True:
        try:
            for page in sync.sync_pages(connection, is_forced=True):
                has_progressed = True
                yield page
            return
        except ShopUnavailable as error:
            if not (error.retry_after and has_progressed):
                raise
            has_progressed = False
            time.sleep(error.retry_after)
