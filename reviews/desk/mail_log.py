"""The mail outbox: the delivery status of each mail, and a retry action."""

from collections.abc import Iterator

from django.contrib import admin
from django.db import transaction
from django.db.models import Q, QuerySet
from django.http import HttpRequest
from django.utils import timezone
from django.utils.html import format_html
from django.utils.translation import gettext_lazy as _

from audit.admin_base import Tile
from audit.codes import AuditAction, AuditResult
from audit.writer import Entry, write_entry
from bookstore.core.admin_pages import StageListFilter, get_staff_actor
from bookstore.core.permissions import ACT_FOR_CUSTOMER
from bookstore.core.task_queue import enqueue_task
from bookstore.models import Mail
from bookstore.orders.admin_base import ExactSearchAdmin
from bookstore.outbox.mail import SEND_MAIL

UNSENT = Q(status__in=[Mail.Status.WAITING, Mail.Status.FAILED])
# By the name of the template in templates/mail/.
MAIL_LABELS = {
    "address_changed": _("The address was changed"),
    "address_overtaken": _("Shipped before the address was changed"),
    "cancelled_items_shipped": _("Books shipped although cancelled here"),
    "cancelled_order_shipped": _("Shipped although cancelled here"),
    "chat_answered": _("Support answered a chat"),
    "chat_overdue": _("A chat is overdue"),
    "chat_waiting": _("A chat is waiting"),
    "conflict_opened": _("A conflict was opened"),
    "connector_handover": _("An order needs a change by hand in the shop"),
    "guest_answered": _("Support answered a guest"),
    "items_cancelled": _("Books were cancelled"),
    "order_cancelled": _("An order was cancelled"),
    "problem_accepted": _("The reported books were asked for"),
    "problem_resolved": _("A problem report was approved"),
    "refund_corrected": _("A payment was corrected"),
    "refund_failed": _("The payment failed"),
    "refund_news": _("A refund's status changed"),
    "return_accepted": _("The return was accepted"),
    "return_received": _("The books came back"),
    "return_refunded": _("A return was approved"),
    "review_declined": _("A request was declined"),
    "review_opened": _("A request was received"),
    "review_overdue": _("A request is overdue"),
    "review_overtaken": _("The shop shipped or cancelled the order first"),
    "review_waiting": _("A request is waiting"),
    "review_withdrawn": _("A request was withdrawn"),
    "sign_in": _("Sign-in link"),
    "sign_in_code": _("Sign-in code"),
    "sync_stopped": _("Orders are no longer syncing from the shop"),
    "webhook_stuck": _("A webhook is stuck"),
}


class MailStageFilter(StageListFilter):
    stages = {"unsent": _("Not sent"), "all": _("All, newest first")}

    condition = UNSENT


@admin.register(Mail)
class MailAdmin(ExactSearchAdmin[Mail]):
    list_display = (
        "created_at",
        "get_subject",
        "get_recipient",
        "order",
        "status",
        "attempts",
        "format_error",
    )
    list_display_links = None
    list_filter = (MailStageFilter,)
    list_select_related = ("customer__user", "order")
    ordering = ("-id",)
    actions = ["retry"]

    def has_retry_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm(ACT_FOR_CUSTOMER)

    @admin.action(description=_("Try again now"), permissions=["retry"])
    def retry(self, request: HttpRequest, queryset: QuerySet[Mail]) -> None:
        with transaction.atomic():
            count = queryset.filter(UNSENT).update(
                status=Mail.Status.WAITING, attempts=0, next_attempt_at=timezone.now()
            )
            actor, result = get_staff_actor(request), AuditResult.QUEUED
            write_entry(Entry(actor, AuditAction.RETRY_MAIL, {"count": count}, result=result))
            enqueue_task(SEND_MAIL)
        self.message_user(request, _("Queued again: %(n)s.") % {"n": count})

    def get_tiles(self, request: HttpRequest) -> Iterator[Tile]:
        if count := Mail.objects.filter(UNSENT).exclude(error="").count():
            hint = _("The mail server refused it or did not answer")
            yield Tile(_("Mail that was not sent"), self.get_url(), hint, count, is_urgent=True)

    @admin.display(description=_("to"))
    def get_recipient(self, mail: Mail) -> object:
        return _("Support") if mail.to_support else mail.customer

    @admin.display(description=_("mail"))
    def get_subject(self, mail: Mail) -> object:
        # A row can outlive its template.
        return MAIL_LABELS.get(mail.template, mail.template)

    @admin.display(description=_("last error"))
    def format_error(self, mail: Mail) -> str:
        return format_html("<code>{}</code>", mail.error) if mail.error else ""
