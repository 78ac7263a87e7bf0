"""Runs one import, for the `import_orders` command or an upload in admin."""

from datetime import datetime
from typing import BinaryIO

from django.db import transaction
from django.utils import timezone

from audit.codes import AuditAction
from audit.writer import Actor, Entry, write_entry
from bookstore.integrations.import_report import ReportBuilder
from bookstore.integrations.importers.options import Options
from bookstore.integrations.importers.read import OrderFile, read_orders
from bookstore.integrations.spooling import raise_gc_threshold
from bookstore.integrations.updates import ImportProblem, ImportRejected, ProgressCallback
from bookstore.integrations.upsert.batch import ignore_progress, stream_upserts
from bookstore.integrations.upsert.merge import UpdateSource
from bookstore.integrations.upsert.order_numbers import AmbiguousOrderNumbers
from bookstore.models import OrderImport

Status = OrderImport.Status


@raise_gc_threshold()
def run_import(
    job: OrderImport, file: BinaryIO, *, actor: Actor, progress: ProgressCallback = ignore_progress
) -> None:
    """Saves `job` with its report, or with its problems if nothing could be imported."""
    options = dict(job.options)
    is_time_stated = options.pop("export_time_stated", False)
    try:
        order_file = read_orders(file, Options(**options), progress)
        job.digest = order_file.digest
        job.exported_at = min(job.exported_at, timezone.now())
        if previous_time := _find_previous_export_time(job, is_time_stated):
            job.exported_at = min(job.exported_at, previous_time)
        with transaction.atomic():
            _upsert_file(job, order_file, actor, progress, is_repeat=bool(previous_time))
            job.report["seen_before"] = bool(previous_time)
            _finish_import(job, Status.CHECKED if job.dry_run else Status.IMPORTED, actor)
    except ImportRejected as rejected:
        job.problems = [problem._asdict() for problem in rejected.problems]
        with transaction.atomic():
            _finish_import(job, Status.FAILED, actor)


def _find_previous_export_time(job: OrderImport, is_time_stated: bool) -> datetime | None:
    """Return the export time of an identical earlier file: a copy has only a newer mtime."""
    duplicates = OrderImport.objects.filter(digest=job.digest, status=Status.IMPORTED)
    latest = duplicates.order_by("-exported_at").values_list("exported_at", flat=True)
    return None if is_time_stated else latest.first()


def _upsert_file(
    job: OrderImport,
    order_file: OrderFile,
    actor: Actor,
    progress: ProgressCallback,
    *,
    is_repeat: bool,
) -> None:
    source = UpdateSource(job.exported_at, is_file=True, is_repeat=is_repeat)
    orders, builder = order_file.orders, ReportBuilder(order_file)
    try:
        stream_upserts(
            orders, source, actor, builder.add_plan, dry_run=job.dry_run, progress=progress
        )
    except AmbiguousOrderNumbers as error:
        heading, rows = (
            order_file.header.get_heading("number"),
            order_file.find_rows(error.messages),
        )
        problems = [ImportProblem(text, rows[n], heading) for n, text in error.messages.items()]
        raise ImportRejected(*problems) from None
    job.report = builder.build_report()


def _finish_import(job: OrderImport, status: str, actor: Actor) -> None:
    job.status = status
    # The upload of a dry run is retained, so that it can be imported without a second upload.
    if status != Status.CHECKED:
        job.upload = None
    job.save()
    arguments = {"import": job.pk, "dry_run": job.dry_run, **job.report.get("outcomes", {})}
    entry = Entry(actor, AuditAction.IMPORT_ORDERS, arguments, result=status)
    if status == Status.FAILED:
        entry.decision, entry.reason, entry.result = "denied", "bad_file", ""
    write_entry(entry)
