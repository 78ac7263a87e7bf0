"""The stored connection, and the switch that allows writing to the shop."""

from django.conf import settings
from django.db import models, transaction

from audit.codes import AuditAction, AuditResult
from audit.writer import Actor, Entry
from bookstore.core.errors import audit_change
from bookstore.core.task_queue import enqueue_task
from bookstore.models import OrderLink, RefreshRequest, ShopConnection
from bookstore.outbox.shop_events import SEND_CONNECTOR_EVENTS


@transaction.atomic
def ensure_connection() -> ShopConnection:
    """Another address may be another shop, so it starts read-only and with no linked order."""
    connection, is_created = ShopConnection.objects.get_or_create(url=settings.CONNECTOR_URL)
    if is_created and ShopConnection.objects.exclude(pk=connection.pk).delete()[0]:
        OrderLink.objects.all().delete()
        RefreshRequest.objects.all().delete()
    return connection


def save_columns(row: models.Model, **columns: object) -> None:
    """Save only `columns`, since the web and other tasks write the same row."""
    for name, value in columns.items():
        setattr(row, name, value)
    row.save(update_fields=list(columns))


def set_writing(*, is_enabled: bool, actor: Actor) -> None:
    """Items on the to-do list stay there. Switching off moves unsent events to it."""
    result = AuditResult.ON if is_enabled else AuditResult.OFF
    arguments = {"platform": settings.CONNECTOR}
    with audit_change(Entry(actor, AuditAction.SET_SHOP_WRITING, arguments, result=result)):
        save_columns(ensure_connection(), is_writing_enabled=is_enabled)
        enqueue_task(SEND_CONNECTOR_EVENTS)
