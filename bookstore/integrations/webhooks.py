"""Delivers the outbox as Standard Webhooks: at least once, and in order for each order."""

import asyncio
import json
import random
import time
from contextlib import suppress
from datetime import UTC, timedelta
from email.utils import parsedate_to_datetime
from math import ceil
from typing import Any

import httpx
from django.conf import settings
from django.core.cache import cache
from django.db import transaction
from django.db.models import Exists, OuterRef
from django.utils import timezone
from redis import RedisError
from standardwebhooks import Webhook

from bookstore.core.locks import try_advisory_lock
from bookstore.core.task_queue import enqueue_task
from bookstore.models import Delivery, ShopEvent
from bookstore.orders.services.base import lock_order
from bookstore.outbox.shop_events import (
    SEND_WEBHOOKS,
    alert_support,
    complete_events,
    describe_copies,
    request_deferred_refunds,
)

Status, Outcome = ShopEvent.Status, Delivery.Outcome

MAX_CONCURRENCY = 10
# After this long the task re-enqueues itself, so that the worker can run other tasks.
TIME_SLICE_SECONDS = 5
# Upper bounds on Retry-After, for the refused event and for all the others.
MAX_RETRY_AFTER_SECONDS, MAX_PAUSE_SECONDS = 24 * 3600, 3600
PAUSE_KEY = "webhooks-paused"
# With these, Retry-After describes the receiver and not one event.
OVERLOAD_STATUSES = (httpx.codes.TOO_MANY_REQUESTS, httpx.codes.SERVICE_UNAVAILABLE)


def send_due_webhooks() -> None:
    start_time = time.monotonic()
    # With one sender, a slow shop occupies one worker, and events cannot be reordered.
    with try_advisory_lock("webhooks") as has_lock:
        while has_lock and not _is_paused() and (events := _claim_events()):
            if not settings.WEBHOOK_URL:
                for event in events:
                    _mark_stuck(event)
                continue
            messages = [(event, build_webhook_body(event)) for event in events]
            for delivery, retry_after in asyncio.run(_post_events(messages)):
                _record_delivery(delivery, retry_after)
                if retry_after and delivery.status_code in OVERLOAD_STATUSES:
                    with suppress(RedisError):
                        cache.set(PAUSE_KEY, True, min(retry_after, MAX_PAUSE_SECONDS))
            if time.monotonic() - start_time > TIME_SLICE_SECONDS:
                break
        else:
            return
    enqueue_task(SEND_WEBHOOKS)


def build_webhook_body(event: ShopEvent) -> str:
    data: dict[str, Any] = {"order": event.order.number, "sequence": event.pk}
    if event.refund:
        data |= {
            "payment_id": str(event.payment_id),
            "amount": str(event.amount),
            "currency": event.refund.currency,
            "reason": event.refund.kind,
        }
    if event.kind == ShopEvent.Kind.ADDRESS_CHANGED:
        data["address"] = event.order.address
    if event.copies:
        data["lines"] = describe_copies(event)
    return json.dumps({"type": event.kind, "timestamp": event.created_at.isoformat(), "data": data})


def _is_paused() -> bool:
    with suppress(RedisError):
        return bool(cache.get(PAUSE_KEY))
    return False


@transaction.atomic
def _claim_events() -> list[ShopEvent]:
    """Claim each order's next event. The attempt is counted first, in case the worker dies."""
    webhooks, now = ShopEvent.objects.filter(channel=ShopEvent.Channel.WEBHOOK), timezone.now()
    earlier = webhooks.filter(
        order=OuterRef("order"), pk__lt=OuterRef("pk"), status__in=ShopEvent.UNFINISHED
    )
    events = list(
        webhooks.filter(~Exists(earlier), status=Status.OPEN, next_attempt_at__lte=now)
        .select_related("order", "refund")
        .select_for_update(skip_locked=True, of=["self"])
        .order_by("next_attempt_at")[:MAX_CONCURRENCY]
    )
    for event in events:
        event.attempts += 1
        event.next_attempt_at = now + timedelta(seconds=2 * settings.WEBHOOK_TIMEOUT_SECONDS)
    ShopEvent.objects.bulk_update(events, ["attempts", "next_attempt_at"])
    return events


