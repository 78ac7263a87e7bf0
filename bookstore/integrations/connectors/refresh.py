"""Reads single records again: after a webhook, and before a self-service change."""

import time
from datetime import timedelta

from django.conf import settings
from django.db import close_old_connections
from django.utils import timezone

from bookstore.core.task_queue import enqueue_task
from bookstore.integrations.connectors.connection import ensure_connection
from bookstore.integrations.connectors.ingest import read_order, store_products
from bookstore.integrations.connectors.protocol import Resource, ShopUnavailable
from bookstore.integrations.connectors.registry import get_connector
from bookstore.integrations.connectors.sync import pause_for_throttling
from bookstore.models import Order, OrderLink, RefreshRequest
from bookstore.orders.services.freshness import mark_unconfirmed

REFRESH_RECORDS = "bookstore.integrations.tasks.refresh_records"
REFRESH_ORDER = "bookstore.integrations.tasks.refresh_order"
REREAD_LOCK = "connector-reread"
RETRY_DELAY = timedelta(seconds=60)
POLL_SECONDS = 0.1


def request_refresh(resource: Resource, external_id: str) -> None:
    _save_request(resource, external_id)
    enqueue_task(REFRESH_RECORDS)


def reread_order(order: Order) -> bool:
    """Wait for the shop worker to read `order` again. Return False if it could not.

    The order then has a doubt, so that the policy sends it to review. The caller must hold no lock.
    """
    if not settings.CONNECTOR:
        return True
    links = OrderLink.objects.filter(order=order)
    if not (link := links.first()):
        # It came from a file or the shop API, which may have stopped when the connector started.
        mark_unconfirmed(order)
        return False
    request = _save_request(Resource.ORDER, link.external_id)
    failures = RefreshRequest.objects.filter(pk=request.pk, failed_at__gte=request.requested_at)
    # A task of its own, so that it does not wait behind a burst of webhooks.
    enqueue_task(REFRESH_ORDER, link.external_id)
    deadline = time.monotonic() + settings.CONNECTOR_REREAD_SECONDS
    while not (link := links.filter(read_at__gte=request.requested_at).first()):
        if failures.exists() or time.monotonic() > deadline:
            mark_unconfirmed(order)
            # The read may have finished just before the doubt was added, and only a read ends it.
            _save_request(Resource.ORDER, request.external_id)
            return False
        # Waiting requests would otherwise exhaust the web's connection pool.
        close_old_connections()
        time.sleep(POLL_SECONDS)
    return not link.problem


def find_due_request() -> RefreshRequest | None:
    due = RefreshRequest.objects.filter(next_attempt_at__lte=timezone.now())
    return due.order_by("next_attempt_at").first()


def find_awaited_request(external_id: str) -> RefreshRequest | None:
    """Return the request for this order, unless `reread_order` has timed out."""
    threshold = timezone.now() - timedelta(seconds=settings.CONNECTOR_REREAD_SECONDS)
    requests = RefreshRequest.objects.filter(resource=Resource.ORDER, external_id=external_id)
    return requests.filter(requested_at__gt=threshold).first()


def run_refresh(request: RefreshRequest) -> bool:
    """Return False if the shop is unavailable, in which case `request` is retried later."""
    row, started_at = RefreshRequest.objects.filter(pk=request.pk), timezone.now()
    # Postponed first, so that a record which raises does not block the others.
    row.update(next_attempt_at=started_at + RETRY_DELAY)
    connection = ensure_connection()
    try:
        if request.resource == Resource.ORDER:
            read_order(request.external_id)
        else:
            store_products(get_connector().fetch_product(request.external_id))
    except ShopUnavailable as error:
        row.update(failed_at=started_at)
        pause_for_throttling(connection, error)
        return False
    # A request that arrived during the read may be about a later change.
    row.filter(requested_at__lte=started_at).delete()
    return True


def _save_request(resource: Resource, external_id: str) -> RefreshRequest:
    (request,) = RefreshRequest.objects.bulk_create(
        [RefreshRequest(resource=resource, external_id=external_id)],
        update_conflicts=True,
        unique_fields=["resource", "external_id"],
        update_fields=["requested_at", "next_attempt_at"],
    )
    return request
