"""The delivery log."""

from collections.abc import Iterator
from typing import Any

from django.contrib import admin
from django.db.models import Q, QuerySet
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _

from audit.admin_base import Tile
from bookstore.core.admin_pages import render_badge
from bookstore.integrations.admin.event_page import EventAdmin
from bookstore.models import ShopEvent

Status = ShopEvent.Status

# The first two retries come within a minute, and resolve most transient failures.
FAILING = Q(status=Status.STUCK) | Q(status=Status.OPEN, attempts__gt=2)


class WebhookStateFilter(admin.SimpleListFilter):
    title = _("state")
    parameter_name = "state"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, Any]]:
        return [("trouble", _("Not getting through")), ("unpaid", _("Refunds not yet paid"))]

    def queryset(self, request: HttpRequest, queryset: QuerySet[ShopEvent]) -> QuerySet[ShopEvent]:
        unpaid = Q(kind=ShopEvent.Kind.REFUND_DUE, refund__status="due")
        conditions = {"trouble": FAILING, "unpaid": unpaid}
        return queryset.filter(conditions.get(str(self.value()), Q()))


@admin.register(ShopEvent)
class WebhookAdmin(EventAdmin):
    channel = ShopEvent.Channel.WEBHOOK
    list_display = ("kind", "order", "format_amount", "created_at", "attempts", "render_status")
    list_filter = (WebhookStateFilter, "kind")
    ordering = ("-id",)

    def get_tiles(self, request: HttpRequest) -> Iterator[Tile]:
        if count := self.get_queryset(request).filter(FAILING).count():
            label, url = _("Webhooks not getting through"), f"{self.get_url()}?state=trouble"
            hint = _("The shop has not heard of these yet")
            yield Tile(label, url, hint, count, is_urgent=True, priority=4)

    @admin.display(description=_("status"))
    def render_status(self, event: ShopEvent) -> str:
        return render_badge(event.get_status_display(), event.badge_class)
