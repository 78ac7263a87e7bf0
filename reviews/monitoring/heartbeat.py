"""A periodic task whose result shows that both the scheduler and the shop worker are running."""

from contextlib import suppress

from redis import RedisError

from bookstore.core.cache import get_redis

HEARTBEAT_KEY = "heartbeat:shop"
HEARTBEAT_INTERVAL, HEARTBEAT_TTL = 5, 20


def record_heartbeat() -> None:
    with suppress(RedisError):
        get_redis().set(HEARTBEAT_KEY, 1, ex=HEARTBEAT_TTL)


def has_heartbeat() -> bool:
    return bool(get_redis().exists(HEARTBEAT_KEY))
