"""The page that traces a refund from the tool call to the payment."""

from dataclasses import dataclass
from datetime import datetime

from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.utils.translation import gettext_lazy as _

from audit.admin_base import AdminRoute, NamedEntry, PageAdmin, attach_usernames
from audit.codes import AuditAction as Action
from audit.codes import AuditResult as Result
from audit.models import AuditEntry
from bookstore.models import Refund, ShopEvent
from reviews.desk.labels import describe_entry
from reviews.models import RefundTrace

# By tool and result. Any other entry, and each refusal, is shown by the labels of its codes.
DESCRIPTIONS: dict[tuple[str, str], object] = {
    ("preview_cancellation", Result.CARD): _("A card offered the cancellation"),
    ("start_return", Result.CARD): _("A card offered the return"),
    (Action.RENEW_CARD, Result.CARD): _("The card was renewed"),
    (Action.REPLACE_CARD, Result.CARD): _("The facts changed, and a new card replaced it"),
    (Action.CONFIRM_CANCELLATION, Result.CANCELLED): _("Confirmed, and the order cancelled"),
    (Action.CONFIRM_CANCELLATION, Result.SENT_TO_REVIEW): _("Sent to support"),
    (Action.CONFIRM_RETURN, Result.SENT_TO_REVIEW): _("Sent to support"),
    (Action.CLAIM_REVIEW, Result.CLAIMED): _("An agent took it up"),
    (Action.ACCEPT_RETURN, Result.ACCEPTED): _("The return was accepted"),
    (Action.RECEIVE_RETURN, Result.RECEIVED): _("The books came back"),
    (Action.REPRICE_REVIEW, Result.REPRICED): _("The amount changed"),
    (Action.APPROVE_REVIEW, Result.FIRST_APPROVAL): _("The first of two agents approved"),
    (Action.APPROVE_REVIEW, Result.APPROVED): _("Approved"),
    (Action.DECLINE_REVIEW, Result.DECLINED): _("Declined"),
    (Action.WITHDRAW_REVIEW, Result.WITHDRAWN): _("Withdrawn"),
    (Action.HOLD_REFUND, Result.HELD): _("Held, because the shop's record disagrees"),
    (Action.CLOSE_REVIEW, Result.OVERTAKEN): _("The shop shipped or cancelled the order first"),
    (Action.CORRECT_REFUND, Result.HELD): _("Corrected: it had been recorded as paid by mistake"),
    (Action.SEND_SHOP_EVENT, Result.SENT): _("The connector asked the shop to pay"),
    (Action.SEND_SHOP_EVENT, Result.HANDED_OVER): _("The connector left it to staff"),
    (Action.RETRY_REFUND, Result.DUE): _("An agent asked for the payment again"),
}
# By result alone: the shop's system, an import or an agent may report a payment.
PAYMENT_DESCRIPTIONS = {Result.PAID.value: _("Paid"), Result.FAILED.value: _("The payment failed")}


@dataclass(frozen=True)
class TraceStep:
    at: datetime
    description: str
    row: NamedEntry | None = None
    event: ShopEvent | None = None


def find_refund_entries(refund: Refund) -> list[AuditEntry]:
    """Return the entries that reference the refund, its review, or a card that led to them."""
    rows = AuditEntry.objects.filter(order=refund.order.number, customer_id=refund.customer_id)
    entries = list(rows.order_by("at", "pk"))

    def references_refund(entry: AuditEntry) -> bool:
        return entry.refund == refund.pk or bool(entry.review and entry.review == refund.review_id)

    cards = {str(entry.card) for entry in entries if entry.card and references_refund(entry)}
    for entry in reversed(entries):
        if entry.source != AuditEntry.Source.ASSISTANT and str(entry.card) in cards:
            cards.add(entry.arguments.get("replaces", ""))
    return [entry for entry in entries if references_refund(entry) or str(entry.card) in cards]


def build_trace(refund: Refund) -> list[TraceStep]:
    rows = attach_usernames(find_refund_entries(refund))
    steps = [TraceStep(row.entry.at, _describe_step(row.entry), row) for row in rows]
    for event in refund.events.prefetch_related("deliveries"):
        # An event is stored just before the entry that caused it, but is listed after it.
        at = next((step.at for step in steps if step.at >= event.created_at), event.created_at)
        description = _("The shop was told: %(what)s") % {"what": event.get_kind_display()}
        steps.append(TraceStep(at, description, event=event))
    return sorted(steps, key=lambda step: step.at)


def _describe_step(entry: AuditEntry) -> str:
    default = PAYMENT_DESCRIPTIONS.get(entry.result, describe_entry(entry))
    return str(DESCRIPTIONS.get((entry.tool, entry.result), default))


@admin.register(RefundTrace)
class RefundTraceAdmin(PageAdmin[RefundTrace]):
    view_permission = "audit.view_auditentry"

    def get_routes(self) -> list[AdminRoute]:
        return [("<int:pk>/", "change", self.show_trace)]

    def show_trace(self, request: HttpRequest, pk: int) -> HttpResponse:
        refund = get_object_or_404(Refund.objects.select_related("order", "customer__user"), pk=pk)
        title = _("Refund for order %(order)s") % {"order": refund.order.number}
        return self.render(
            request, "monitoring/refund", title=title, refund=refund, steps=build_trace(refund)
        )

    def has_module_permission(self, request: HttpRequest) -> bool:
        """It has no list of its own: refunds and audit entries link here."""
        return False
