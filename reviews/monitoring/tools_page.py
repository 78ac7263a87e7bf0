"""The tool inventory, with a switch beside each tool."""

from collections.abc import Iterator
from typing import Any

from django.contrib import admin, messages
from django.core.exceptions import BadRequest
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext as _

from assistant.models import Switch
from audit.admin_base import PageAdmin, Tile, attach_usernames
from audit.codes import AuditAction
from audit.models import AuditEntry
from bookstore.core.admin_pages import get_staff_actor, require_permission
from reviews.desk.labels import get_action_label
from reviews.monitoring import inventory
from reviews.monitoring.switches import SWITCH_NAMES, set_switch


@admin.register(Switch)
class ToolsAdmin(PageAdmin[Switch]):
    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        if request.method == "POST":
            return self._handle_post(request)
        privileges = inventory.list_privileges()
        changes = AuditEntry.objects.filter(tool=AuditAction.SET_SWITCH).order_by("-at")[:10]
        return self.render(
            request,
            "monitoring/tools",
            title=_("Tools and switches"),
            assistant_on=Switch.ASSISTANT not in Switch.fetch_disabled_names(),
            tools=inventory.list_tools(),
            privileges=privileges,
            has_excess_privileges=inventory.has_excess_privileges(privileges),
            changes=attach_usernames(changes),
        )

    def _handle_post(self, request: HttpRequest) -> HttpResponse:
        require_permission(request, "assistant.change_switch")
        name, on = request.POST.get("name", ""), request.POST.get("on")
        if name not in SWITCH_NAMES or on not in ("0", "1"):
            raise BadRequest("No such switch.")
        set_switch(name=name, on=on == "1", actor=get_staff_actor(request))
        message = _("Switched on: %(name)s.") if on == "1" else _("Switched off: %(name)s.")
        messages.success(request, message % {"name": get_action_label(name)})
        return redirect(request.path)

    def get_tiles(self, request: HttpRequest) -> Iterator[Tile]:
        hint = _("What the assistant may do")
        if off := sorted(Switch.fetch_disabled_names()):
            hint = _("Switched off: %(name)s.") % {"name": ", ".join(map(get_action_label, off))}
        yield Tile(_("Tools and switches"), self.get_url(), hint, is_urgent=Switch.ASSISTANT in off)
