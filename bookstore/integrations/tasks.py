import time
from contextlib import suppress
from datetime import timedelta
from functools import partial

from django.conf import settings
from django.core.cache import cache
from django.db import close_old_connections
from django.db.models import Q
from django.utils import timezone, translation
from redis import RedisError

from audit.writer import Actor
from bookstore.core.locks import try_advisory_lock
from bookstore.core.task_queue import app, enqueue_task, schedule_every
from bookstore.integrations import webhooks
from bookstore.integrations.connectors import dispatch, refresh, sync
from bookstore.integrations.connectors.connection import ensure_connection
from bookstore.integrations.connectors.protocol import ConnectorError
from bookstore.integrations.imports import run_import
from bookstore.integrations.uploads import open_upload
from bookstore.models import OrderImport
from bookstore.outbox.shop_events import SEND_CONNECTOR_EVENTS

RUN_UPLOADS = "bookstore.integrations.tasks.run_uploads"
SYNC_SHOP = "bookstore.integrations.tasks.sync_shop"
# After this long a connector task re-enqueues itself, so that the worker can run other tasks.
TIME_SLICE_SECONDS = 10
REREAD_RETRY_SECONDS = 0.25

Status = OrderImport.Status


@schedule_every(5)
def send_webhooks() -> None:
    webhooks.send_due_webhooks()


@schedule_every(60)
def sync_shop() -> None:
    if not settings.CONNECTOR:
        return
    deadline = time.monotonic() + TIME_SLICE_SECONDS
    # A failure is stored in the connection, and the next run resumes from the cursor.
    with suppress(ConnectorError):
        with try_advisory_lock(sync.SYNC_LOCK) as has_lock:
            if not has_lock or sync.is_paused(connection := ensure_connection()):
                return
            pages = sync.sync_pages(connection)
            is_unfinished = any(page.has_more and time.monotonic() > deadline for page in pages)
        if is_unfinished:
            enqueue_task(SYNC_SHOP)


@schedule_every(10)
def refresh_records() -> None:
    if not settings.CONNECTOR:
        return
    deadline = time.monotonic() + TIME_SLICE_SECONDS
    with try_advisory_lock("connector-refresh") as has_lock:
        if not has_lock or sync.is_paused(ensure_connection()):
            return
        while time.monotonic() < deadline:
            if not (request := refresh.find_due_request()) or not refresh.run_refresh(request):
                return
    enqueue_task(refresh.REFRESH_RECORDS)


@app.task(name=refresh.REFRESH_ORDER)
def refresh_order(external_id: str) -> None:
    """A customer is waiting for this read. After its timeout, `refresh_records` takes over."""
    close_old_connections()
    if not (request := refresh.find_awaited_request(external_id)):
        return
    # One at a time, since with an unresponsive shop each would block another worker process.
    with try_advisory_lock(refresh.REREAD_LOCK) as has_lock:
        if has_lock:
            refresh.run_refresh(request)
        else:
            app.send_task(refresh.REFRESH_ORDER, [external_id], countdown=REREAD_RETRY_SECONDS)


@schedule_every(5)
def send_connector_events() -> None:
    """This also runs without a connector, to move the events of a removed one to the list."""
    deadline = time.monotonic() + TIME_SLICE_SECONDS
    with try_advisory_lock(dispatch.DISPATCH_LOCK) as has_lock:
        while time.monotonic() < deadline:
            if not has_lock or not (event := dispatch.find_due_event()):
                return
            dispatch.dispatch_event(event)
    enqueue_task(SEND_CONNECTOR_EVENTS)


@schedule_every(15)
def run_uploads() -> None:
    # One at a time, which leaves workers free for other tasks.
    with try_advisory_lock("uploads") as has_lock:
        while has_lock:
            # We hold the lock, so a RUNNING job's worker has died, and its transaction with it.
            jobs = OrderImport.objects.defer("upload").order_by("id")
            jobs.filter(status=Status.RUNNING).update(status=Status.FAILED, upload=None)
            if not (job := jobs.filter(status=Status.QUEUED).first()):
                return
            _run_upload(job)


def _run_upload(job: OrderImport) -> None:
    job.status = Status.RUNNING
    job.save(update_fields=["status"])
    actor = Actor("staff", job.created_by_id)
    with open_upload(job) as file, translation.override(job.language):
        run_import(job, file, actor=actor, progress=partial(_store_progress, job))


@schedule_every(3600)
def delete_old_uploads() -> None:
    """Files, and the cells that problems quote, hold personal data."""
    old = OrderImport.objects.filter(created_at__lt=timezone.now() - timedelta(days=1))
    old.exclude(Q(upload=None) & Q(problems=[])).update(upload=None, problems=[])


def _store_progress(job: OrderImport, stage: str, done: int, total: int) -> None:
    # Not in PostgreSQL, where it would be invisible until the import commits.
    with suppress(RedisError):
        cache.set(f"import:{job.pk}", [stage, done, total], 600)


def get_import_progress(job: OrderImport) -> tuple[str, int, int] | None:
    with suppress(RedisError):
        if progress := cache.get(f"import:{job.pk}"):
            return progress[0], progress[1], progress[2]
    return None
