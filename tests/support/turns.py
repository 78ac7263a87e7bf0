from datetime import timedelta
from uuid import uuid4

from django.utils import timezone

from assistant.turns.send import send_message, start_conversation
from tests.support.actions import get_order


def create_queued_turn(agent, user, text="hello"):
    """A turn that no worker has taken yet, and its token."""
    turn = send_message(conversation=start_conversation(user.pk), text=text)
    _turn_id, token, _queue = agent.take()
    return turn, token


def insert_card(connection, turn, **changes):
    """With raw SQL, as a worker that bypasses the application's code would."""
    values = {
        "id": uuid4(),
        "customer_id": turn.customer_id,
        "conversation_id": turn.conversation_id,
        "turn_id": turn.id,
        "kind": "cancellation",
        "order_id": get_order(1042).id,
        "amount": 650,
        "review_reason": "",
        "contents": "",
        "created_at": timezone.now(),
        "expires_at": timezone.now() + timedelta(minutes=5),
        "status": "open",
        **changes,
    }
    placeholders = ", ".join(["%s"] * len(values))
    connection.execute(
        f"INSERT INTO assistant_card ({', '.join(values)}) VALUES ({placeholders})",
        [*values.values()],
    )
