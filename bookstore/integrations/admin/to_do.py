"""Shop events that staff must carry out manually in the shop's own system."""

import csv
import io
from collections.abc import Generator, Iterator
from typing import Any

from django.conf import settings
from django.contrib import admin
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.http import HttpRequest, StreamingHttpResponse
from django.utils import timezone
from django.utils.translation import gettext_lazy as _
from django.utils.translation import pgettext_lazy

from audit.admin_base import AdminRoute, Tile
from audit.codes import AuditAction
from audit.spreadsheets import escape_cell, stream_download
from audit.writer import Entry, write_entry
from bookstore.core.admin_pages import StageListFilter, format_age, get_staff_actor
from bookstore.integrations.admin.event_page import (
    STOP_FIRST_WARNING,
    EventAdmin,
    format_copies,
    must_stop_first,
)
from bookstore.models import ShopEvent
from bookstore.models.integrations import ToDo
from bookstore.orders.addresses import format_address

Kind, Status = ShopEvent.Kind, ShopEvent.Status

COLUMNS = ("since", "order", "action", "amount", "currency", "payment_id", "details", "email")
REPEAT_WARNING = _("Asked for before: check that it was not paid then")


class ToDoStageFilter(StageListFilter):
    stages = {"open": _("To do"), "all": _("All, newest first")}

    condition = Q(status=Status.OPEN)


@admin.register(ToDo)
class ToDoAdmin(EventAdmin):
    channel = ShopEvent.Channel.LIST
    list_display = ("kind", "order", "format_amount", "format_details", "format_wait")
    list_filter = (ToDoStageFilter, "kind")
    change_list_template = "admin/integrations/to_do.html"

    def get_routes(self) -> list[AdminRoute]:
        return [*super().get_routes(), ("csv/", "csv", self.export_csv)]

    def get_queryset(self, request: HttpRequest) -> Any:
        earlier = ShopEvent.objects.filter(payment_id=OuterRef("payment_id"), pk__lt=OuterRef("pk"))
        return super().get_queryset(request).annotate(is_repeat=Exists(earlier))

    def get_ordering(self, request: HttpRequest) -> list[Any]:
        return ["id"] if ToDoStageFilter.get_stage(request) == "open" else ["-id"]

    def get_tiles(self, request: HttpRequest) -> Iterator[Tile]:
        count = self.get_queryset(request).filter(status=Status.OPEN).count()
        if count or not settings.WEBHOOK_URL:
            hint = _("Shipments to stop, addresses to change, refunds to pay")
            yield Tile(_("To do in the shop"), self.get_url(), hint, count, priority=2)

    @admin.display(description=_("amount"))
    def format_amount(self, event: ShopEvent) -> str:
        """Only payment requests show an amount."""
        return super().format_amount(event) if event.kind == Kind.REFUND_DUE else ""

    def export_csv(self, request: HttpRequest) -> StreamingHttpResponse:
        actor, semicolon = get_staff_actor(request), "semicolon" in request.GET
        write_entry(Entry(actor, AuditAction.EXPORT_TO_DO, {"semicolon": semicolon}))
        events = self.get_queryset(request).filter(status=Status.OPEN).order_by("id")
        filename = f"to-do-{timezone.localtime():%Y-%m-%d-%H%M}.csv"
        return stream_download(request, filename, self._generate_csv(events, semicolon))

    def _generate_csv(self, events: QuerySet[ShopEvent], semicolon: bool) -> Generator[bytes]:
        buffer = io.StringIO()
        writer = csv.writer(buffer, delimiter=";" if semicolon else ",")
        writer.writerow(COLUMNS)
        for event in events.select_related("order__customer__user").iterator():
            # Only payment requests have an amount, so that the column can be summed.
            amount = str(event.amount) if event.kind == Kind.REFUND_DUE else ""
            cells = (
                timezone.localtime(event.created_at).isoformat(timespec="seconds"),
                event.order.number,
                event.get_kind_display(),
                amount.replace(".", ",") if semicolon else amount,
                event.order.currency if amount else "",
                event.payment_id or "",
                self.format_details(event),
                event.order.customer.user.email,
            )
            writer.writerow(escape_cell(str(cell)) for cell in cells)
        yield buffer.getvalue().encode("utf-8-sig")

    @admin.display(description=_("details"))
    def format_details(self, event: Any) -> str:
        if event.status != Status.OPEN:
            return str(event.reference)
        # That the connector is read-only is the same for every row.
        reason = "" if event.reason == ShopEvent.Reason.READ_ONLY else event.get_reason_display()
        return ". ".join(filter(None, [self._describe_task(event), reason, event.error]))

    def _describe_task(self, event: Any) -> str:
        if event.kind == Kind.REFUND_HELD:
            return str(_("Called off: strike it from any copy of this list"))
        if event.kind == Kind.ADDRESS_CHANGED:
            return format_address(event.order.address)
        if event.copies:
            return "; ".join(format_copies(event))
        warnings = [REPEAT_WARNING] if event.kind == Kind.REFUND_DUE and event.is_repeat else []
        if must_stop_first(event):
            warnings.append(STOP_FIRST_WARNING)
        return ". ".join(map(str, warnings))

    @admin.display(description=pgettext_lazy("how long", "waiting"))
    def format_wait(self, event: ShopEvent) -> str:
        if event.status != Status.OPEN:
            return event.get_status_display()
        is_overdue = event.created_at < timezone.now() - settings.REVIEW_OVERDUE_AFTER
        return format_age(event.created_at, is_overdue)
