"""Rate limits on django-ratelimit. Its windows are fixed, so they must never limit money."""

from typing import Any

from django_ratelimit.core import get_usage
from redis import RedisError


class LimiterUnavailable(Exception):
    """Redis is unreachable. Each caller decides whether to fail open or closed."""


def get_retry_after(group: str, key: object, rate: str, *, count: bool = True) -> int:
    """Return 0 if another use is within `rate`, else the seconds to wait. `count` records it."""
    usage = _get_usage(group, key, rate, increment=count)
    use_count = usage["count"] if count else usage["count"] + 1
    if use_count > usage["limit"]:
        use_count -= _get_usage(f"{group}:released", key, rate, increment=False)["count"]
    return max(int(usage["time_left"]), 1) if use_count > usage["limit"] else 0


def release_use(group: str, key: object, rate: str) -> None:
    """Allow one more use in the current window."""
    _get_usage(f"{group}:released", key, rate, increment=True)


def _get_usage(group: str, key: object, rate: str, *, increment: bool) -> Any:
    try:
        return get_usage(None, group=group, key=lambda *_: str(key), rate=rate, increment=increment)
    except RedisError as error:
        raise LimiterUnavailable from error
