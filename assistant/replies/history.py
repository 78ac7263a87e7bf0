"""Stores each reply once, so that a conversation keeps reading as it did at the time.

The first reader of a finished turn stores it, or else the periodic task does. The agent worker's
role cannot write `Turn.reply`.
"""

import hashlib
import logging
from collections.abc import Sequence
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import F, OuterRef, QuerySet, Subquery
from django.utils import translation

from assistant.cards.current import refresh_cards
from assistant.models import Conversation, Turn
from assistant.replies import messages
from assistant.replies.render import render_replies
from assistant.replies.reply import Part, Reply
from assistant.turns.outcomes import parse_outcomes
from bookstore.core.locks import lock_customer
from bookstore.core.prepared import PreparedQuery, update_rows
from bookstore.core.task_queue import schedule_every
from bookstore.orders.selectors import discard_shared_snapshots

logger = logging.getLogger(__name__)

BATCH_SIZE = 200


def load_replies(customer_id: int, turns: Sequence[Turn]) -> dict[UUID, Reply]:
    """The stored replies of one customer's `turns`, by turn id. Missing ones are stored first."""
    replies = {}
    if any(turn.finished and turn.reply is None for turn in turns):
        replies = _store_batch(customer_id, is_upgrade=False)
    other_turns = [turn for turn in turns if turn.id not in replies]
    # Another reader has stored these, or they are beyond the first batch.
    if missing := {turn.id: turn for turn in other_turns if turn.finished and turn.reply is None}:
        store_replies(customer_id)
        for turn_id, stored in Turn.objects.filter(id__in=missing).values_list("id", "reply"):
            missing[turn_id].reply = stored
    replies |= render_replies(customer_id, other_turns)
    return {turn.id: replies[turn.id] for turn in turns}


def load_reply(turn: Turn) -> Reply:
    return load_replies(turn.customer_id, [turn])[turn.id]


def store_replies(customer_id: int, *, is_upgrade: bool = False) -> None:
    """Store the reply of each of the customer's finished turns that has none.

    With `is_upgrade`, nothing is added about cards or repeats, as in the replies already read.
    """
    while len(_store_batch(customer_id, is_upgrade)) == BATCH_SIZE:
        pass


def store_all_replies(*, is_upgrade: bool = False) -> None:
    customer_ids = (
        _get_unstored_turns().order_by("customer_id").values_list("customer_id", flat=True)
    )
    last_id = 0
    while batch := list(customer_ids.filter(customer_id__gt=last_id).distinct()[:BATCH_SIZE]):
        last_id = batch[-1]
        for customer_id in batch:
            try:
                store_replies(customer_id, is_upgrade=is_upgrade)
            except Exception:
                # One customer's failure must not block the others. The next run retries.
                logger.exception("Storing the replies of customer %s failed", customer_id)


@schedule_every(seconds=3)
def sweep_replies() -> None:
    store_all_replies()


def _get_unstored_turns() -> QuerySet[Turn]:
    return Turn.objects.filter(reply__isnull=True).exclude(status__in=Turn.UNFINISHED)


@PreparedQuery
def _fetch_batch(customer_id: int) -> QuerySet[Any]:
    earlier = Turn.objects.filter(
        conversation=OuterRef("conversation"), created_at__lt=OuterRef("created_at")
    ).order_by("-created_at")
    unstored = (
        _get_unstored_turns()
        .filter(customer_id=customer_id)
        .annotate(
            previous_reply=Subquery(earlier.values("reply")[:1]), channel=F("conversation__channel")
        )
    )
    return unstored.defer("calls", "dialogue").order_by("created_at")[:BATCH_SIZE]


@transaction.atomic
def _store_batch(customer_id: int, is_upgrade: bool) -> dict[UUID, Reply]:
    """Return the replies that were stored, by turn id."""
    lock_customer(customer_id)
    turns = _fetch_batch(customer_id)
    # A reply is permanent, so its facts are read under the lock.
    discard_shared_snapshots()
    if turns and not is_upgrade:
        # A reply states the amounts of open cards, which the untrusted agent worker wrote.
        refresh_cards(customer_id)
    replies = render_replies(customer_id, turns, describes_cards=not is_upgrade)
    latest: dict[UUID, dict[str, Any]] = {}
    for turn in turns:
        reply = replies[turn.id]
        # An app may poll, and gets the same answer each time.
        if reply.parts and turn.channel == Conversation.Channel.CHAT and not is_upgrade:
            _mark_repeat(reply, turn, latest.get(turn.conversation_id, turn.previous_reply))
        latest[turn.conversation_id] = stored = reply.to_json()
        update_rows(Turn, {"id": turn.id}, reply=stored)
    return replies


def _mark_repeat(reply: Reply, turn: Turn, previous: dict[str, Any] | None) -> None:
    """If `reply` equals `previous`, say that nothing has changed and offer a person."""
    reply.digest = hashlib.sha256(reply.text.encode()).hexdigest()[:16]
    if not previous or previous["digest"] != reply.digest:
        return
    index, reply.repeat_count = previous["repeat_count"] % 2, previous["repeat_count"] + 1
    codes = {outcome.code for outcome in parse_outcomes(turn.outcomes)}
    with translation.override(reply.language):
        if codes and codes <= messages.COURTESY_CODES:
            reply.parts = [Part(str(messages.COURTESY_REPEATS[index]))]
            return
        reply.parts.insert(0, Part(str(messages.REPEAT_OPENINGS[index])))
        has_hand_over = any(card.order is None for card in reply.cards)
        if "person_offered" not in codes and not has_hand_over:
            reply.parts.append(Part(str(messages.REPEAT_OFFER)))
            reply.shows_fallback_links = True
