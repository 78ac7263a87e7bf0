"""Handing a conversation to a person, support's messages, and handing it back."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.db.models import Case, Exists, OuterRef, Q, QuerySet, Subquery, When
from django.utils import timezone

from assistant.models import Conversation, Message, Turn
from assistant.turns.attempts import end_turn
from assistant.turns.send import clean_text
from audit.codes import AuditAction, AuditResult
from audit.writer import SYSTEM, Actor, Entry, write_entry
from bookstore.core.errors import Refusal, RefusalCode, audit_change
from bookstore.core.locks import lock_customer
from bookstore.core.masking import mask_card_numbers
from bookstore.core.permissions import require_support
from bookstore.core.pubsub import publish_update
from bookstore.models import Mail
from bookstore.outbox.mail import enqueue_mail

ANSWER_CONVERSATION = "assistant.answer_conversation"
# Support gets at most one mail of each template for a customer in this interval.
SUPPORT_MAIL_INTERVAL = timedelta(minutes=15)
# The same limit for all guests together. The inbox still lists every chat.
MAX_GUEST_SUPPORT_MAILS = 5


def _build_entry(actor: Actor, action: AuditAction, conversation: Conversation) -> Entry:
    arguments = {"conversation": str(conversation.id)}
    return Entry(actor, action, arguments, customer_id=conversation.customer_id)


@contextmanager
def _lock_and_audit(
    conversation: Conversation, actor: Actor, action: AuditAction
) -> Iterator[Entry]:
    customer_id = conversation.customer_id
    with audit_change(_build_entry(actor, action, conversation)) as entry:
        if actor != Actor("customer", customer_id):
            require_support(actor, customer_id, ANSWER_CONVERSATION, RefusalCode.OWN_CONVERSATION)
        lock_customer(customer_id)
        conversation.refresh_from_db()
        yield entry
        publish_update(conversation.customer_id)


def request_hand_over(
    *, conversation: Conversation, actor: Actor, card: UUID | None = None
) -> None:
    """Works whatever the limits or the model's state. Asking twice changes nothing."""
    with _lock_and_audit(conversation, actor, AuditAction.CONFIRM_HAND_OVER) as entry:
        entry.card, entry.result = card, AuditResult.HANDED_OVER
        if conversation.state != Conversation.State.ASSISTANT:
            return
        conversation.state, conversation.handed_over_at = Conversation.State.WAITING, timezone.now()
        conversation.summarized_at = None
        conversation.save(update_fields=["state", "handed_over_at", "summarized_at"])
        # Ending a turn revokes its token, so its worker cannot reply after the hand-over.
        for turn in conversation.turns.filter(status__in=Turn.UNFINISHED):
            end_turn(turn, "with_person")
        conversation.messages.create(kind=Message.Kind.HANDED_OVER, opens_at=_get_next_opening())
        _mail_support("chat_waiting", conversation)


def send_support_message(*, conversation: Conversation, text: str, actor: Actor) -> None:
    with _lock_and_audit(conversation, actor, AuditAction.ANSWER_CONVERSATION) as entry:
        if actor.source != "staff":
            raise Refusal(RefusalCode.NOT_SUPPORT)
        if conversation.state == Conversation.State.ASSISTANT:
            raise Refusal(RefusalCode.NOT_HANDED_OVER)
        text, now = mask_card_numbers(clean_text(text)), timezone.now()
        entry.arguments["length"], entry.result = len(text), AuditResult.ANSWERED

        last = conversation.messages.latest("id")
        idle_time = now - max(conversation.active_at, last.created_at)
        answer = conversation.messages.create(
            kind=Message.Kind.SUPPORT, author_id=actor.user_id, text=text
        )
        customer, chat_id = conversation.customer, str(conversation.id)
        if customer.is_guest:
            # Only support's answer triggers mail to an unverified address.
            if customer.contact_email:
                enqueue_mail(
                    "guest_answered", customer.pk, conversation=chat_id, message=str(answer.pk)
                )
        # The customer was promised a mail, or has probably left the page.
        elif last.kind == Message.Kind.UNANSWERED or idle_time > settings.CHAT_UNANSWERED_AFTER:
            enqueue_mail("chat_answered", customer.pk, conversation=chat_id)
        conversation.state, conversation.agent_id = Conversation.State.WITH_PERSON, actor.user_id
        conversation.active_at = now
        conversation.save(update_fields=["state", "agent", "active_at"])


