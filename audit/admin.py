from collections.abc import Iterator

from django.contrib import admin
from django.db.models import Q
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404
from django.urls import register_converter
from django.urls.converters import IntConverter
from django.utils import timezone
from django.utils.translation import gettext as _

from audit.admin_base import AdminRoute, PageAdmin, Tile, attach_usernames
from audit.export import export_entries
from audit.filters import EntryFilter
from audit.models import AuditEntry
from audit.spreadsheets import stream_download
from audit.verification import get_last_result
from audit.writer import Actor


class SignedIntConverter(IntConverter):
    """Verification can name a forged entry that has a negative id."""

    regex = "-?[0-9]+"


register_converter(SignedIntConverter, "signed_int")


@admin.register(AuditEntry)
class AuditEntryAdmin(PageAdmin[AuditEntry]):
    def get_routes(self) -> list[AdminRoute]:
        return [
            ("", "changelist", self.show_list),
            ("export/", "export", self.export_csv),
            ("<signed_int:pk>/", "change", self.show_entry),
        ]

    def show_list(self, request: HttpRequest, status: int = 200) -> HttpResponse:
        """Newest first, with keyset pagination: every page costs the same."""
        filters = EntryFilter(request.GET)
        condition = Q()
        if (cursor := request.GET.get("from", "")).isdecimal():
            first = get_object_or_404(AuditEntry, pk=cursor[:20])
            condition = Q(at__lte=first.at) & ~Q(at=first.at, pk__gt=first.pk)
        entries = (
            filters.get_newest(self.list_per_page + 1, condition) if filters.is_valid() else []
        )
        next_cursor = entries.pop().pk if len(entries) > self.list_per_page else None
        title = _("Audit trail")
        context = {
            "filters": filters,
            "rows": attach_usernames(entries),
            "next_cursor": next_cursor,
        }
        return self.render(request, "audit/entries", status=status, title=title, **context)

    def export_csv(self, request: HttpRequest) -> HttpResponseBase:
        filters = EntryFilter(request.GET)
        if not filters.is_valid():
            return self.show_list(request, status=400)
        actor = Actor(AuditEntry.Source.STAFF, request.user.pk)
        chunks = export_entries(filters, actor=actor, semicolon="semicolon" in request.GET)
        return stream_download(request, f"audit-{timezone.localdate()}.csv", chunks)

    def show_entry(self, request: HttpRequest, pk: int) -> HttpResponse:
        result = get_last_result()
        problems = result.report.problems if result else []
        faults = [message for entry_id, message in problems if entry_id == pk]
        row = next(iter(attach_usernames(AuditEntry.objects.filter(pk=pk))), None)
        # A removed entry still has a page, which shows that fault.
        if not (row or faults):
            raise Http404
        title = _("Audit entry %(number)s") % {"number": pk}
        context = {"row": row, "entry": row and row.entry, "faults": faults, "result": result}
        return self.render(request, "audit/entry", title=title, **context)

    def get_tiles(self, request: HttpRequest) -> Iterator[Tile]:
        yield Tile(_("Audit trail"), self.get_url(), _("Filter it, and export it"))
