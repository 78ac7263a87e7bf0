from collections.abc import Iterator
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils.translation import gettext_lazy as _
from django.utils.translation import pgettext_lazy

from audit.admin_base import Tile
from bookstore.core import admin_pages
from bookstore.core.errors import Refusal
from bookstore.core.masked_fields import MaskedCharField
from bookstore.core.money import format_money
from bookstore.models import Conflict
from bookstore.orders.admin_base import RecordAdmin
from bookstore.orders.ledger import sum_amounts
from bookstore.orders.services.conflicts import (
    RESOLVE_CONFLICT,
    get_conflict_state,
    resolve_conflicts,
)
from bookstore.outbox.shop_events import may_have_reached_shop


class ResolutionForm(forms.Form):
    resolution = forms.ChoiceField(label=_("What to do"), choices=Conflict.Resolution.choices)
    seen = forms.CharField()
    note = MaskedCharField(
        label=_("What you found in the shop (internal)"),
        max_length=2000,
        widget=forms.Textarea({"rows": 2}),
    )


class ConflictStageFilter(admin_pages.StageListFilter):
    stages = {"open": _("To settle"), "all": _("All, newest first")}

    condition = Q(resolved_at=None)


@admin.register(Conflict)
class ConflictAdmin(RecordAdmin[Conflict]):
    customer_field = "order__customer"
    list_display = ("kind", "order", "format_amount", "format_wait")
    list_filter = (ConflictStageFilter, "kind")
    list_select_related = ("order",)
    auto_refresh = True

    def get_ordering(self, request: HttpRequest) -> list[Any]:
        return ["id"] if ConflictStageFilter.get_stage(request) == "open" else ["-id"]

    def show_record(self, request: HttpRequest, pk: int) -> HttpResponse:
        conflict = get_object_or_404(Conflict, pk=pk)
        status = 200
        if request.method == "POST":
            admin_pages.require_permission(request, RESOLVE_CONFLICT)
            is_accepted = self._resolve(request, conflict)
            conflict = Conflict.objects.get(pk=pk)
            if not is_accepted:
                status = 409
            elif conflict.order.conflicts.filter(resolved_at=None).exists():
                # INCLUDED leaves held refunds to a second decision, for which the note is kept.
                messages.info(request, _("The total is corrected. Now decide on the held refunds."))
            else:
                message = _("Order %(order)s is settled.") % {"order": conflict.order}
                messages.success(request, message)
                return redirect("admin:bookstore_conflict_changelist")
        order, state = conflict.order, get_conflict_state(conflict.order)
        return self.render(
            request,
            "integrations/conflict",
            status=status,
            title=_("Conflict on order %(order)s") % {"order": order.number},
            conflict=conflict,
            conflicts=[conflict] if conflict.resolved_at else state.conflicts,
            state=state,
            shop_was_asked=any(map(may_have_reached_shop, state.held)),
            order=order,
            includable_sum=sum_amounts(state.includable),
            # A choice survives a form error, but not a change in the state that it was based on.
            selected=request.POST.get("seen") == state.seen and request.POST.get("resolution"),
            form=ResolutionForm(initial={"note": request.POST.get("note")}),
        )

    def _resolve(self, request: HttpRequest, conflict: Conflict) -> bool:
        if not (form := ResolutionForm(request.POST)).is_valid():
            admin_pages.report_form_errors(request, form)
            return False
        # Resolving replaces each note, and the reason for a correction must outlive that.
        open_conflicts = conflict.order.conflicts.filter(resolved_at=None).exclude(note="")
        notes = [*open_conflicts.values_list("note", flat=True), form.cleaned_data["note"]]
        fields = form.cleaned_data | {"note": "\n".join(notes)}
        try:
            resolve_conflicts(
                order=conflict.order, actor=admin_pages.get_staff_actor(request), **fields
            )
        except Refusal as refusal:
            messages.error(request, refusal.message)
            return False
        return True

    def get_tiles(self, request: HttpRequest) -> Iterator[Tile]:
        if count := Conflict.objects.filter(resolved_at=None).count():
            label = _("Conflicts with the shop")
            hint = _("Their refunds are held until you settle them")
            yield Tile(label, self.get_url(), hint, count, is_urgent=True, priority=4)

    @admin.display(description=_("amount"))
    def format_amount(self, conflict: Conflict) -> str:
        return format_money(conflict.amount, conflict.order.currency) if conflict.amount else ""

    @admin.display(description=pgettext_lazy("how long", "waiting"))
    def format_wait(self, conflict: Conflict) -> str:
        return conflict.get_resolution_display() or admin_pages.format_age(conflict.created_at)
