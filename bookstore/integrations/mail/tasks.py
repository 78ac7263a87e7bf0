"""Sends the mail outbox. A crash just after the server accepts a mail sends it twice."""

import logging
import re
import smtplib
import time
from contextlib import suppress
from datetime import timedelta
from urllib.parse import urlsplit

from django.conf import settings
from django.core.mail import EmailMessage, mailers
from django.core.mail.backends.base import BaseEmailBackend
from django.utils import timezone

from bookstore.core.locks import try_advisory_lock
from bookstore.core.task_queue import schedule_every
from bookstore.integrations.mail.rendering import render_mail
from bookstore.models import Mail

logger = logging.getLogger(__name__)

# Exponential backoff from 30 seconds to one hour: three days in total.
MIN_BACKOFF, MAX_BACKOFF, MAX_ATTEMPTS = timedelta(seconds=30), timedelta(hours=1), 80
TIME_SLICE_SECONDS = 60
# A reply that blames the recipient: an enhanced status code of RFC 3463, or a usual wording.
UNKNOWN_RECIPIENT = re.compile(
    rb"(?i)^5\.(1\.([1236]|10)|2\.1)\b|user unknown|unknown (user|recipient)"
    rb"|no such (user|recipient|mailbox)|mailbox (not found|does not exist)|unrouteable address"
)
# Some servers use those codes for a rejected sender or a refusal to relay too.
CONFIGURATION_ERROR = re.compile(rb"(?i)\bsender (address|verif)|relay(ing)? (access|denied|not)")


@schedule_every(seconds=10)
def send_mail() -> None:
    # With one sender, no mail is sent twice, and a hung server occupies at most one worker.
    with try_advisory_lock("mail") as has_lock:
        if not has_lock:
            return
        mailer, deadline = mailers.default, time.monotonic() + TIME_SLICE_SECONDS
        waiting = Mail.objects.filter(status=Mail.Status.WAITING).order_by("next_attempt_at")
        try:
            while mail := waiting.filter(next_attempt_at__lte=timezone.now()).first():
                if not _attempt_delivery(mail, mailer) or time.monotonic() > deadline:
                    break
        finally:
            _close_connection(mailer)


def _attempt_delivery(mail: Mail, mailer: BaseEmailBackend) -> bool:
    """Return False if connecting or logging in failed, as it would for the next mail too."""
    try:
        message = _build_message(mail)
        if message:
            try:
                mailer.open()
            except OSError as error:
                _record_failure(mail, error)
                return False
            mailer.send_messages([message])
    except Exception as error:
        # No failure of one mail may block the others, and this one may have broken the connection.
        _record_failure(mail, error)
        _close_connection(mailer)
    else:
        _record_attempt(mail, status=Mail.Status.SENT if message else Mail.Status.SKIPPED, error="")
    return True


def _build_message(mail: Mail) -> EmailMessage | None:
    if message := render_mail(mail):
        # Constant across attempts, so that a mailbox can discard a duplicate.
        timestamp, host = f"{mail.created_at:%Y%m%d%H%M%S%f}", urlsplit(settings.SITE_URL).hostname
        message.extra_headers["Message-ID"] = f"<{mail.pk}.{timestamp}@{host}>"
    return message


def _record_failure(mail: Mail, error: Exception) -> None:
    code = _get_reply_code(error)
    is_final = _is_bounce(error) or mail.attempts + 1 >= MAX_ATTEMPTS
    summary = f"{type(error).__name__} {code or ''}".strip()
    # Any other 5xx is retried, but succeeds only after an operator has corrected a setting.
    level = logging.ERROR if is_final or code >= 500 else logging.WARNING
    logger.log(level, "Mail %s: %s", mail.pk, summary)
    backoff = min(MIN_BACKOFF * 2 ** min(mail.attempts, 10), MAX_BACKOFF)
    status = Mail.Status.FAILED if is_final else Mail.Status.WAITING
    _record_attempt(mail, status=status, error=summary, next_attempt_at=timezone.now() + backoff)


def _record_attempt(mail: Mail, **columns: object) -> None:
    # An update, not a save: an erasure may have deleted the row.
    Mail.objects.filter(pk=mail.pk).update(attempts=mail.attempts + 1, **columns)


def _is_bounce(error: Exception) -> bool:
    """Return whether the server states that no recipient exists. A 5xx alone does not."""
    return isinstance(error, smtplib.SMTPRecipientsRefused) and all(
        code >= 500 and UNKNOWN_RECIPIENT.search(reply) and not CONFIGURATION_ERROR.search(reply)
        for code, reply in error.recipients.values()
    )


def _close_connection(mailer: BaseEmailBackend) -> None:
    with suppress(OSError):
        mailer.close()


def _get_reply_code(error: Exception) -> int:
    if isinstance(error, smtplib.SMTPRecipientsRefused):
        return min(code for code, _message in error.recipients.values())
    return getattr(error, "smtp_code", 0)
