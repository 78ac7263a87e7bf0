"""Logs and error reports, which carry the turn id but no token or personal data."""

import logging
import logging.config
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from traceback import format_exception
from typing import Any
from uuid import UUID

from celery.signals import setup_logging
from django.conf import settings
from pythonjsonlogger.json import JsonFormatter

from bookstore.core.masking import mask_personal_data

_turn_id: ContextVar[str] = ContextVar("turn", default="")

UUID_PATTERN = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
SECRET_PATTERN = re.compile(
    # A password in a URL,
    r"(?<=://)[^/\s:@]*:[^/\s@]+(?=@)"
    # a query string,
    r"|(?<=[\w/]\?)[\w.%-]+=[^\s'\"]*"
    # the row or key that PostgreSQL quotes in an error,
    r"|(?<=DETAIL:  ).*"
    # and anything long and random, as tokens are.
    r"|(?<![\w-])(?=[\w-]*\d)(?=[\w-]*[A-Za-z])[\w-]{27,}"
)


@contextmanager
def bind_turn_id(turn_id: UUID | str) -> Iterator[None]:
    """Add `turn_id` to every log record and error report from inside the block."""
    reset_token = _turn_id.set(str(turn_id))
    try:
        yield
    except Exception as error:
        # Celery logs it only after the block has ended.
        error.add_note(f"In turn {turn_id}")
        raise
    finally:
        _turn_id.reset(reset_token)


def scrub_text(text: str) -> str:
    # Every second part is a UUID, whose digits could pass for a phone number.
    parts = re.split(f"({UUID_PATTERN})", text)
    parts[::2] = [mask_personal_data(SECRET_PATTERN.sub("[hidden]", part)) for part in parts[::2]]
    return "".join(parts)


class Formatter(JsonFormatter):
    """Emits only these fields, since libraries attach requests and task arguments to records.

    Application code adds ids, codes and numbers with `extra={"facts": {...}}`.
    """

    def add_fields(self, log_data: dict[str, Any], record: Any, message_dict: Any) -> None:
        log_data.update(
            at=self.formatTime(record, "%Y-%m-%dT%H:%M:%S%z"),
            level=record.levelname,
            process=settings.PROCESS or "command",
            logger=record.name,
            message=scrub_text(record.getMessage()),
        )
        if turn := _turn_id.get():
            log_data["turn"] = turn
        log_data.update(getattr(record, "facts", {}))
        if record.exc_info:
            log_data["traceback"] = scrub_text("".join(format_exception(*record.exc_info)))


def configure_logging(config: dict[str, Any]) -> None:
    """Django's LOGGING_CONFIG, so it runs first in every process."""
    logging.config.dictConfig(config)
    if settings.SENTRY_DSN:
        _configure_sentry()


@setup_logging.connect
def _disable_celery_logging(**_kwargs: Any) -> None:
    """While this signal has a receiver, Celery adds no handlers that bypass the masking."""


def _configure_sentry() -> None:
    # Imported only here, because it slows the start of every command.
    import sentry_sdk
    from sentry_sdk.integrations.atexit import AtexitIntegration
    from sentry_sdk.integrations.logging import LoggingIntegration

    # Django and Celery log every exception that they catch, so no other integration is needed.
    errors = LoggingIntegration(level=None, breadcrumb_level=None, event_level=logging.ERROR)
    sentry_sdk.init(
        settings.SENTRY_DSN,
        integrations=[errors, AtexitIntegration(callback=lambda _pending, _timeout: None)],
        default_integrations=False,
        auto_enabling_integrations=False,
        attach_stacktrace=False,
        data_collection={"stack_frame_variables": False},
        before_send=_scrub_event,
    )


def _scrub_event(event: Any, _hint: Any) -> Any:
    """Keep the stack trace and the turn id. Exception messages may contain personal data."""
    fields = (
        "event_id",
        "timestamp",
        "level",
        "logger",
        "platform",
        "release",
        "server_name",
        "sdk",
    )
    report = {name: event[name] for name in (*fields, "exception") if name in event}
    for exception in report.get("exception", {}).get("values", []):
        exception["value"] = ""
    # The format string, without its arguments.
    report["message"] = scrub_text(event.get("logentry", {}).get("message", ""))
    report["tags"] = {"process": settings.PROCESS or "command"}
    if turn := _turn_id.get():
        report["tags"]["turn"] = turn
    return report
