"""Read-only pages of orders, refunds and customers. Superusers cannot edit them either."""

from typing import Any

from django import forms
from django.conf import settings
from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils.translation import gettext_lazy as _

from bookstore.core.admin_pages import get_staff_actor, report_form_errors, require_permission
from bookstore.core.errors import Refusal
from bookstore.core.masked_fields import MaskedCharField
from bookstore.core.money import format_money
from bookstore.models import Conflict, Customer, Order, Refund
from bookstore.orders.admin_base import RecordAdmin
from bookstore.orders.services.corrections import check_correctable, correct_paid_refund
from bookstore.outbox.shop_events import HANDLE_SHOP_EVENT

MAX_RECENT_ROWS = 20


class CorrectionForm(forms.Form):
    paid_at = forms.DateTimeField(label=_("Paid"), widget=forms.HiddenInput)
    reason = MaskedCharField(
        label=_("What went wrong (internal)"), max_length=2000, widget=forms.Textarea({"rows": 2})
    )


@admin.register(Order)
class OrderAdmin(RecordAdmin[Order]):
    order_field = "pk"
    list_display = ("number", "customer", "status", "format_total", "placed_at")
    list_select_related = ("customer__user",)
    ordering = ("-id",)

    def show_record(self, request: HttpRequest, pk: int) -> HttpResponse:
        order = get_object_or_404(Order.objects.select_related("customer__user"), pk=pk)
        return self.render(
            request,
            "desk/order",
            title=_("Order %(order)s") % {"order": order.number},
            order=order,
            reviews=order.reviews.order_by("-id"),
            events=order.events.select_related("refund").order_by("-id")[:MAX_RECENT_ROWS],
        )

    @admin.display(description=_("total"))
    def format_total(self, order: Order) -> str:
        return format_money(order.total, order.currency)


@admin.register(Refund)
class RefundAdmin(RecordAdmin[Refund]):
    list_display = ("created_at", "order", "customer", "kind", "route", "format_amount", "status")
    list_filter = ("status",)
    list_select_related = ("order", "customer__user")
    ordering = ("-id",)

    def show_record(self, request: HttpRequest, pk: int) -> HttpResponse:
        refund = get_object_or_404(Refund.objects.select_related("order", "review"), pk=pk)
        title = _("Refund for order %(order)s") % {"order": refund.order.number}
        if request.method == "POST":
            require_permission(request, HANDLE_SHOP_EVENT)
            if conflict := self._correct_refund(request, refund):
                return redirect("admin:bookstore_conflict_change", conflict.pk)
            refund.refresh_from_db()
        context = {"title": title, "refund": refund, "order": refund.order}
        context |= self._get_correction_context(request, refund)
        status = 409 if request.method == "POST" else 200
        return self.render(request, "desk/refund", status=status, **context)

    def _correct_refund(self, request: HttpRequest, refund: Refund) -> Conflict | None:
        if not (form := CorrectionForm(request.POST)).is_valid():
            report_form_errors(request, form)
            return None
        try:
            conflict = correct_paid_refund(
                refund=refund, actor=get_staff_actor(request), **form.cleaned_data
            )
        except Refusal as refusal:
            messages.error(request, refusal.message)
            return None
        messages.success(request, _("The refund is held, and the customer is told."))
        return conflict

    def _get_correction_context(self, request: HttpRequest, refund: Refund) -> dict[str, Any]:
        if not refund.paid_at or not request.user.has_perm(HANDLE_SHOP_EVENT):
            return {}
        initial = {"paid_at": refund.paid_at.isoformat(), "reason": request.POST.get("reason")}
        context: dict[str, Any] = {"correction_form": CorrectionForm(initial=initial)}
        try:
            check_correctable(refund)
        except Refusal as refusal:
            context["refusal_message"] = refusal.message
        return context

    @admin.display(description=_("amount"))
    def format_amount(self, refund: Refund) -> str:
        return format_money(refund.amount, refund.currency)


@admin.register(Customer)
class CustomerAdmin(RecordAdmin[Customer]):
    order_field, customer_field = "", "pk"
    list_display = ("__str__", "get_email", "get_language")
    list_select_related = ("user",)
    ordering = ("-user_id",)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Customer]:
        return super().get_queryset(request).filter(is_guest=False)

    @admin.display(description=_("E-mail address"))
    def get_email(self, customer: Customer) -> str:
        return customer.user.email

    @admin.display(description=_("language"))
    def get_language(self, customer: Customer) -> str:
        return str(dict(settings.LANGUAGES).get(customer.language, ""))

    def show_record(self, request: HttpRequest, pk: int) -> HttpResponse:
        customer = get_object_or_404(self.get_queryset(request).select_related("user"), pk=pk)
        return self.render(
            request,
            "desk/customer",
            title=str(customer),
            customer=customer,
            orders=customer.orders.order_by("-placed_at").prefetch_related("lines")[
                :MAX_RECENT_ROWS
            ],
            refunds=customer.refunds.select_related("order").order_by("-id")[:MAX_RECENT_ROWS],
        )
