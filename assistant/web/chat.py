"""The chat page, its history, and the forms on it."""

from functools import partial
from uuid import UUID

from django.conf import settings
from django.core.exceptions import BadRequest
from django.core.paginator import Paginator
from django.db.models import OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Left
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.crypto import get_random_string
from django.utils.translation import gettext_lazy as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST, require_safe

from assistant.cards.kinds import find_kind_by_tool
from assistant.models import Conversation, Turn
from assistant.turns.hand_over import hand_back, request_hand_over
from assistant.turns.send import clean_text, get_own_conversation, send_message, start_conversation
from assistant.web.customer_view import (
    customer_view,
    get_customer_id,
    is_htmx_request,
    respond_done,
)
from assistant.web.events import event_view
from assistant.web.fragments import ClientState, FragmentSource
from assistant.web.guests import GUEST_SUGGESTIONS, render_start_page
from assistant.web.timeline import (
    END,
    build_live_fragments,
    build_status_fragment,
    build_timeline,
    get_latest_turns,
)
from audit.writer import Actor
from bookstore.accounts.guests import enforce_guest_limits
from bookstore.core.api import get_http_status
from bookstore.core.errors import Refusal
from bookstore.models import Order

SIDEBAR_CHAT_COUNT, PAGE_SIZE = 12, 25
KEY_LENGTH = 32
SUGGESTIONS = [
    _("Where are my orders?"),
    _("I want to cancel an order"),
    _("I want to return a book"),
    _("I need to change my delivery address"),
    _("Where is my refund?"),
    _("How long does delivery take?"),
]


def _get_chats(customer_id: int) -> QuerySet[Conversation]:
    """Newest first, titled by their first message. An MCP chat is listed once handed over."""
    first = Turn.objects.filter(conversation=OuterRef("id")).order_by("created_at")
    return (
        Conversation.objects.filter(customer_id=customer_id)
        .filter(Q(channel=Conversation.Channel.CHAT) | Q(handed_over_at__isnull=False))
        .annotate(title=Left(Subquery(first.values("text")[:1]), 120))
        .order_by("-active_at")
    )


@require_safe
@never_cache
def show_home(request: HttpRequest) -> HttpResponseBase:
    if get_customer_id(request) is None:
        return render_start_page(request)
    return _redirect_to_latest_chat(request)


@customer_view
def _redirect_to_latest_chat(request: HttpRequest, customer_id: int) -> HttpResponse:
    latest = _get_chats(customer_id).first() or start_conversation(customer_id)
    return redirect("conversation", latest.id)


@require_POST
@customer_view
def create_chat(request: HttpRequest, customer_id: int) -> HttpResponse:
    latest = _get_chats(customer_id).first()
    if not latest or latest.handed_over_at or latest.turns.exists():
        enforce_guest_limits(request, "chats")
        latest = start_conversation(customer_id)
    return redirect("conversation", latest.id)


@require_safe
@customer_view
def show_history(request: HttpRequest, customer_id: int) -> HttpResponse:
    chats = Paginator(_get_chats(customer_id), PAGE_SIZE).get_page(request.GET.get("page"))
    return render(request, "chat/history.html", {"page": chats, "tab": "chat"})


@require_safe
@customer_view
def show_chat(request: HttpRequest, customer_id: int, conversation_id: UUID) -> HttpResponse:
    return _render_page(request, get_own_conversation(customer_id, conversation_id))


@require_safe
@customer_view
def show_earlier_turns(
    request: HttpRequest, customer_id: int, conversation_id: UUID, turn_id: UUID
) -> HttpResponse:
    """The timeline before `turn_id`."""
    conversation = get_own_conversation(customer_id, conversation_id)
    turn = get_object_or_404(conversation.turns, id=turn_id)
    if not is_htmx_request(request):
        return _render_page(request, conversation, before=turn)
    context = _build_timeline_context(
        ClientState.from_request(request, customer_id), conversation, turn
    )
    return render(request, "chat/page.html#timeline", context)


@event_view
def stream_chat_events(
    request: HttpRequest, customer_id: int, conversation_id: UUID
) -> FragmentSource:
    return partial(build_live_fragments, get_own_conversation(customer_id, conversation_id).id)


@require_POST
@customer_view
def post_message(request: HttpRequest, customer_id: int, conversation_id: UUID) -> HttpResponse:
    conversation = get_own_conversation(customer_id, conversation_id)
    text, key, tool = (request.POST.get(name, "") for name in ("text", "key", "tool"))
    if len(key) > KEY_LENGTH or not key.isprintable():
        raise BadRequest
    try:
        number = request.POST.get("order", text)
        preset = _build_preset(customer_id, tool, clean_text(number)) if tool else []
        enforce_guest_limits(request, "messages")
        send_message(conversation=conversation, text=text, idempotency_key=key, preset=preset)
    except Refusal as refusal:
        if is_htmx_request(request):
            raise
        return _render_page(request, conversation, refusal=refusal)
    if is_htmx_request(request):
        return respond_done(request)
    return redirect("conversation", conversation.id)


@require_POST
@customer_view
def post_hand_over(request: HttpRequest, customer_id: int, conversation_id: UUID) -> HttpResponse:
    conversation = get_own_conversation(customer_id, conversation_id)
    request_hand_over(conversation=conversation, actor=Actor("customer", customer_id))
    return respond_done(request)


@require_POST
@customer_view
def post_hand_back(request: HttpRequest, customer_id: int, conversation_id: UUID) -> HttpResponse:
    conversation = get_own_conversation(customer_id, conversation_id)
    hand_back(conversation=conversation, actor=Actor("customer", customer_id))
    return respond_done(request)


def _build_preset(customer_id: int, tool: str, number: str) -> list[dict[str, object]]:
    """The preset tool call of a next-step button, or of one under "which order?"."""
    kind = find_kind_by_tool(tool)
    order = Order.objects.filter(customer_id=customer_id, number=number)
    if not (kind and kind.which_order_message and order.exists()):
        raise BadRequest
    return [{"tool": tool, "arguments": {"numbers": [number]}}]


def _build_timeline_context(
    client: ClientState, conversation: Conversation, before: Turn | None
) -> dict[str, object]:
    until = before.created_at if before else END
    turns = get_latest_turns(conversation.id, until)
    has_more = turns and conversation.turns.filter(created_at__lt=turns[0].created_at).exists()
    return {
        "conversation": conversation,
        "fragments": build_timeline(client, conversation, turns, until),
        "more_before": turns[0] if has_more else None,
        "is_turn_running": bool(turns) and not turns[-1].finished,
    }


def _render_page(
    request: HttpRequest,
    conversation: Conversation,
    before: Turn | None = None,
    refusal: Refusal | None = None,
) -> HttpResponse:
    client = ClientState.from_request(request, conversation.customer_id)
    context = {
        **_build_timeline_context(client, conversation, before),
        "tab": "chat",
        "status": build_status_fragment(client, conversation),
        "chats": _get_chats(conversation.customer_id)[:SIDEBAR_CHAT_COUNT],
        "suggestions": SUGGESTIONS if request.user.is_authenticated else GUEST_SUGGESTIONS,
        "max_length": settings.MESSAGE_MAX_LENGTH,
        "key": get_random_string(KEY_LENGTH),
        "error": refusal.message if refusal else "",
        "draft": request.POST.get("text", ""),
    }
    status = get_http_status(refusal) if refusal else 200
    return render(request, "chat/page.html", context, status=status)
