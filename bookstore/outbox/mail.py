"""Queueing mail. Call these inside the transaction of the change that the mail reports."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from uuid import uuid4

from django.conf import settings
from django.core.mail import EmailMessage
from django.core.mail.backends.base import BaseEmailBackend
from django.utils import timezone

from bookstore.core.task_queue import enqueue_task
from bookstore.models import Mail, Order, Refund, Review

SEND_MAIL = "bookstore.integrations.mail.tasks.send_mail"


def enqueue_mail(
    template: str,
    customer_id: int,
    *,
    to_support: bool = False,
    order: Order | None = None,
    review: Review | None = None,
    **details: str,
) -> None:
    """`template` names a file in templates/mail/."""
    Mail.objects.create(
        template=template,
        customer_id=customer_id,
        to_support=to_support,
        order=order,
        review=review,
        details=details,
    )
    enqueue_task(SEND_MAIL)


def enqueue_customer_mail(template: str, order: Order, review: Review | None = None) -> None:
    enqueue_mail(template, order.customer_id, order=order, review=review)


def enqueue_refund_mail(refund: Refund) -> None:
    """Mail the status of `refund`: paid, due, held or withdrawn."""
    enqueue_mail("refund_news", refund.customer_id, order=refund.order, refund=str(refund.pk))


def enqueue_support_mail(template: str, review: Review) -> None:
    enqueue_mail(template, review.customer_id, to_support=True, order=review.order, review=review)


def erase_mail(customer_id: int) -> None:
    Mail.objects.filter(customer_id=customer_id).delete()
    if get_mail_directory(customer_id).exists():
        shutil.rmtree(get_mail_directory(customer_id))


# Without a mail server, mail is written to a directory per customer, so that it can be erased.


class CustomerMessage(EmailMessage):
    """A mail to, or about, one customer."""

    customer_id: int | None = None


def get_mail_directory(customer_id: int | None) -> Path:
    return Path(settings.MAIL_DIRECTORY, str(customer_id or "none"))


class FileBackend(BaseEmailBackend):
    def send_messages(self, email_messages: Sequence[EmailMessage]) -> int:
        # The files contain sign-in links, so only the owner has access.
        settings.MAIL_DIRECTORY.mkdir(mode=0o700, parents=True, exist_ok=True)
        for message in email_messages:
            directory = get_mail_directory(getattr(message, "customer_id", None))
            directory.mkdir(exist_ok=True)
            name = f"{timezone.localtime():%Y%m%d-%H%M%S}-{uuid4().hex[:8]}.eml"
            (directory / name).write_bytes(message.message().as_bytes())
        return len(email_messages)
