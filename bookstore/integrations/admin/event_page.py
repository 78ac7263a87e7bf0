"""The page of one shop event and its actions, shared by the to-do list and the webhook log."""

from typing import Any

from django import forms
from django.contrib import admin, messages
from django.core.exceptions import BadRequest
from django.db.models import Exists, OuterRef
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils.translation import gettext_lazy as _

from audit.writer import Actor
from bookstore.core.admin_pages import get_staff_actor, report_form_errors, require_permission
from bookstore.core.errors import Refusal, RefusalCode
from bookstore.core.masked_fields import MaskedCharField
from bookstore.core.money import format_money
from bookstore.integrations.upsert.apply import report_shipped
from bookstore.models import Refund, ShopEvent
from bookstore.orders.admin_base import RecordAdmin
from bookstore.orders.services import shop_events
from bookstore.orders.services.item_cancellations import report_items_shipped
from bookstore.orders.services.payments import report_failed, report_paid
from bookstore.outbox.shop_events import HANDLE_SHOP_EVENT, describe_copies, get_todo_events

Kind = ShopEvent.Kind

MAX_DELIVERIES = 30
SUCCESS_MESSAGES = {
    "done": _("Order %(order)s: ticked off."),
    "paid": _("Order %(order)s: the refund is recorded as paid, and the customer is told."),
    "failed": _("Order %(order)s: the refund is recorded as failed."),
    "shipped": _("Order %(order)s is recorded as shipped. Pay no refund until this is settled."),
    "resend": _("Order %(order)s: the webhook is on its way again."),
}
STOP_FIRST_WARNING = _("Stop the shipment first: the order is not yet cancelled in the shop")


class ReferenceForm(forms.Form):
    reference = MaskedCharField(label=_("Reference"), max_length=200)


class PaidForm(forms.Form):
    reference = MaskedCharField(label=_("The payment's reference"), max_length=200)


class FailedForm(forms.Form):
    reference = MaskedCharField(label=_("Why it failed"), max_length=200)


# Each outcome has a form of its own, so that text meant for one cannot be sent with another.
FORMS = {"done": ReferenceForm, "paid": PaidForm, "failed": FailedForm}


class EventAdmin(RecordAdmin[ShopEvent]):
    channel: str
    customer_field = "order__customer"
    list_select_related = ("order", "refund")
    auto_refresh = True

    def get_queryset(self, request: HttpRequest) -> Any:
        return self.get_viewable_events(request).filter(channel=self.channel)

    def get_viewable_events(self, request: HttpRequest) -> Any:
        """The connector's events have no list, and open on the to-do page, where they may move."""
        channels = [self.channel]
        if self.channel == ShopEvent.Channel.LIST:
            channels.append(ShopEvent.Channel.CONNECTOR)
        stop_requests = ShopEvent.objects.filter(
            order=OuterRef("order"), kind=Kind.CANCELLED, status__in=ShopEvent.UNFINISHED
        )
        events = super().get_queryset(request).filter(channel__in=channels)
        return events.annotate(has_pending_stop=Exists(stop_requests))

    def show_record(self, request: HttpRequest, pk: int) -> HttpResponse:
        event = get_object_or_404(self.get_viewable_events(request), pk=pk)
        if request.method == "POST":
            require_permission(request, HANDLE_SHOP_EVENT)
            if self._handle_post(request, event):
                is_todo = self.channel == ShopEvent.Channel.LIST
                return redirect("admin:bookstore_todo_changelist" if is_todo else request.path)
            event = self.get_viewable_events(request).get(pk=pk)
        unfinished = event.order.events.filter(status__in=ShopEvent.UNFINISHED)
        title = _("%(what)s: order %(order)s")
        return self.render(
            request,
            "integrations/event",
            status=409 if request.method == "POST" else 200,
            title=title % {"what": event.get_kind_display(), "order": event.order.number},
            event=event,
            order=event.order,
            books=format_copies(event),
            form=_build_form(request, "done"),
            paid_form=_build_form(request, "paid"),
            failed_form=_build_form(request, "failed"),
            may_be_paid=may_be_paid(event),
            must_stop_first=must_stop_first(event),
            stop_first_warning=STOP_FIRST_WARNING,
            deliveries=event.deliveries.order_by("-id")[:MAX_DELIVERIES],
            blocking_event=unfinished.filter(pk__lt=pk).first(),
            was_requested_before=was_requested_before(event),
            **(_get_available_actions(event) if request.user.has_perm(HANDLE_SHOP_EVENT) else {}),
        )

    def _handle_post(self, request: HttpRequest, event: ShopEvent) -> bool:
        step = request.POST.get("step", "")
        if step not in SUCCESS_MESSAGES:
            raise BadRequest
        if step in FORMS and not (form := FORMS[step](request.POST)).is_valid():
            report_form_errors(request, form)
            return False
        reference = form.cleaned_data["reference"] if step in FORMS else ""
        try:
            _execute_step(step, event, reference, get_staff_actor(request))
        except Refusal as refusal:
            messages.error(request, refusal.message)
            return False
        messages.success(request, SUCCESS_MESSAGES[step] % {"order": event.order.number})
        return True

    @admin.display(description=_("amount"))
    def format_amount(self, event: ShopEvent) -> str:
        return format_money(event.amount, event.order.currency) if event.amount else ""


