"""One Redis subscription for each web process, which wakes that process's event streams."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import Context
from typing import Any

from django.conf import settings
from django.db import Error, connection
from redis import RedisError
from redis.asyncio import Redis

from assistant.web.health import get_service_state
from bookstore.core.pubsub import TURN_STARTED, get_channel

CHECK_INTERVAL = 3
# A turn that ends within this many seconds is rendered only once, with its reply.
TURN_START_DELAY = 1


class Subscription:
    """Tells one event stream when its page may have changed."""

    # The latest result of `get_service_state`. Empty while the process has no stream.
    service_state = ""

    def __init__(self) -> None:
        self._event = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None

    def wake(self, delay: float = 0) -> None:
        if not delay:
            self._event.set()
        elif not self._timer:
            self._timer = asyncio.get_running_loop().call_later(delay, self._event.set)

    async def wait_for_update(self, timeout: float) -> None:
        """The caller then reads the database, which also serves any delayed wake-up."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self._event.wait()
        self._event.clear()
        if self._timer:
            self._timer.cancel()
            self._timer = None


# However many chats are open, they never use more database connections than there are threads.
_executor = ThreadPoolExecutor(4, "events")
_subscriptions: dict[str, set[Subscription]] = defaultdict(set)
_tasks: list[asyncio.Task[None]] = []


async def run_with_connection[T](read: Callable[[], T]) -> T:
    """Call `read` in the thread pool, and release its database connection afterwards."""

    def call_and_close() -> T:
        try:
            return read()
        finally:
            connection.close()

    return await asyncio.get_running_loop().run_in_executor(_executor, call_and_close)


@contextmanager
def subscribe_to_updates(customer_id: int) -> Iterator[Subscription]:
    if not _tasks:
        # These outlive the request that starts them, so they must not inherit its context.
        for job in (_listen_for_updates, _poll_service_state):
            _tasks.append(asyncio.create_task(job(), context=Context()))
    channel, subscription = get_channel(customer_id), Subscription()
    _subscriptions[channel].add(subscription)
    try:
        yield subscription
    finally:
        _subscriptions[channel].remove(subscription)
        if not _subscriptions[channel]:
            del _subscriptions[channel]


def _wake_streams(*channels: str, delay: float = 0) -> None:
    for channel in channels:
        for subscription in _subscriptions.get(channel, ()):
            subscription.wake(delay)


async def _listen_for_updates() -> None:
    options: dict[str, Any] = {"health_check_interval": CHECK_INTERVAL, **settings.REDIS_TIMEOUTS}
    while True:
        client = Redis.from_url(settings.REDIS_URL, **options)
        with suppress(RedisError, OSError):
            async with client, client.pubsub() as pubsub:
                await pubsub.psubscribe(get_channel("*"))
                while True:
                    message = await pubsub.get_message(timeout=CHECK_INTERVAL) or {}
                    if message.get("type") == "pmessage":
                        delay = TURN_START_DELAY if message["data"] == TURN_STARTED.encode() else 0
                        _wake_streams(message["channel"].decode(errors="replace"), delay=delay)
                    elif message.get("type") == "psubscribe":
                        # Updates published before the subscription are lost.
                        _wake_streams(*_subscriptions)
        await asyncio.sleep(1)


async def _poll_service_state() -> None:
    """A worker's death publishes no update, so poll for it here, once for all streams."""
    while True:
        with suppress(Error):
            state = await run_with_connection(get_service_state) if _subscriptions else ""
            if state != Subscription.service_state:
                Subscription.service_state = state
                _wake_streams(*_subscriptions)
        await asyncio.sleep(CHECK_INTERVAL)
