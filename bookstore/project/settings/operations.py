"""Logs, metrics, sealing and retention."""

from django.core.exceptions import ImproperlyConfigured

from .environment import env, shared

# Agent workers are not given it, and seal nothing.
AUDIT_KEY = env.str("BOOKSTORE_AUDIT_KEY", "")
# Without a token, /metrics responds with 404.
METRICS_TOKEN = env.str("BOOKSTORE_METRICS_TOKEN", "")
# Days after its last message that a chat is deleted. 0 keeps chats for ever.
CHAT_RETENTION_DAYS = env.int("BOOKSTORE_CHAT_RETENTION_DAYS", 180)
if CHAT_RETENTION_DAYS < 0:
    raise ImproperlyConfigured("BOOKSTORE_CHAT_RETENTION_DAYS must not be negative.")

SENTRY_DSN = shared.SENTRY_DSN
LOGGING_CONFIG = "bookstore.project.logging.configure_logging"
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"json": {"()": "bookstore.project.logging.Formatter"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        # Their default handlers would bypass the masking.
        **{name: {"handlers": [], "propagate": True} for name in ("django", "uvicorn")},
        # URLs contain sign-in tokens.
        "uvicorn.access": {"propagate": False},
        **{name: {"level": "INFO"} for name in ("audit", "bookstore", "assistant", "reviews")},
    },
}
