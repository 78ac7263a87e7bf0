"""Celery tasks that seal and verify the audit trail. `audit` may not import the task queue."""

from django.db import close_old_connections

from audit.chain import get_signer
from audit.models import AuditEntry
from audit.sealing import seal_new_entries
from audit.verification import verify_and_store
from audit.writer import SYSTEM, Actor
from bookstore.core.task_queue import app, schedule_every

schedule_every(seconds=2)(seal_new_entries)


@schedule_every(seconds=24 * 3600)
def verify_daily() -> None:
    verify_and_store(SYSTEM)


@app.task
def verify_on_request(signed_arguments: str) -> None:
    close_old_connections()
    user_id, checkpoint = get_signer().unsign_object(signed_arguments)
    verify_and_store(Actor(AuditEntry.Source.STAFF, user_id), checkpoint)
