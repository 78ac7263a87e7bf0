"""Django's Redis cache, adapted for sharing with the agent workers."""

import json
from functools import cache
from typing import Any

from django.conf import settings
from django.core.cache.backends.redis import RedisCache, RedisCacheClient
from redis import Redis


class JsonSerializer:
    """Agent workers write to this cache, so the web must never unpickle from it."""

    def dumps(self, obj: Any) -> bytes:
        return json.dumps(obj).encode()

    def loads(self, data: Any) -> Any:
        return json.loads(data)


class SharedClient(RedisCacheClient):
    def get_client(self, key: object = None, *, write: bool = False) -> Redis:
        """The base class builds a client for each command, which costs more than the command."""
        return get_redis()


class SharedCache(RedisCache):
    @property
    def _cache(self) -> RedisCacheClient:
        return _get_shared_client()


@cache
def _get_shared_client() -> SharedClient:
    """One for the process: under ASGI, Django creates a cache object for every request."""
    return SharedClient([settings.REDIS_URL], serializer=JsonSerializer)


@cache
def get_redis() -> Redis:
    client: Redis = Redis.from_url(settings.REDIS_URL, **settings.REDIS_TIMEOUTS)
    return client