def _build_form(request: HttpRequest, step: str) -> forms.Form:
    """The form for `step`, with the posted text only if it was this form that was posted."""
    initial = request.POST.dict() if request.POST.get("step") == step else None
    return FORMS[step](initial=initial, auto_id=f"{step}_%s")


def format_copies(event: ShopEvent) -> list[str]:
    """A text for each line that `event` removes or replaces."""
    return [
        f"{book['quantity']} × {book['title']}" + (f" ({book['sku']})" if book["sku"] else "")
        for book in describe_copies(event)
    ]


def may_be_paid(event: ShopEvent) -> bool:
    """A shop also reports a refusal when its own request to the gateway has timed out."""
    reasons = (ShopEvent.Reason.UNCLEAR, ShopEvent.Reason.REFUSED, ShopEvent.Reason.RESTORED)
    return event.kind == Kind.REFUND_DUE and event.status == "open" and event.reason in reasons


def must_stop_first(event: Any) -> bool:
    """Whether `event`, from `EventAdmin.get_queryset`, pays for an order that may still ship."""
    is_payable = event.kind == Kind.REFUND_DUE and event.status in ShopEvent.UNFINISHED
    return bool(is_payable and event.has_pending_stop)


def _execute_step(step: str, event: ShopEvent, reference: str, actor: Actor) -> None:
    if step == "done":
        shop_events.mark_event_done(event=event, reference=reference, actor=actor)
    elif step == "resend":
        shop_events.resend_event(event=event, actor=actor)
    elif step == "shipped" and event.kind == Kind.ITEMS_CANCELLED:
        report_items_shipped(event=event, actor=actor)
    elif step == "shipped" and _can_report_shipped(event):
        report_shipped(order=event.order, actor=actor)
    elif step == "shipped" or event.kind != Kind.REFUND_DUE:
        raise Refusal(RefusalCode.ILLEGAL_MOVE)
    elif step == "paid":
        report_paid(request=event, reference=reference, amount=event.amount, actor=actor)
    else:
        report_failed(request=event, reason=reference, actor=actor)


def _get_available_actions(event: ShopEvent) -> dict[str, bool]:
    return {
        "can_mark_done": shop_events.can_mark_done(event),
        "can_report": shop_events.can_report_payment(event),
        "was_reported_failed": _was_reported_failed(event),
        "can_resend": shop_events.can_resend(event),
        "can_report_shipped": _can_report_shipped(event),
    }


def _was_reported_failed(event: ShopEvent) -> bool:
    """Whether `event` requested an earlier attempt at a refund that is still unpaid."""
    refund = event.refund
    if not refund or event.kind != Kind.REFUND_DUE or refund.status == Refund.Status.PAID:
        return False
    return event.refund_attempt != refund.attempt


def _can_report_shipped(event: ShopEvent) -> bool:
    kinds = [Kind.HELD, Kind.CANCELLED, Kind.ITEMS_CANCELLED, Kind.ADDRESS_CHANGED]
    return get_todo_events(event.order).filter(kind__in=kinds, pk=event.pk).exists()


def was_requested_before(event: ShopEvent) -> bool:
    """Whether an earlier event requested this payment, which may have been paid unrecorded."""
    earlier = ShopEvent.objects.filter(payment_id=event.payment_id, pk__lt=event.pk)
    return event.kind == Kind.REFUND_DUE and earlier.exists()
