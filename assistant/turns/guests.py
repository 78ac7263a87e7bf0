"""A guest's contact address, and the transfer of a guest's chats to an account at sign-in."""

from contextlib import suppress
from uuid import UUID

from django.db import transaction

from assistant.models import Card, Conversation, Turn
from assistant.turns.attempts import end_turn
from assistant.turns.outcomes import parse_outcomes
from assistant.turns.send import send_message
from audit.codes import AuditAction
from audit.writer import Actor, Entry, write_entry
from bookstore.accounts.guests import delete_guest
from bookstore.core.errors import Refusal
from bookstore.core.locks import lock_customer
from bookstore.models import Customer, Mail


def save_contact_email(guest_id: int, email: str) -> None:
    """`email` is unverified: it only receives support's answers, and is never looked up."""
    Customer.objects.filter(pk=guest_id, is_guest=True).update(contact_email=email)


def transfer_guest_chats(*, guest_id: int, customer_id: int, conversation_id: UUID) -> None:
    """Move the guest's chats to the customer, and resend the pending request of one of them.

    Does nothing unless `conversation_id` is the guest's.
    """
    with transaction.atomic():
        lock_customer(guest_id)
        lock_customer(customer_id)
        conversations = Conversation.objects.filter(customer=guest_id, customer__is_guest=True)
        if not conversations.filter(id=conversation_id).exists():
            return
        turns = Turn.objects.filter(customer=guest_id)
        for turn in turns.filter(status__in=Turn.UNFINISHED):
            end_turn(turn, "broke")
        # A card's owner is immutable, and a guest has only hand-over cards.
        Card.objects.filter(customer=guest_id).delete()
        turns.update(customer=customer_id)
        chat_count = conversations.update(customer=customer_id)
        Mail.objects.filter(customer=guest_id, to_support=True).update(customer=customer_id)
        actor, arguments = Actor("customer", customer_id), {"guest": guest_id, "chats": chat_count}
        write_entry(Entry(actor, AuditAction.TRANSFER_CHATS, arguments, customer_id=customer_id))
        delete_guest(guest_id)
    _resend_pending_request(Conversation.objects.get(id=conversation_id))


def _resend_pending_request(conversation: Conversation) -> None:
    if conversation.state != Conversation.State.ASSISTANT:
        return
    for text, outcomes in conversation.turns.order_by("-created_at").values_list(
        "text", "outcomes"
    ):
        if any(outcome.code == "sign_in" for outcome in parse_outcomes(outcomes)):
            # A rate limit must not fail the sign-in. The request stays visible in the chat.
            with suppress(Refusal):
                send_message(conversation=conversation, text=text)
            return
