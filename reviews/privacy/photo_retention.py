"""Deletes a problem report's photos CHAT_RETENTION_DAYS after it is decided."""

from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from audit.codes import AuditAction
from audit.writer import SYSTEM, Entry, write_entry
from bookstore.models import Photo


@transaction.atomic
def delete_old_photos() -> None:
    if not (days := settings.CHAT_RETENTION_DAYS):
        return
    expired = Photo.objects.filter(review__decided_at__lt=timezone.now() - timedelta(days=days))
    if count := expired.delete()[0]:
        write_entry(Entry(SYSTEM, AuditAction.DELETE_OLD_PHOTOS, {"photos": count, "days": days}))
