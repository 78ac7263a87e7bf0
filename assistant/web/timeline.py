"""A conversation as fragments: turns with their cards, support's messages, and its decisions."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from math import inf
from uuid import UUID

from django.conf import settings
from django.db.models import F, QuerySet, prefetch_related_objects
from django.utils import timezone, translation

from assistant.cards.current import filter_stale_cards, refresh_cards
from assistant.cards.kinds import get_kind
from assistant.models import Card, Conversation, Turn
from assistant.replies.history import load_replies
from assistant.turns.health import get_queue_position
from assistant.web.card_fragments import build_card_fragments, filter_newest_per_slot
from assistant.web.fragments import ClientState, Fragment, build_fragment
from assistant.web.health import NOTICES, get_service_state
from assistant.web.listener import TURN_START_DELAY
from assistant.web.request_status import RequestStatus
from bookstore.core.prepared import (
    EqualsAny,
    PreparedQuery,
)
from bookstore.models import Review
from bookstore.orders.selectors import load_shipment_notices, share_snapshots

# A page starts with this many turns, and only the latest this many stay live.
TURNS_SHOWN = 20
# Most turns end within this time, and rendering an unfinished one would double the work.
TYPICAL_TURN_DURATION = timedelta(seconds=TURN_START_DELAY)
# A change of position in the model's queue publishes no update.
PROGRESS_INTERVAL = 1.5

BEGINNING, END = datetime(1970, 1, 1, tzinfo=UTC), datetime(9000, 1, 1, tzinfo=UTC)
type Period = tuple[datetime, datetime]
type Entries = Iterable[tuple[datetime, Fragment]]


@PreparedQuery
def _fetch_newest_turns(conversation_id: UUID, before: datetime) -> QuerySet[Turn]:
    turns = Turn.objects.filter(conversation_id=conversation_id, created_at__lt=before)
    return turns.defer("calls", "dialogue").order_by("-created_at")[:TURNS_SHOWN]


@PreparedQuery
def _fetch_conversation(conversation_id: UUID) -> QuerySet[Conversation]:
    return Conversation.objects.filter(id=conversation_id)


@PreparedQuery
def _fetch_cards(customer_id: int, turn_ids: list[UUID]) -> QuerySet[Card]:
    cards = Card.objects.filter(EqualsAny(F("turn"), turn_ids), customer_id=customer_id)
    return filter_newest_per_slot(cards)


@PreparedQuery
def _fetch_decided_reviews(
    customer_id: int, conversation_id: UUID, start: datetime, end: datetime
) -> QuerySet[Review]:
    reviews = Review.objects.filter(customer_id=customer_id, conversation=conversation_id)
    return reviews.filter(decided_at__range=(start, end)).exclude(status=Review.Status.WITHDRAWN)


def get_latest_turns(conversation_id: UUID, before: datetime = END) -> list[Turn]:
    """Oldest first."""
    return _fetch_newest_turns(conversation_id, before)[::-1]


def build_live_fragments(conversation_id: UUID, client: ClientState) -> list[Fragment] | None:
    turns, recent = get_latest_turns(conversation_id), timezone.now() - TYPICAL_TURN_DURATION
    if any(not turn.finished and turn.created_at > recent for turn in turns):
        return None
    # It is gone if its retention period ended while the page was open.
    if not (conversation := next(iter(_fetch_conversation(conversation_id)), None)):
        return []
    return [
        *build_timeline(client, conversation, turns),
        build_status_fragment(client, conversation),
    ]


@share_snapshots()
def build_timeline(
    client: ClientState, conversation: Conversation, turns: Sequence[Turn], before: datetime = END
) -> list[Fragment]:
    """These turns, and whatever else happened from the first of them until `before`."""
    period = (turns[0].created_at if len(turns) == TURNS_SHOWN else BEGINNING, before)
    entries = [
        *_render_turns(client, turns),
        *_render_cards(client, [turn for turn in turns if turn.finished]),
        *_render_messages(client, conversation, period),
        *_render_decisions(client, conversation, period),
        *_render_notices(client, conversation, period),
    ]
    # The sort is stable, so a turn's cards follow it.
    return [each for _at, each in sorted(entries, key=lambda pair: pair[0])]


def build_status_fragment(client: ClientState, conversation: Conversation) -> Fragment:
    """Who is answering, and whether the assistant is able to."""
    with_assistant = conversation.state == Conversation.State.ASSISTANT
    service = (client.service_state or get_service_state()) if with_assistant else ""
    return client.render_fragment(
        build_fragment("chat-status", conversation.state, service),
        "chat/fragments.html#status",
        conversation=conversation,
        notice=NOTICES.get(service),
    )


def _render_turns(client: ClientState, turns: Sequence[Turn]) -> Entries:
    rows = []
    for turn in turns:
        position, ttl = get_queue_position(turn), inf if turn.finished else PROGRESS_INTERVAL
        fragment = build_fragment(f"turn-{turn.id}", turn.finished or turn.queue, position, ttl=ttl)
        rows.append((turn, position, fragment))

    outdated = [turn for turn, _position, fragment in rows if client.needs_fragment(fragment)]
    replies = load_replies(client.customer_id, outdated)
    for turn, position, fragment in rows:
        if reply := replies.get(turn.id):
            context = {"turn": turn, "reply": reply, "place": position, "piece": fragment}
            with translation.override(reply.language):
                client.render_fragment(fragment, "replies/turn.html", **context)
    return [(turn.created_at, fragment) for turn, _position, fragment in rows]


def _render_cards(client: ClientState, turns: Sequence[Turn]) -> Entries:
    by_id: dict[UUID | None, Turn] = {turn.id: turn for turn in turns}
    turn_ids = [turn.id for turn in turns]
    if filter_stale_cards(client.customer_id, cards := _fetch_cards(client.customer_id, turn_ids)):
        refresh_cards(client.customer_id)
        cards = _fetch_cards(client.customer_id, turn_ids)
    card_turns, supported = [by_id[card.turn_id] for card in cards], dict(settings.LANGUAGES)
    default = settings.LANGUAGE_CODE
    languages = [turn.language if turn.language in supported else default for turn in card_turns]
    fragments = build_card_fragments(client, cards, languages)
    return [(turn.created_at, each) for turn, each in zip(card_turns, fragments, strict=True)]


def _render_messages(client: ClientState, conversation: Conversation, period: Period) -> Entries:
    if not conversation.handed_over_at:
        return
    messages = conversation.messages.filter(created_at__range=period).select_related("author")
    for message in messages.order_by("id"):
        fragment = build_fragment(f"message-{message.id}")
        client.render_fragment(fragment, "chat/fragments.html#message", message=message)
        yield message.created_at, fragment


def _render_decisions(client: ClientState, conversation: Conversation, period: Period) -> Entries:
    """A decision is repeated at its own time, because its card may be out of view."""
    reviews = _fetch_decided_reviews(client.customer_id, conversation.id, *period)
    # Usually there is none, and then a prefetch is faster than a join.
    prefetch_related_objects(reviews, "order", "refund__order")
    for review in reviews:
        status = RequestStatus(getattr(review, "refund", review))
        fragment = build_fragment(f"decision-{review.id}", status.version)
        message = get_kind(review.kind).approved_message % {"number": review.order.number}
        context = {"review": review, "status": status, "approved_message": message}
        client.render_fragment(fragment, "chat/fragments.html#decision", **context)
        yield review.decided_at or END, fragment


def _render_notices(client: ClientState, conversation: Conversation, period: Period) -> Entries:
    """Shown in the chats that made a card for the order, and until resolved in all earlier ones."""
    start, end = period
    notices = load_shipment_notices(client.customer_id)
    order_ids = set(conversation.cards.values_list("order", flat=True)) if notices else set()
    for notice in notices:
        is_unresolved = notice.is_open and notice.created_at >= conversation.created_at
        if not (
            start <= notice.created_at <= end and (is_unresolved or notice.order_id in order_ids)
        ):
            continue
        fragment = build_fragment(f"notice-{notice.id}", notice)
        client.render_fragment(fragment, "chat/fragments.html#notice", notice=notice)
        yield notice.created_at, fragment
