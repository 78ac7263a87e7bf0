"""A guest's first message, contact address, and return to the chat after sign-in."""

from typing import Any
from uuid import UUID

from django.contrib import messages
from django.contrib.auth.models import User
from django.contrib.auth.signals import user_logged_in
from django.core.exceptions import PermissionDenied
from django.dispatch import receiver
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.urls import Resolver404, resolve
from django.utils.translation import gettext_lazy as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST, require_safe

from assistant.models import Conversation
from assistant.turns.guests import save_contact_email, transfer_guest_chats
from assistant.turns.hand_over import request_hand_over
from assistant.turns.send import clean_text, get_own_conversation, send_message, start_conversation
from assistant.web.customer_view import customer_view, is_htmx_request
from audit.writer import Actor
from bookstore.accounts.guests import (
    end_guest_session,
    enforce_guest_limits,
    get_or_create_guest_id,
)
from bookstore.accounts.magic_link_views import EmailForm
from bookstore.core.api import get_http_status
from bookstore.core.errors import Refusal
from bookstore.models import Customer

GUEST_SUGGESTIONS = [
    _("Where are my orders?"),
    _("How long does delivery take?"),
    _("I want to return a book"),
]


def render_start_page(request: HttpRequest, refusal: Refusal | None = None) -> HttpResponse:
    """The chat page before a visitor's first message. It writes no row, not even a session."""
    context = {
        "tab": "chat",
        "suggestions": GUEST_SUGGESTIONS,
        "error": refusal.message if refusal else "",
        "draft": request.POST.get("text", ""),
    }
    response = render(request, "chat/start.html", context)
    if refusal:
        response.status_code = get_http_status(refusal)
        if "seconds" in refusal.details:
            response["Retry-After"] = str(refusal.details["seconds"])
    return response


@require_POST
@never_cache
def start_guest_chat(request: HttpRequest) -> HttpResponseBase:
    """Create the guest and a chat, with a first message or a request for a person."""
    if request.user.is_authenticated:
        return redirect("home")
    is_hand_over = "hand_over" in request.POST
    try:
        if not is_hand_over:
            text = clean_text(request.POST.get("text", ""))
            enforce_guest_limits(request, "messages")
        enforce_guest_limits(request, "chats")
        guest_id = get_or_create_guest_id(request)
        conversation = start_conversation(guest_id)
        if is_hand_over:
            request_hand_over(conversation=conversation, actor=Actor("customer", guest_id))
        else:
            send_message(conversation=conversation, text=text)
    except Refusal as refusal:
        return render_start_page(request, refusal)
    return redirect("conversation", conversation.id)


@require_POST
@customer_view
def post_contact_email(request: HttpRequest, guest_id: int, conversation_id: UUID) -> HttpResponse:
    if request.user.is_authenticated:
        raise PermissionDenied
    conversation = get_own_conversation(guest_id, conversation_id)
    form = EmailForm(request.POST)
    if form.is_valid():
        save_contact_email(guest_id, form.cleaned_data["email"])
        if not is_htmx_request(request):
            return redirect("conversation", conversation.id)
    template = "chat/contact.html#form" if is_htmx_request(request) else "chat/contact.html"
    context = {"conversation": conversation, "email_form": form}
    response = render(request, template, context, status=400 if form.errors else 200)
    response["HX-Reswap"] = "outerHTML"
    return response


@require_safe
@customer_view
def resume_chat(request: HttpRequest, customer_id: int, conversation_id: UUID) -> HttpResponse:
    """The `next` page of a sign-in that began in a guest's chat."""
    if Conversation.objects.filter(id=conversation_id, customer=customer_id).exists():
        return redirect("conversation", conversation_id)
    messages.info(
        request,
        _(
            "You are signed in. A chat that began in another browser stays there, "
            "so please ask your question again here."
        ),
    )
    return redirect("home")


@receiver(user_logged_in)
def transfer_chats_at_sign_in(request: HttpRequest, user: User, **_kwargs: Any) -> None:
    """Only a sign-in that began in the chat transfers it, since a browser may be shared."""
    if (guest_id := end_guest_session(request)) is None:
        return
    try:
        target = resolve(request.POST.get("next") or request.GET.get("next", ""))
    except Resolver404:
        return
    is_customer = Customer.objects.filter(pk=user.pk, erased_at=None).exists()
    if target.view_name == "resume_chat" and is_customer:
        transfer_guest_chats(guest_id=guest_id, customer_id=user.pk, **target.kwargs)
