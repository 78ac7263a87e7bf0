"""Keeps `OutcomeDay` equal to the sum of the conversations' summaries.

A conversation that has changed is counted again, and the difference is added to its days. Deleting
a conversation subtracts nothing, so erasure and retention leave the sums as they are.
"""

import time
from collections import defaultdict
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import BooleanField, Exists, F, Func, OuterRef, QuerySet
from django.utils import timezone

from assistant.models import Card, Conversation, Message, Turn
from assistant.models.conversations import STALE_SUMMARY
from assistant.turns.outcomes import parse_outcomes
from assistant.turns.questions import build_question_key
from bookstore.core.action_kinds import ActionKind
from bookstore.core.locks import try_advisory_lock
from bookstore.models import Customer
from reviews.models import OutcomeDay
from reviews.monitoring.counters import Counters
from reviews.monitoring.days import MAX_LAG
from reviews.monitoring.outcomes import TurnRecord, count_conversation

# A batch holds its customers' locks, so it is small.
BATCH_SIZE = 50
# A conversation is not counted again after each of several quick messages.
MIN_IDLE_TIME = timedelta(seconds=10)


def summarize_conversations(seconds: float = 5) -> None:
    """Count changed conversations for about `seconds`. The next run continues a backlog."""
    deadline = time.monotonic() + seconds
    with try_advisory_lock("summaries") as is_locked:
        while is_locked and _summarize_batch() and time.monotonic() < deadline:
            pass


def load_outcome_counters(first: date) -> dict[date, Counters]:
    rows = OutcomeDay.objects.filter(date__gte=first).values_list("date", "counters")
    return {day: Counters(counters) for day, counters in rows}


def has_summary_backlog() -> bool:
    overdue = _get_stale_conversations().filter(active_at__lt=timezone.now() - MAX_LAG)
    # With an ordering, PostgreSQL uses the partial index whatever it estimates.
    return overdue.values_list("pk").first() is not None


def _get_stale_conversations() -> QuerySet[Conversation]:
    """Newest first, so that recent days are complete early in a backlog."""
    return Conversation.objects.filter(STALE_SUMMARY).order_by("-active_at")


@transaction.atomic
def _summarize_batch() -> int:
    """Return the number of conversations that were counted."""
    conversations = _lock_batch()
    if not conversations:
        return 0
    # A connected app's calls are no conversation with the assistant.
    chats = [each for each in conversations if each.channel == Conversation.Channel.CHAT]
    turns, hand_over_times = _load_turns(chats), _load_hand_over_times(conversations)
    changes: dict[str, Counters] = defaultdict(Counters)
    questions: list[UUID] = []
    for conversation in conversations:
        previous = conversation.summary or {"turn_count": 0, "days": {}}
        records = turns[conversation.pk]
        days = count_conversation(records.values(), hand_over_times[conversation.pk])
        for day, counters in days.items():
            changes[day] = Counters(changes[day], counters)
        for day, counters in previous["days"].items():
            changes[day].subtract(counters)
        # Only new turns, so that a question which was answered or dismissed does not return.
        new_turns = list(records.items())[previous["turn_count"] :]
        questions += [turn_id for turn_id, turn in new_turns if "no_help" in turn.codes]
        conversation.summary = {"turn_count": len(records), "days": days}
        conversation.summarized_at = conversation.active_at
    Conversation.objects.bulk_update(conversations, ["summary", "summarized_at"])
    _apply_changes(changes)
    _store_question_keys(questions)
    return len(conversations)


def _lock_batch() -> list[Conversation]:
    """Skip the customers whose lock is held, so that this never waits while it holds others."""
    running = Turn.objects.filter(conversation=OuterRef("pk"), status__in=Turn.UNFINISHED)
    idle = _get_stale_conversations().filter(
        ~Exists(running), active_at__lte=timezone.now() - MIN_IDLE_TIME
    )
    owners = dict(idle.values_list("pk", "customer")[:BATCH_SIZE])
    try_lock = Func(F("pk"), function="pg_try_advisory_xact_lock", output_field=BooleanField())
    attempts = Customer.objects.filter(pk__in=owners.values()).values_list("pk", try_lock)
    locked_ids = [customer_id for customer_id, is_locked in attempts if is_locked]
    # Retention locks the conversation's row instead of its customer.
    batch = idle.filter(pk__in=owners, customer__in=locked_ids)
    return list(batch.select_for_update(skip_locked=True, no_key=True))


def _load_turns(chats: Sequence[Conversation]) -> dict[UUID, dict[UUID, TurnRecord]]:
    """Return the turns by conversation id and then by turn id, oldest first."""
    clicks = Card.objects.filter(
        conversation__in=chats, status__in=[Card.Status.CONFIRMED, Card.Status.DISMISSED]
    ).exclude(kind=ActionKind.HAND_OVER)
    cards = list(clicks.values_list("turn", "review", "kind"))
    clicked = {turn_id for turn_id, _review, _kind in cards}
    reviewed = {
        turn_id for turn_id, review, kind in cards if review and kind != ActionKind.WITHDRAWAL
    }
    rows = Turn.objects.filter(conversation__in=chats).order_by("created_at")
    columns = ("conversation", "id", "created_at", "outcomes", "rating", "status")
    turns: dict[UUID, dict[UUID, TurnRecord]] = defaultdict(dict)
    for conversation_id, turn_id, at, outcomes, rating, status in rows.values_list(*columns):
        turns[conversation_id][turn_id] = TurnRecord(
            at,
            parse_outcomes(outcomes),
            rating,
            has_failed=status == Turn.Status.FAILED,
            has_click=turn_id in clicked,
            has_review=turn_id in reviewed,
        )
    return turns


def _load_hand_over_times(conversations: Sequence[Conversation]) -> dict[UUID, list[datetime]]:
    notices = Message.objects.filter(conversation__in=conversations, kind=Message.Kind.HANDED_OVER)
    times = defaultdict(list)
    for conversation_id, at in notices.values_list("conversation", "created_at"):
        times[conversation_id].append(at)
    return times


def _apply_changes(changes: dict[str, Counters]) -> None:
    stored = OutcomeDay.objects.filter(date__in=changes).values_list("date", "counters")
    previous = {day.isoformat(): counters for day, counters in stored}
    rows = []
    for day, change in changes.items():
        total = Counters(previous.get(day, {}), change)
        # Unary plus drops the labels that have fallen to zero.
        rows.append(OutcomeDay(day, {series: +counts for series, counts in total.items()}))
    OutcomeDay.objects.bulk_create(
        rows, update_conflicts=True, update_fields=["counters"], unique_fields=["date"]
    )


def _store_question_keys(turn_ids: Sequence[UUID]) -> None:
    turns = list(Turn.objects.filter(id__in=turn_ids).only("text"))
    for turn in turns:
        turn.question_key = build_question_key(turn.text)
    Turn.objects.bulk_update(turns, ["question_key"])
