"""Accepting a message. The pages, the API and MCP all call this module."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet, Sum
from django.utils import timezone
from django.utils.translation import get_language

from assistant.models import Conversation, Switch, Turn
from assistant.turns.attempts import REQUEUE_TIMEOUT, end_turn, enqueue_turn
from audit.codes import AuditAction
from audit.writer import Actor, Entry, write_entry
from bookstore.core.errors import Refusal, RefusalCode
from bookstore.core.locks import lock_customer
from bookstore.core.masking import mask_card_numbers
from bookstore.core.prepared import PreparedQuery, insert_row, update_rows
from bookstore.core.pubsub import TURN_STARTED, publish_update
from bookstore.core.rate_limits import LimiterUnavailable, get_retry_after
from bookstore.models import Order

# No customer has this id, so its lock serializes the guests' shared token budget.
GUEST_BUDGET_LOCK_ID = -1


@PreparedQuery
def _fetch_conversation(customer_id: int, conversation_id: UUID) -> QuerySet[Conversation]:
    return Conversation.objects.filter(id=conversation_id, customer_id=customer_id)


@PreparedQuery
def _fetch_last_turn(conversation_id: UUID, key: str | None) -> QuerySet[Turn]:
    """With a `key`, the turn that has this idempotency key."""
    turns = Turn.objects.filter(conversation_id=conversation_id).order_by("-created_at")
    return (turns if key is None else turns.filter(idempotency_key=key))[:1]


@PreparedQuery
def _fetch_state_and_guest_flag(
    customer_id: int, conversation_id: UUID
) -> QuerySet[Conversation, tuple[str, bool]]:
    conversations = Conversation.objects.filter(id=conversation_id, customer_id=customer_id)
    return conversations.values_list("state", "customer__is_guest")


@PreparedQuery
def _fetch_token_usage(customer_id: int | None, since: datetime) -> Any:
    """The total of one customer, or of all guests if `customer_id` is None. No turns, no row."""
    field, value = ("is_guest", True) if customer_id is None else ("customer_id", customer_id)
    turns = Turn.objects.filter(created_at__gt=since, **{field: value}).values(field)
    total = Sum("prompt_tokens") + Sum("output_tokens")
    return turns.annotate(total=total).values_list("total", flat=True)


def get_own_conversation(customer_id: int, conversation_id: UUID) -> Conversation:
    if not (conversations := _fetch_conversation(customer_id, conversation_id)):
        raise Refusal(RefusalCode.CONVERSATION_NOT_FOUND)
    return conversations[0]


def start_conversation(customer_id: int, channel: str = Conversation.Channel.CHAT) -> Conversation:
    return Conversation.objects.create(customer_id=customer_id, channel=channel)


def send_message(
    *,
    conversation: Conversation,
    text: str,
    idempotency_key: str = "",
    preset: Sequence[dict[str, Any]] = (),
) -> Turn:
    """Store the message as a turn and enqueue its task.

    `preset` is a list of {"tool", "arguments"} from a button or an app, run with no tier deciding.
    """
    customer_id = conversation.customer_id
    text = _mask_card_numbers(clean_text(text), customer_id)
    with transaction.atomic():
        lock_customer(customer_id)
        if idempotency_key and (existing := _fetch_last_turn(conversation.id, idempotency_key)):
            if existing[0].text != text:
                raise Refusal(RefusalCode.KEY_REUSED)
            return existing[0]
        last = next(iter(_fetch_last_turn(conversation.id, None)), None)
        if last and not last.finished:
            raise Refusal(RefusalCode.TURN_RUNNING)
        retry_after = 0
        # Without the limiter, turns still run one at a time, and proposing tools refuse.
        with suppress(LimiterUnavailable):
            retry_after = get_retry_after("messages", customer_id, settings.MESSAGE_RATE)
        if not retry_after:
            # A message with no detectable language, such as "1042", keeps the conversation's.
            language = last.language if last else (get_language() or settings.LANGUAGE_CODE)[:2]
            return _create_turn(conversation, text, language, idempotency_key, list(preset))
    _audit_rate_limit(customer_id)
    raise Refusal(RefusalCode.RATE_LIMITED, seconds=retry_after)


def clean_text(text: str) -> str:
    if len(text := text.replace("\r\n", "\n").strip()) > settings.MESSAGE_MAX_LENGTH:
        raise Refusal(RefusalCode.MESSAGE_TOO_LONG, limit=settings.MESSAGE_MAX_LENGTH)
    if not text:
        raise Refusal(RefusalCode.EMPTY_MESSAGE)
    if any(character == "\0" or "\ud800" <= character <= "\udfff" for character in text):
        raise Refusal(RefusalCode.BAD_CHARACTERS)
    return text


def _mask_card_numbers(text: str, customer_id: int) -> str:
    """The customer's order numbers stay, although four in a row can look like a card number."""
    if mask_card_numbers(text) == text:
        return text
    own_numbers = Order.objects.filter(customer_id=customer_id).values_list("number", flat=True)
    return mask_card_numbers(text, set(own_numbers))


def _create_turn(
    conversation: Conversation, text: str, language: str, key: str, preset: list[dict[str, Any]]
) -> Turn:
    now = timezone.now()
    # A hand-over or a guest's sign-in may have happened since the caller read the conversation.
    if not (rows := _fetch_state_and_guest_flag(conversation.customer_id, conversation.id)):
        raise Refusal(RefusalCode.CONVERSATION_NOT_FOUND)
    conversation.state, is_guest = rows[0]
    with_person = conversation.state != Conversation.State.ASSISTANT
    conversation.active_at = now
    update_rows(Conversation, {"id": conversation.id}, active_at=now)
    turn = Turn(
        conversation=conversation,
        customer_id=conversation.customer_id,
        text=text,
        preset=preset,
        idempotency_key=key,
        language=language,
        tier=Turn.Tier.PERSON if with_person else "",
        is_guest=is_guest,
        token_budget=_get_guest_token_budget()
        if is_guest
        else _get_token_budget(conversation.customer_id),
        lease_until=now + REQUEUE_TIMEOUT,
    )
    insert_row(turn)
    if with_person:
        end_turn(turn, "with_person")
    elif Switch.ASSISTANT in Switch.fetch_disabled_names():
        end_turn(turn, "assistant_off")
    else:
        publish_update(conversation.customer_id, TURN_STARTED)
        enqueue_turn(turn)
    return turn


def _get_guest_token_budget() -> int:
    """All guests share one customer's daily tokens, and one position in the model's queue."""
    lock_customer(GUEST_BUDGET_LOCK_ID)
    if Turn.objects.filter(is_guest=True, status__in=Turn.UNFINISHED, token_budget__gt=0).exists():
        return 0
    return _get_token_budget(None)


def _get_token_budget(customer_id: int | None) -> int:
    usage = sum(_fetch_token_usage(customer_id, timezone.now() - timedelta(hours=24)))
    return int(min(max(settings.DAILY_TOKENS - usage, 0), settings.TURN_TOKENS))


def _audit_rate_limit(customer_id: int) -> None:
    """At most once a minute, so that refused messages cannot flood the audit trail."""
    with suppress(LimiterUnavailable):
        if not get_retry_after("flood", customer_id, "1/m"):
            actor = Actor("customer", customer_id)
            entry = Entry(actor, AuditAction.SEND_MESSAGE, customer_id=customer_id)
            entry.decision, entry.reason = "denied", RefusalCode.RATE_LIMITED
            write_entry(entry)