async def _post_events(messages: list[tuple[ShopEvent, str]]) -> list[tuple[Delivery, int]]:
    async with httpx.AsyncClient(timeout=None) as client:
        return await asyncio.gather(*(_post_event(client, *message) for message in messages))


async def _post_event(
    client: httpx.AsyncClient, event: ShopEvent, body: str
) -> tuple[Delivery, int]:
    """Return the attempt, and the response's Retry-After in seconds, or 0."""
    delivery, retry_after, start_time = Delivery(event=event), 0, time.monotonic()
    webhook_id = str(event.public_id)
    secrets = filter(None, [settings.WEBHOOK_SECRET, settings.WEBHOOK_OLD_SECRET])
    signatures = [Webhook(secret).sign(webhook_id, delivery.at, body) for secret in secrets]
    headers = {
        "content-type": "application/json",
        "webhook-id": webhook_id,
        "webhook-timestamp": str(int(delivery.at.timestamp())),
        "webhook-signature": " ".join(signatures),
    }
    try:
        # httpx's timeouts restart with every byte received.
        async with (
            asyncio.timeout(settings.WEBHOOK_TIMEOUT_SECONDS),
            client.stream("POST", settings.WEBHOOK_URL, content=body, headers=headers) as response,
        ):
            delivery.status_code = response.status_code
            delivery.outcome = Outcome.DELIVERED if response.is_success else Outcome.REFUSED
            retry_after = _parse_retry_after(response.headers.get("retry-after", ""))
    except TimeoutError:
        delivery.outcome = Outcome.TIMED_OUT
    except httpx.ConnectError, httpx.InvalidURL:
        delivery.outcome = Outcome.UNREACHABLE
    except httpx.HTTPError:
        delivery.outcome = Outcome.BROKEN
    delivery.milliseconds = round(1000 * (time.monotonic() - start_time))
    return delivery, retry_after


def _parse_retry_after(value: str) -> int:
    """Convert a number of seconds or an HTTP date to seconds. An invalid `value` gives 0."""
    try:
        if value.isdecimal():
            seconds = int(value)
        else:
            date = parsedate_to_datetime(value)
            seconds = ceil(
                (date.replace(tzinfo=date.tzinfo or UTC) - timezone.now()).total_seconds()
            )
    except ValueError, OverflowError:
        return 0
    return min(max(seconds, 0), MAX_RETRY_AFTER_SECONDS)


@transaction.atomic
def _record_delivery(delivery: Delivery, retry_after: int) -> None:
    event, delays = delivery.event, settings.WEBHOOK_RETRY_SECONDS
    if is_removal := event.kind == ShopEvent.Kind.ITEMS_CANCELLED:
        lock_order(event.order)
    delivery.save()
    queryset = ShopEvent.objects.filter(pk=event.pk)
    if delivery.outcome == Outcome.DELIVERED:
        complete_events(queryset)
        if is_removal:
            request_deferred_refunds(event.order)
    elif delivery.status_code == httpx.codes.GONE or event.attempts > len(delays):
        _mark_stuck(event)
    else:
        # Jitter, so that a recovering shop does not receive every retry at once.
        seconds = max(delays[event.attempts - 1], retry_after)
        delay = timedelta(seconds=seconds * random.uniform(1, 1.2))
        queryset.update(next_attempt_at=timezone.now() + delay)


@transaction.atomic
def _mark_stuck(event: ShopEvent) -> None:
    if ShopEvent.objects.filter(pk=event.pk, status=Status.OPEN).update(status=Status.STUCK):
        alert_support("webhook_stuck", event.order, event=event.pk)
