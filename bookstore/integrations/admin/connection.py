"""The connector's status page, with the switch that allows writing to the shop."""

from collections.abc import Iterator
from typing import Any

from django.conf import settings
from django.contrib import admin, messages
from django.core.exceptions import BadRequest
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext_lazy as _

from audit.admin_base import PageAdmin, Tile, attach_usernames
from audit.codes import AuditAction
from audit.models import AuditEntry
from bookstore.core.admin_pages import get_staff_actor, require_permission
from bookstore.integrations.connectors.connection import set_writing
from bookstore.integrations.connectors.registry import get_connector_class
from bookstore.integrations.connectors.status import (
    SyncState,
    find_connection,
    get_connector_status,
)
from bookstore.models import OrderLink, ShopConnection, ShopEvent

MAX_ROWS = 20
SET_WRITING = "bookstore.change_shopconnection"


@admin.register(ShopConnection)
class ShopConnectionAdmin(PageAdmin[ShopConnection]):
    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        if request.method == "POST":
            return self._post_switch(request)
        context = {"title": _("Shop connection"), "connector": get_connector_status()}
        if settings.CONNECTOR:
            context |= _build_connector_context()
        return self.render(request, "integrations/connection", **context)

    def _post_switch(self, request: HttpRequest) -> HttpResponse:
        require_permission(request, SET_WRITING)
        if not settings.CONNECTOR or (value := request.POST.get("writing")) not in ("on", "off"):
            raise BadRequest
        set_writing(is_enabled=value == "on", actor=get_staff_actor(request))
        if value == "on":
            messages.success(request, _("New changes and refunds are now carried out in the shop."))
        else:
            messages.success(
                request, _("The connector is read-only: changes go on the to-do list.")
            )
        return redirect(request.path)

    def get_tiles(self, request: HttpRequest) -> Iterator[Tile]:
        if (status := get_connector_status()).state == SyncState.FAILING:
            label = _("Orders are not syncing")
            yield Tile(label, self.get_url(), status.message, 1, is_urgent=True, priority=1)


def _build_connector_context() -> dict[str, Any]:
    queued = ShopEvent.objects.filter(
        channel=ShopEvent.Channel.CONNECTOR, status=ShopEvent.Status.OPEN
    )
    problems = OrderLink.objects.exclude(problem="")
    changes = AuditEntry.objects.filter(tool=AuditAction.SET_SHOP_WRITING).order_by("-at")
    return {
        "platform": get_connector_class().label,
        "shop_url": settings.CONNECTOR_URL,
        "connection": find_connection(),
        "fresh_minutes": settings.POLICY.file_fresh_minutes,
        "events": queued.select_related("order").order_by("id")[:MAX_ROWS],
        "event_count": queued.count(),
        "problems": problems.select_related("order").order_by("-id")[:MAX_ROWS],
        "problem_count": problems.count(),
        "changes": attach_usernames(changes[:5]),
    }
