from collections.abc import Iterator
from typing import Any

from django.contrib import admin, messages
from django.core.exceptions import BadRequest
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils.translation import gettext_lazy as _

from audit.admin_base import Tile
from bookstore.core.admin_pages import get_staff_actor, require_permission
from bookstore.core.errors import Refusal
from bookstore.core.money import format_money
from bookstore.models import Refund, ShopEvent
from bookstore.models.integrations import FailedRefund
from bookstore.orders.admin_base import RecordAdmin
from bookstore.orders.services.payments import retry_refund
from bookstore.outbox.shop_events import HANDLE_SHOP_EVENT


@admin.register(FailedRefund)
class FailedRefundAdmin(RecordAdmin[Refund]):
    list_display = ("order", "customer", "format_amount", "get_failure_reason", "created_at")
    list_select_related = ("order", "customer__user")
    ordering = ("id",)
    auto_refresh = True

    def get_queryset(self, request: HttpRequest) -> Any:
        return super().get_queryset(request).filter(status=Refund.Status.FAILED)

    def show_record(self, request: HttpRequest, pk: int) -> HttpResponse:
        # Any refund, since a link in a mail outlives the failure.
        refund = get_object_or_404(Refund, pk=pk)
        params = {"order": refund.order.number}
        if request.method != "POST":
            title = _("Refund for order %(order)s") % params
            requests = refund.events.filter(kind=ShopEvent.Kind.REFUND_DUE).order_by("id")
            context = {"refund": refund, "order": refund.order, "last_request": requests.last()}
            return self.render(request, "integrations/failed_refund", title=title, **context)
        require_permission(request, HANDLE_SHOP_EVENT)
        if not (attempt := request.POST.get("attempt", "")).isdecimal() or len(attempt) > 5:
            raise BadRequest
        try:
            retry_refund(refund=refund, attempt=int(attempt), actor=get_staff_actor(request))
        except Refusal as refusal:
            messages.error(request, refusal.message)
            return redirect(request.path)
        messages.success(request, _("Order %(order)s: the shop is asked to pay again.") % params)
        return redirect("admin:bookstore_failedrefund_changelist")

    def get_tiles(self, request: HttpRequest) -> Iterator[Tile]:
        if count := self.get_queryset(request).count():
            hint = _("The customer is still owed the money")
            yield Tile(_("Failed refunds"), self.get_url(), hint, count, is_urgent=True, priority=4)

    @admin.display(description=_("amount"))
    def format_amount(self, refund: Refund) -> str:
        return format_money(refund.amount, refund.currency)

    @admin.display(description=_("why it failed"))
    def get_failure_reason(self, refund: Refund) -> str:
        return refund.reference
