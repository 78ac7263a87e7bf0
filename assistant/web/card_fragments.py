"""Rendering cards. Call `refresh_cards` before reading the rows: the agent worker wrote them."""

from collections.abc import Sequence
from math import inf
from typing import Any

from django.db.models import Case, F, QuerySet, Value, When, prefetch_related_objects
from django.utils import timezone, translation

from assistant.cards.current import evaluate_card
from assistant.cards.forms import CopiesForm
from assistant.cards.handlers import get_handler
from assistant.cards.kinds import get_kind
from assistant.cards.propose import CANCELLATION_KINDS, get_slot_kinds
from assistant.cards.terms import build_terms, get_selected_books, load_card_snapshot
from assistant.models import Card
from assistant.web.fragments import ClientState, Fragment, build_fragment
from assistant.web.request_status import load_request_statuses
from bookstore.core.errors import Refusal
from bookstore.core.money import format_money
from bookstore.orders.selectors import load_shipment_notices


def get_slot_id(card: Card) -> str:
    """The id of the card's element, which its replacement reuses."""
    return f"card-{card.turn_id or 'own'}-{card.order_id}-{get_slot_kinds(card.kind)[0]}"


def filter_newest_per_slot(cards: QuerySet[Card]) -> QuerySet[Card]:
    shared_kind = When(kind__in=CANCELLATION_KINDS, then=Value(CANCELLATION_KINDS[0].value))
    cards = cards.annotate(slot_kind=Case(shared_kind, default=F("kind")))
    slot = ("turn_id", "order_id", "slot_kind")
    return cards.select_related("order").order_by(*slot, "-created_at").distinct(*slot)


def build_card_form(card: Card, **options: Any) -> CopiesForm:
    options |= {"auto_id": f"{get_slot_id(card)}-%s", "label_suffix": ""}
    if card.copies:
        options["selected"] = card.copies
    if card.form_options:
        options["initial"] = card.form_options
    handler = get_handler(card.kind)
    return handler.build_form(card.order, **options) if card.order else CopiesForm(**options)


def build_card_fragments(
    client: ClientState, cards: Sequence[Card], languages: Sequence[str], **overrides: object
) -> list[Fragment]:
    """A fragment per card, in its language. A refused click passes `error` and its bound `form`."""
    order_ids = [card.order_id for card in cards if card.order_id and card.status == "confirmed"]
    statuses = load_request_statuses(client.customer_id, order_ids) if order_ids else []
    all_notices = load_shipment_notices(client.customer_id) if order_ids else []
    customer = load_card_snapshot(cards)
    orders = {order.id: order for order in customer.orders}
    fragments, outdated = [], []
    for card, language in zip(cards, languages, strict=True):
        kind, state, status, notices = get_kind(card.kind), card.state, None, []
        if state == "confirmed":
            status = next((each for each in statuses if each.is_result_of(card)), None)
            subject = (card.order_id, kind.conflict_kind)
            notices = [each for each in all_notices if (each.order_id, each.kind) == subject]
        ttl = (card.expires_at - timezone.now()).total_seconds() if state == "open" else inf
        with translation.override(language):
            terms = build_terms(card, orders.get(card.order_id or 0))
            renewal = evaluate_card(card, customer) if state == "expired" else None
            refusal = renewal.message if isinstance(renewal, Refusal) else ""
        version = (card.id, state, status and status.version, terms, notices, refusal)
        fragments.append(fragment := build_fragment(get_slot_id(card), *version, ttl=ttl))
        if client.needs_fragment(fragment):
            context = {"kind": kind, "status": status, "terms": terms, "notices": notices}
            extra = {"state": state, "language": language, "renewal_refusal": refusal}
            outdated.append((fragment, card, {**extra, **context}))

    rendered = [card for _fragment, card, _context in outdated]
    lookups = {name for card in rendered for name in get_handler(card.kind).prefetch_lookups}
    prefetch_related_objects(rendered, "order__lines", *sorted(lookups))
    for fragment, card, values in outdated:
        _render_card(client, fragment, card, {**values, **overrides})
    return fragments


def _render_card(
    client: ClientState, fragment: Fragment, card: Card, context: dict[str, Any]
) -> None:
    with translation.override(context["language"]):
        context |= get_handler(card.kind).get_card_context(card)
        context["selected_books"] = get_selected_books(card)
        has_form = context["state"] in ("open", "expired") and not context["renewal_refusal"]
        if has_form and not context.get("form"):
            context["form"] = build_card_form(card)
        # An expired card was never validated against its order, so its amount is not shown.
        if context["state"] == "open":
            context["seconds"] = seconds = round(fragment.ttl)
            context["clock"] = f"{seconds // 60}:{seconds % 60:02}"
            context["amount"] = card.order and format_money(card.amount, card.order.currency)
        template = context["kind"].code.template
        client.render_fragment(fragment, template, layout="cards/card.html", card=card, **context)
