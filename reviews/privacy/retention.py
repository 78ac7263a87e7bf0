"""Deletes chats CHAT_RETENTION_DAYS after their last message, and guests after GUEST_RETENTION."""

import time
from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from assistant.models import Conversation
from audit.codes import AuditAction
from audit.writer import SYSTEM, Entry, write_entry
from bookstore.accounts.guests import delete_guest
from bookstore.core.locks import lock_customer
from bookstore.models import Customer, Review

BATCH_SIZE = 500
# Django's default session lifetime, after which a guest can no longer open the chat.
GUEST_RETENTION = timedelta(days=14)


def delete_old_chats(seconds: float = 30) -> None:
    """Delete for about `seconds` at most. The next run continues a backlog."""
    deadline = time.monotonic() + seconds
    _delete_expired_guests(deadline)
    while settings.CHAT_RETENTION_DAYS and _delete_batch() and time.monotonic() < deadline:
        pass


def _delete_expired_guests(deadline: float) -> None:
    cutoff = timezone.now() - GUEST_RETENTION
    expired = Customer.objects.filter(is_guest=True, user__date_joined__lt=cutoff).exclude(
        conversations__active_at__gte=cutoff
    )
    chat_count = 0
    for guest_id in expired.values_list("pk", flat=True)[:BATCH_SIZE]:
        with transaction.atomic():
            lock_customer(guest_id)
            # The guest may have written or signed in before the lock was acquired.
            if expired.filter(pk=guest_id).exists():
                _total, counts = Conversation.objects.filter(customer=guest_id).delete()
                chat_count += counts.get(Conversation._meta.label, 0)
                delete_guest(guest_id)
        if time.monotonic() > deadline:
            break
    if chat_count:
        arguments = {"chats": chat_count, "days": GUEST_RETENTION.days}
        write_entry(Entry(SYSTEM, AuditAction.DELETE_OLD_CHATS, arguments))


@transaction.atomic
def _delete_batch() -> bool:
    days = settings.CHAT_RETENTION_DAYS
    # Support needs the conversation to decide the review that came from it.
    open_reviews = Review.objects.filter(status__in=Review.UNDECIDED, conversation__isnull=False)
    expired = Conversation.objects.filter(active_at__lt=timezone.now() - timedelta(days=days))
    # A chat that is locked is getting a new message.
    deletable = expired.exclude(pk__in=open_reviews.values("conversation")).select_for_update(
        skip_locked=True
    )
    if ids := list(deletable.values_list("pk", flat=True)[:BATCH_SIZE]):
        Conversation.objects.filter(pk__in=ids).delete()
        write_entry(Entry(SYSTEM, AuditAction.DELETE_OLD_CHATS, {"chats": len(ids), "days": days}))
    return len(ids) == BATCH_SIZE
