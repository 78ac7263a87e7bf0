"""Uploading an order file, and following its import."""

from collections.abc import Iterator
from typing import Any

from django.contrib import admin, messages
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils.timesince import timesince
from django.utils.translation import gettext_lazy as _

from audit.admin_base import AdminRoute, Tile
from bookstore.core.admin_pages import render_badge, require_permission
from bookstore.core.task_queue import enqueue_task
from bookstore.integrations import import_report
from bookstore.integrations.admin.upload_form import UploadForm
from bookstore.integrations.tasks import RUN_UPLOADS, get_import_progress
from bookstore.models import OrderImport
from bookstore.orders.admin_base import RecordAdmin

Status = OrderImport.Status

IMPORT_PERMISSION = "bookstore.add_orderimport"
BADGE_CLASSES = {"imported": "ok", "failed": "bad"}


@admin.register(OrderImport)
class ImportAdmin(RecordAdmin[OrderImport]):
    list_display = ("name", "created_at", "get_uploader", "format_outcomes", "render_status")
    list_select_related = ("created_by",)
    ordering = ("-id",)
    search_fields = ()  # type: ignore[assignment]
    change_list_template = "admin/integrations/imports.html"

    def get_routes(self) -> list[AdminRoute]:
        return [*super().get_routes(), ("add/", "add", self.show_upload_form)]

    def get_queryset(self, request: HttpRequest) -> Any:
        jobs = super().get_queryset(request).defer("upload")
        return jobs.annotate(has_upload=Q(upload__isnull=False))

    def get_search_results(self, request: HttpRequest, queryset: Any, search_term: str) -> Any:
        return queryset, False

    def show_upload_form(self, request: HttpRequest) -> HttpResponse:
        require_permission(request, IMPORT_PERMISSION)
        if request.method != "POST":
            # The encoding is not carried over: cp1254 decodes a UTF-8 file without any error.
            last_import = self.get_queryset(request).filter(status=Status.IMPORTED).first()
            options = last_import.options if last_import else {}
            statuses = "\n".join(map("=".join, options.get("statuses", {}).items()))
            notation = {name: options.get(name, "") for name in ("date_order", "decimal")}
            form = UploadForm(initial={"statuses": statuses} | notation)
        elif (form := UploadForm(request.POST, request.FILES)).is_valid():
            job = form.save_import(dry_run="import" not in request.POST, user_id=request.user.pk)
            enqueue_task(RUN_UPLOADS)
            return redirect("admin:bookstore_orderimport_change", job.pk)
        status, title = 400 if form.errors else 200, _("Import orders")
        return self.render(request, "integrations/upload", status=status, title=title, form=form)

    def show_record(self, request: HttpRequest, pk: int) -> HttpResponse:
        job = get_object_or_404(self.get_queryset(request), pk=pk)
        if request.method == "POST":
            require_permission(request, IMPORT_PERMISSION)
            checked = OrderImport.objects.filter(pk=pk, status=Status.CHECKED).exclude(upload=None)
            if checked.update(status=Status.QUEUED, dry_run=False, created_by=request.user.pk):
                enqueue_task(RUN_UPLOADS)
            else:
                messages.error(request, _("This file is no longer waiting to be imported."))
            return redirect(request.path)

        context: dict[str, Any] = {"title": job.name, "job": job, "badge": self.render_status(job)}
        if is_pending := job.status in (Status.QUEUED, Status.RUNNING):
            if job.status == Status.RUNNING and (progress := get_import_progress(job)):
                context["stage"] = import_report.STAGES[progress[0]]
                context["percent"] = import_report.get_progress_percent(*progress)
        elif job.status != Status.FAILED:
            context["sections"] = import_report.get_sections(job.report)
            context["notes"] = import_report.get_notes(job.report)
        response = self.render(request, "integrations/import", is_pending=is_pending, **context)
        if is_pending:
            response["Refresh"] = "1"
        return response

    def get_tiles(self, request: HttpRequest) -> Iterator[Tile]:
        if not request.user.has_perm(IMPORT_PERMISSION):
            return
        hint = str(_("From our own CSV, Shopify or WooCommerce"))
        if last_import := self.get_queryset(request).filter(status=Status.IMPORTED).first():
            age = timesince(last_import.exported_at, depth=1)
            hint = _("The last file is %(age)s old") % {"age": age}
        yield Tile(_("Import orders"), self.get_url("add"), hint)

    @admin.display(description=_("by"))
    def get_uploader(self, job: OrderImport) -> object:
        return job.created_by or _("the command")

    @admin.display(description=_("orders"))
    def format_outcomes(self, job: OrderImport) -> str:
        counts, labels = job.report.get("outcomes", {}), import_report.OUTCOMES
        return ", ".join(f"{counts[code]} {labels[code]}" for code in labels if code in counts)

    @admin.display(description=_("status"))
    def render_status(self, job: OrderImport) -> str:
        return render_badge(job.get_status_display(), BADGE_CLASSES.get(job.status, ""))
