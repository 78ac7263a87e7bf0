"""Notifies a customer's open pages of a change, which they then read from PostgreSQL."""

from contextlib import suppress

from django.db import transaction
from redis import RedisError

from bookstore.core.cache import get_redis

CHANGED, TURN_STARTED = "changed", "turn_started"


def get_channel(customer_id: int | str) -> str:
    return f"customer:{customer_id}"


def publish_update(customer_id: int, message: str = CHANGED) -> None:
    def publish() -> None:
        # Pages also poll, so a lost notification only delays the update.
        with suppress(RedisError):
            get_redis().publish(get_channel(customer_id), message)

    transaction.on_commit(publish)
