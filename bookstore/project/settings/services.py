"""PostgreSQL, the cache and Celery."""

from typing import Any

from .environment import env, shared

PROCESS = env.str("BOOKSTORE_PROCESS", "")
IS_AGENT = PROCESS in ("agent", "agent-model")
IS_WORKER = IS_AGENT or PROCESS in ("shop", "beat")


def _build_database_config(variable: str) -> dict[str, Any]:
    database: dict[str, Any] = env.db_url(variable, "postgres:///bookstore")
    options = database.setdefault("OPTIONS", {})
    options.setdefault("connect_timeout", 5)
    database["CONN_HEALTH_CHECKS"] = True
    if PROCESS == "web":
        # Under ASGI each request has a thread of its own, so only a pool reuses connections.
        options["pool"] = {"min_size": 2, "max_size": 16, "timeout": 10}
        # With the default backoff, reconnecting would take about as long as the outage did.
        options["pool"]["reconnect_timeout"] = 3
    elif PROCESS:
        database["CONN_MAX_AGE"] = None
    return database


# `default` uses this process's role. Only agent workers have a second alias.
DATABASES = {"default": _build_database_config("BOOKSTORE_DATABASE_URL")}
if "BOOKSTORE_READER_URL" in env:
    DATABASES["reader"] = _build_database_config("BOOKSTORE_READER_URL")

SESSION_ENGINE = "bookstore.core.sessions"

REDIS_URL = shared.REDIS_URL
REDIS_TIMEOUTS = {"socket_connect_timeout": 1, "socket_timeout": 2}
CACHES = {"default": {"BACKEND": "bookstore.core.cache.SharedCache", "LOCATION": REDIS_URL}}
SILENCED_SYSTEM_CHECKS = [
    # It recognises only a few backends by name. Redis increments are atomic, as it requires.
    "django_ratelimit.W001",
    # Desktop apps are redirected to http on loopback. Registration allows http nowhere else.
    "oauth2_provider.W008",
]

CELERY_BROKER_URL = REDIS_URL
CELERY_BROKER_TRANSPORT_OPTIONS = {
    "socket_connect_timeout": 1,
    "socket_timeout": 10,
    "socket_keepalive": True,
    "max_retries": 0,
}
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
# PostgreSQL is the source of truth: a sweep recovers the work of a lost message.
CELERY_TASK_PUBLISH_RETRY = False
CELERY_TASK_IGNORE_RESULT = True
CELERY_TASK_DEFAULT_QUEUE = "shop"
CELERY_TASK_TIME_LIMIT = 30 * 60
CELERY_WORKER_PREFETCH_MULTIPLIER = 1
# In KiB. A child that a large import has grown is replaced, which returns its memory.
CELERY_WORKER_MAX_MEMORY_PER_CHILD = 300_000 if PROCESS == "shop" else None
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_WORKER_HIJACK_ROOT_LOGGER = False
# Celery would otherwise reconnect to PostgreSQL for every task.
CELERY_DB_REUSE_MAX = 100_000
