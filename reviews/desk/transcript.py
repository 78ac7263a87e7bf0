"""A conversation for support: the customer's turns, their replies, and support's messages."""

from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from django.utils import timezone

from assistant.cards.current import refresh_cards
from assistant.models import Message, Turn
from assistant.replies.history import load_replies
from assistant.replies.reply import Reply


@dataclass(frozen=True)
class TranscriptEntry:
    at: datetime
    turn: Turn | None = None
    reply: Reply | None = None
    message: Message | None = None


def load_transcript(
    customer_id: int, conversation_id: UUID, limit: int, until: datetime | None = None
) -> list[TranscriptEntry]:
    """The last `limit` turns and messages, oldest first."""
    filters = {"conversation": conversation_id, "created_at__lte": until or timezone.now()}
    turns = list(Turn.objects.filter(**filters).order_by("-created_at")[:limit])
    messages = Message.objects.filter(**filters).select_related("author").order_by("-created_at")
    refresh_cards(customer_id)
    replies = load_replies(customer_id, turns)
    entries = [TranscriptEntry(turn.created_at, turn, replies[turn.id]) for turn in turns]
    entries += [TranscriptEntry(each.created_at, message=each) for each in messages[:limit]]
    return sorted(entries, key=lambda entry: entry.at)[-limit:]
