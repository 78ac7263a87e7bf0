"""The page for one card, and the buttons on a card wherever it is shown."""

from collections.abc import Callable
from functools import partial
from uuid import UUID

from django.conf import settings
from django.forms import Form
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from assistant.cards.buttons import dismiss_card, get_own_card, renew_card
from assistant.cards.confirm import confirm_card
from assistant.cards.current import refresh_cards
from assistant.cards.kinds import get_kind
from assistant.cards.propose import get_slot_kinds
from assistant.models import Card
from assistant.web.card_fragments import (
    build_card_form,
    build_card_fragments,
    filter_newest_per_slot,
)
from assistant.web.customer_view import customer_view, is_htmx_request, respond_done
from assistant.web.events import event_view
from assistant.web.fragments import ClientState, FragmentSource
from audit.codes import AuditAction
from bookstore.core.api import get_http_status
from bookstore.core.errors import Refusal


@require_safe
@customer_view
def show_card(request: HttpRequest, customer_id: int, card_id: UUID) -> HttpResponse:
    card = get_own_card(customer_id, card_id, AuditAction.VIEW_CARD)
    return _render_card(request, _get_current_card(card))


@event_view
def stream_card_events(request: HttpRequest, customer_id: int, card_id: UUID) -> FragmentSource:
    card = get_own_card(customer_id, card_id, AuditAction.VIEW_CARD)
    return lambda client: build_card_fragments(
        client, [_get_current_card(card)], [request.LANGUAGE_CODE]
    )


@require_POST
@customer_view
def post_confirm(request: HttpRequest, customer_id: int, card_id: UUID) -> HttpResponse:
    # Another customer's card has no form here, and `confirm_card` refuses and audits the attempt.
    card = Card.objects.filter(id=card_id, customer_id=customer_id).first()
    form = build_card_form(card, data=request.POST, files=request.FILES) if card else None

    def confirm() -> None:
        card_input = form.get_input() if form else {}
        confirm_card(customer_id=customer_id, card_id=card_id, card_input=card_input)

    return _run_action(request, card_id, confirm, form)


@require_POST
@customer_view
def post_dismiss(request: HttpRequest, customer_id: int, card_id: UUID) -> HttpResponse:
    dismiss = partial(dismiss_card, customer_id=customer_id, card_id=card_id)
    return _run_action(request, card_id, dismiss)


@require_POST
@customer_view
def post_renew(request: HttpRequest, customer_id: int, card_id: UUID) -> HttpResponse:
    card, form = Card.objects.filter(id=card_id, customer_id=customer_id).first(), None
    if card and get_kind(card.kind).requires_selection and not card.copies:
        form = build_card_form(card, data=request.POST) if card.state == "open" else None

    def renew() -> None:
        selected = form.get_input()["copies"] if form else None
        renew_card(customer_id=customer_id, card_id=card_id, selected=selected)

    return _run_action(request, card_id, renew, form)


def _run_action(
    request: HttpRequest, card_id: UUID, action: Callable[[], object], form: Form | None = None
) -> HttpResponse:
    """Respond with the card's current state, and with the message if `action` was refused."""
    error, status = "", 200
    try:
        action()
    except Refusal as refusal:
        error, status = refusal.message, get_http_status(refusal)
        if status == 404:
            raise
    if not error and not is_htmx_request(request):
        return respond_done(request) if "Referer" in request.headers else redirect("card", card_id)
    card = _get_current_card(Card.objects.get(id=card_id))
    if not error:
        form = None
    return _render_card(request, card, status, error=error, form=form)


def _get_current_card(card: Card) -> Card:
    """`card` validated against its order, or its replacement."""
    refresh_cards(card.customer_id)
    card = Card.objects.get(id=card.id)
    if card.status != Card.Status.REPLACED:
        return card
    slot = Card.objects.filter(customer_id=card.customer_id, turn=card.turn_id, order=card.order_id)
    return filter_newest_per_slot(slot.filter(kind__in=get_slot_kinds(card.kind)))[0]


def _render_card(
    request: HttpRequest, card: Card, status: int = 200, **overrides: object
) -> HttpResponse:
    # In a chat, a card uses the language of its reply.
    language = request.POST.get("language", "")
    language = language if language in dict(settings.LANGUAGES) else request.LANGUAGE_CODE
    client = ClientState.from_request(request, card.customer_id)
    (fragment,) = build_card_fragments(client, [card], [language], **overrides)
    if is_htmx_request(request):
        return HttpResponse(fragment.html, status=status, headers={"HX-Reswap": "outerHTML"})
    context = {"card": card, "fragment": fragment, "tab": "orders"}
    return render(request, "cards/page.html", context, status=status)