def hand_back(*, conversation: Conversation, actor: Actor) -> None:
    """Return the conversation to the assistant. Support or the customer may do so."""
    with _lock_and_audit(conversation, actor, AuditAction.HAND_BACK) as entry:
        entry.result = AuditResult.HANDED_BACK
        if conversation.state == Conversation.State.ASSISTANT:
            return
        conversation.state, conversation.agent = Conversation.State.ASSISTANT, None
        conversation.save(update_fields=["state", "agent"])
        conversation.messages.create(kind=Message.Kind.HANDED_BACK)


def annotate_waiting_since(conversations: QuerySet[Conversation]) -> QuerySet[Any]:
    """Add `waiting_since`: when the customer began to wait for support's answer, or None."""
    answers = Message.objects.filter(
        conversation=OuterRef(OuterRef("pk")), kind=Message.Kind.SUPPORT
    )
    unread = Turn.objects.filter(
        conversation=OuterRef("pk"),
        created_at__gt=Subquery(answers.order_by("-id").values("created_at")[:1]),
    )
    first_unread = Subquery(unread.order_by("created_at").values("created_at")[:1])
    return conversations.annotate(
        waiting_since=Case(
            When(state=Conversation.State.WAITING, then="handed_over_at"),
            When(state=Conversation.State.WITH_PERSON, then=first_unread),
        )
    )


def get_handed_over_conversations() -> QuerySet[Any]:
    return annotate_waiting_since(Conversation.objects.exclude(state=Conversation.State.ASSISTANT))


def notify_unanswered_customers() -> None:
    """Notify each customer who has waited past CHAT_UNANSWERED_AFTER, once for each wait.

    While support is closed, the notice gives the opening time, from which the wait starts again.
    """
    cutoff, opens_at = timezone.now() - settings.CHAT_UNANSWERED_AFTER, _get_next_opening()
    is_current = Q(opens_at__gte=opens_at or cutoff)
    if not opens_at:
        is_current |= Q(kind=Message.Kind.UNANSWERED, opens_at=None)
    newest = Message.objects.filter(conversation=OuterRef(OuterRef("pk"))).order_by("-id")
    current_notice = Message.objects.filter(is_current, id=Subquery(newest.values("id")[:1]))
    overdue = get_handed_over_conversations().filter(
        ~Exists(current_notice), waiting_since__lt=cutoff
    )
    for conversation in overdue.all():
        with transaction.atomic():
            lock_customer(conversation.customer_id)
            # Support may have answered while we waited for the lock.
            if not overdue.filter(pk=conversation.pk).exists():
                continue
            conversation.messages.create(kind=Message.Kind.UNANSWERED, opens_at=opens_at)
            if not opens_at:
                _mail_support("chat_overdue", conversation)
            entry = _build_entry(SYSTEM, AuditAction.CHAT_UNANSWERED, conversation)
            write_entry(replace(entry, result=AuditResult.CUSTOMER_TOLD))
            publish_update(conversation.customer_id)


def _get_next_opening() -> datetime | None:
    opens_at: datetime | None = settings.OPENING_HOURS.get_next_opening(timezone.localtime())
    return opens_at


def _mail_support(template: str, conversation: Conversation) -> None:
    customer_id, since = conversation.customer_id, timezone.now() - SUPPORT_MAIL_INTERVAL
    mailed = Mail.objects.filter(template=template, created_at__gt=since)
    guest_mails = mailed.filter(customer__is_guest=True)
    if conversation.customer.is_guest and guest_mails.count() >= MAX_GUEST_SUPPORT_MAILS:
        return
    if not mailed.filter(customer=customer_id).exists():
        enqueue_mail(template, customer_id, to_support=True, conversation=str(conversation.id))
