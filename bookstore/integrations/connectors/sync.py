"""Polls the shop, one page at a time. The first sync is the first pass, from an empty cursor."""

import logging
from collections import Counter
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from django.conf import settings
from django.db import transaction
from django.db.models import Q
from django.utils import timezone
from django.utils.translation import gettext as _

from bookstore.core.task_queue import enqueue_task
from bookstore.integrations.connectors.connection import save_columns
from bookstore.integrations.connectors.ingest import store_orders, store_products
from bookstore.integrations.connectors.protocol import (
    ConnectorError,
    CredentialsRejected,
    Resource,
    ShopUnavailable,
)
from bookstore.integrations.connectors.registry import get_connector
from bookstore.integrations.connectors.status import has_sync_stopped
from bookstore.integrations.connectors.validation import clean_text
from bookstore.integrations.upsert.merge import SETTLED_AGE
from bookstore.models import Mail, Order, ShopConnection
from bookstore.outbox.mail import SEND_MAIL

logger = logging.getLogger(__name__)

# The name of the advisory lock that the caller of `sync_pages` holds.
SYNC_LOCK = "connector-sync"
PRODUCT_INTERVAL = timedelta(minutes=10)
WEBHOOK_CHECK_INTERVAL = timedelta(hours=1)


class PageResult(NamedTuple):
    resource: Resource
    # By the outcome of the upsert.
    counts: Counter[str]
    total_count: int | None
    has_more: bool


def sync_pages(connection: ShopConnection, *, is_forced: bool = False) -> Iterator[PageResult]:
    """Yield after each stored page, so that the caller can stop and a later call can resume.

    With `is_forced`, products and webhooks are included even if their interval has not passed.
    """
    try:
        if is_forced or _is_due(connection.webhooks_checked_at, WEBHOOK_CHECK_INTERVAL):
            _register_webhooks(connection)
        yield from _sync_orders(connection)
        if is_forced or _is_due(connection.products_synced_at, PRODUCT_INTERVAL):
            yield from _sync_products(connection)
    except Exception as error:
        _record_failure(connection, error)
        raise
    if connection.is_outage_reported:
        save_columns(connection, is_outage_reported=False)


def preview_pages(connection: ShopConnection) -> Iterator[PageResult]:
    """Read what `sync_pages` would, and roll back each page."""
    connector, cursor, has_more = get_connector(), connection.order_cursor, True
    while has_more:
        read_at = timezone.now()
        orders, cursor, has_more, total_count = connector.fetch_orders(cursor)
        with transaction.atomic():
            counts = store_orders(orders, read_at)
            transaction.set_rollback(True)
        yield PageResult(Resource.ORDER, counts, total_count, has_more)
    cursor, has_more = connection.product_cursor, True
    while has_more:
        products, cursor, has_more, total_count = connector.fetch_products(cursor)
        with transaction.atomic():
            counts = store_products(products)
            transaction.set_rollback(True)
        yield PageResult(Resource.PRODUCT, counts, total_count, has_more)


def restart_sync(connection: ShopConnection) -> None:
    """Make the next passes read every order and product."""
    cursors: dict[str, object] = {"order_cursor": {}, "product_cursor": {}}
    save_columns(connection, **cursors, pass_started_at=None, products_synced_at=None)


def is_paused(connection: ShopConnection) -> bool:
    return bool(connection.paused_until and connection.paused_until > timezone.now())


def pause_for_throttling(connection: ShopConnection, error: Exception) -> None:
    if isinstance(error, ShopUnavailable) and error.retry_after:
        paused_until = timezone.now() + timedelta(seconds=error.retry_after)
        save_columns(connection, paused_until=paused_until)


def _is_due(last_time: datetime | None, interval: timedelta) -> bool:
    return last_time is None or last_time + interval < timezone.now()


def _sync_orders(connection: ShopConnection) -> Iterator[PageResult]:
    if not (started_at := connection.pass_started_at):
        started_at = timezone.now()
        save_columns(connection, pass_started_at=started_at, read_count=0, total_count=None)
    has_more = True
    while has_more:
        read_at = timezone.now()
        orders, cursor, has_more, total_count = get_connector().fetch_orders(
            connection.order_cursor
        )
        # The cursor is saved afterwards, so a crash repeats a page and never skips one.
        counts = store_orders(orders, read_at)
        if not has_more:
            _confirm_unchanged_orders(started_at)
        save_columns(
            connection,
            order_cursor=cursor,
            read_count=connection.read_count + len(orders),
            total_count=total_count or connection.total_count,
            progressed_at=timezone.now(),
            pass_started_at=started_at if has_more else None,
            synced_at=connection.synced_at if has_more else started_at,
            error="",
            are_credentials_rejected=False,
        )
        yield PageResult(Resource.ORDER, counts, connection.total_count, has_more)


def _sync_products(connection: ShopConnection) -> Iterator[PageResult]:
    has_more = True
    while has_more:
        page = get_connector().fetch_products(connection.product_cursor)
        counts, has_more = store_products(page.content), page.has_more
        synced_at = connection.products_synced_at if has_more else timezone.now()
        save_columns(connection, product_cursor=page.cursor, products_synced_at=synced_at)
        yield PageResult(Resource.PRODUCT, counts, page.total_count, has_more)


@transaction.atomic
def _confirm_unchanged_orders(as_of: datetime) -> None:
    """A complete pass shows that the other orders had not changed by its start, `as_of`.

    Without such passes `imported_at` ages, and the policy sends requests to review.
    """
    # Freshness matters only while copies can be cancelled, and a quarter of the limit is enough.
    is_open = Q(status__in=["processing", "held"]) | Q(
        status="shipped", placed_at__gt=as_of - SETTLED_AGE
    )
    threshold = as_of - timedelta(minutes=settings.POLICY.file_fresh_minutes) / 4
    orders = Order.objects.filter(is_open, link__problem="", imported_at__lt=threshold)
    unlocked = orders.select_for_update(no_key=True, skip_locked=True, of=["self"])
    Order.objects.filter(pk__in=unlocked.values("pk")).update(imported_at=as_of)


def _register_webhooks(connection: ShopConnection) -> None:
    """A failure here does not stop the sync, which needs no webhooks."""
    error = ""
    if settings.SITE_URL.startswith("http:") and settings.CONNECTOR_URL.startswith("https:"):
        error = _("The shop can send webhooks only if BOOKSTORE_URL is a public https address.")
    else:
        try:
            url = f"{settings.SITE_URL}/connectors/{settings.CONNECTOR}/"
            get_connector().register_webhooks(url)
        except ConnectorError as failure:
            error = clean_text(failure)
    save_columns(connection, webhooks_checked_at=timezone.now(), webhook_error=error)


@transaction.atomic
def _record_failure(connection: ShopConnection, error: Exception) -> None:
    # Any other exception's text may quote an order.
    message = clean_text(error) if isinstance(error, ConnectorError) else type(error).__name__
    logger.warning("The shop sync failed: %s", message)
    is_rejected = isinstance(error, CredentialsRejected)
    save_columns(connection, error=message, are_credentials_rejected=is_rejected)
    if is_rejected:
        # New credentials may also be the first that can register webhooks.
        save_columns(connection, webhooks_checked_at=None)
    pause_for_throttling(connection, error)
    if (is_rejected or has_sync_stopped(connection)) and not connection.is_outage_reported:
        save_columns(connection, is_outage_reported=True)
        minutes = str(settings.POLICY.file_fresh_minutes)
        details = {"error": message, "minutes": minutes}
        Mail.objects.create(template="sync_stopped", to_support=True, details=details)
        enqueue_task(SEND_MAIL)
