"""Chats that wait for a person, and the page on which an agent answers one."""

from collections.abc import Callable, Iterator
from typing import Any
from uuid import UUID

from django.conf import settings
from django.contrib import admin, messages
from django.core.exceptions import BadRequest
from django.db.models import F, OuterRef, QuerySet, Subquery
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect
from django.template.response import TemplateResponse
from django.utils import timezone
from django.utils.text import Truncator
from django.utils.translation import gettext_lazy as _
from django.utils.translation import pgettext_lazy
from django.views.decorators.cache import never_cache

from assistant.models import Conversation, SavedReply, Turn
from assistant.turns import hand_over
from audit.admin_base import AdminRoute, Tile
from bookstore.core.admin_pages import (
    StageListFilter,
    format_age,
    get_staff_actor,
    require_permission,
)
from bookstore.core.errors import Refusal
from bookstore.models import Order
from bookstore.orders.admin_base import RecordAdmin
from reviews.desk.transcript import load_transcript

MAX_TURNS, MAX_ORDERS = 100, 10


def get_waiting_chats() -> QuerySet[Conversation]:
    return hand_over.get_handed_over_conversations().filter(waiting_since__isnull=False)


class InboxStageFilter(StageListFilter):
    stages = {"open": _("Handed over"), "mine": _("With me"), "all": _("All, newest first")}

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        handed_over = queryset.exclude(state=Conversation.State.ASSISTANT)
        stages = {"open": handed_over, "mine": handed_over.filter(agent=request.user.pk)}
        return stages.get(self.get_stage(request), queryset)


@admin.register(Conversation)
class InboxAdmin(RecordAdmin[Conversation]):
    pk_converter = "uuid"
    order_field = ""
    list_title = _("Inbox")
    list_display = ("customer", "format_wait", "format_preview", "state", "get_agent", "active_at")
    list_filter = (InboxStageFilter,)
    list_select_related = ("customer__user", "agent")
    auto_refresh = True

    def get_routes(self) -> list[AdminRoute]:
        return [
            *super().get_routes(),
            ("<uuid:pk>/news/", "news", self.poll_transcript),
            ("counts/", "counts", self.poll_counts),
        ]

    def _protect_view(self, view: Callable[..., HttpResponseBase]) -> Any:
        """Admin would redirect an expired session to its sign-in page, and drop the posted text."""
        protected_view = super()._protect_view(view)

        @never_cache
        def dispatch(request: HttpRequest, **arguments: Any) -> Any:
            draft = request.POST.get("text", "") if view == self.show_record else ""
            if draft.strip() and not self.admin_site.has_permission(request):
                context = {"title": _("Your session has expired"), "draft": draft}
                template = "admin/desk/session_expired.html"
                return TemplateResponse(request, template, context, status=403)
            return protected_view(request, **arguments)

        return dispatch

    def get_queryset(self, request: HttpRequest) -> Any:
        turns = Turn.objects.filter(conversation=OuterRef("pk")).order_by("-created_at")
        conversations = hand_over.annotate_waiting_since(Conversation.objects.all())
        return conversations.annotate(last_text=Subquery(turns.values("text")[:1]))

    def get_ordering(self, request: HttpRequest) -> list[Any]:
        if InboxStageFilter.get_stage(request) == "all":
            return ["-active_at"]
        return [F("waiting_since").asc(nulls_last=True), "-active_at"]

    def show_record(self, request: HttpRequest, pk: UUID) -> HttpResponse:
        conversation = get_object_or_404(Conversation, pk=pk)
        if request.method != "POST":
            return self._render_conversation(request, conversation)
        require_permission(request, hand_over.ANSWER_CONVERSATION)
        step, text = request.POST.get("step"), request.POST.get("text", "")
        if step not in ("answer", "hand_back"):
            raise BadRequest
        actor = get_staff_actor(request)
        try:
            # A draft that is posted with "Hand back" is sent first, so that it is not lost.
            if step == "answer" or text.strip():
                hand_over.send_support_message(conversation=conversation, text=text, actor=actor)
            if step == "answer":
                return redirect(request.path)
            hand_over.hand_back(conversation=conversation, actor=actor)
        except Refusal as refusal:
            messages.error(request, refusal.message)
            return self._render_conversation(request, conversation, draft=text, status=409)
        messages.success(request, _("The conversation is back with the assistant."))
        return redirect("admin:assistant_conversation_changelist")

    def poll_transcript(self, request: HttpRequest, pk: UUID) -> HttpResponse:
        """Return the transcript and its holder, or 204 if `seen` is their current version."""
        conversation = get_object_or_404(Conversation, pk=pk)
        if request.GET.get("seen") == _get_version(conversation):
            return HttpResponse(status=204)
        context = _get_transcript_context(conversation)
        return TemplateResponse(request, "admin/desk/conversation.html#live", context)

    def poll_counts(self, request: HttpRequest) -> HttpResponse:
        """Return the navigation bar, so that every page shows newly waiting chats."""
        return TemplateResponse(request, "admin/desk/links.html")

    def _render_conversation(
        self, request: HttpRequest, conversation: Conversation, draft: str = "", status: int = 200
    ) -> HttpResponse:
        orders = Order.objects.filter(customer=conversation.customer_id).order_by("-placed_at")
        return self.render(
            request,
            "desk/conversation",
            status=status,
            title=_("Chat with %(customer)s") % {"customer": conversation.customer},
            orders=orders.prefetch_related("lines")[:MAX_ORDERS],
            draft=draft,
            saved_replies=SavedReply.objects.all(),
            max_length=settings.MESSAGE_MAX_LENGTH,
            **_get_transcript_context(conversation),
        )

    def get_tiles(self, request: HttpRequest) -> Iterator[Tile]:
        count, hint = get_waiting_chats().count(), _("Chats that wait for a person")
        yield Tile(_("Inbox"), self.get_url(), hint, count, is_urgent=bool(count), priority=2)

    @admin.display(description=pgettext_lazy("how long", "waiting"))
    def format_wait(self, conversation: Any) -> str | None:
        if (since := conversation.waiting_since) is None:
            return None
        return format_age(since, since < timezone.now() - settings.CHAT_UNANSWERED_AFTER)

    @admin.display(description=_("the customer's last words"))
    def format_preview(self, conversation: Any) -> str:
        return Truncator(conversation.last_text or "").chars(80)

    @admin.display(description=_("agent"))
    def get_agent(self, conversation: Conversation) -> object:
        return conversation.agent


def _get_version(conversation: Conversation) -> str:
    is_running = conversation.turns.filter(status__in=Turn.UNFINISHED).exists()
    inputs = (conversation.active_at.timestamp(), conversation.messages.count(), int(is_running))
    return "-".join(map(str, (*inputs, conversation.state, conversation.agent_id)))


def _get_transcript_context(conversation: Conversation) -> dict[str, Any]:
    # The version is read first, so that a concurrent message triggers another fetch.
    return {
        "conversation": conversation,
        "version": _get_version(conversation),
        "history": load_transcript(conversation.customer_id, conversation.id, MAX_TURNS),
    }
