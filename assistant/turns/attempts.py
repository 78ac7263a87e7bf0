"""Starts an attempt at a turn, or ends one from outside its worker. Hold the customer's lock."""

from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from assistant.models import Turn
from assistant.turns.known_terms import store_known_terms
from assistant.turns.outcomes import Outcome, OutcomeCode, append_outcome
from audit.codes import AuditAction
from audit.writer import SYSTEM, Entry, write_entry
from bookstore.accounts.tokens import issue_token
from bookstore.core.pubsub import publish_update
from bookstore.core.task_queue import enqueue_task

RUN_TURN = "assistant.run_turn"
# How long a queued turn waits before the sweep checks whether the broker lost it.
REQUEUE_TIMEOUT = timedelta(seconds=5)


def enqueue_turn(turn: Turn) -> None:
    store_known_terms(turn)
    token = issue_token(
        turn.customer_id, settings.TURN_SECONDS, conversation=turn.conversation_id, turn=turn.id
    )
    enqueue_task(RUN_TURN, str(turn.id), token, turn.queue, queue=turn.queue)


def end_turn(turn: Turn, code: OutcomeCode) -> None:
    """Keep the turn's outcomes, and append `code` as the reason. A trigger revokes its tokens."""
    is_handed_over = code == "with_person"
    turn.outcomes = append_outcome(turn.outcomes, Outcome(code=code))
    turn.status = Turn.Status.DONE if is_handed_over else Turn.Status.FAILED
    turn.finished_at = timezone.now()
    turn.save(update_fields=["outcomes", "status", "finished_at"])
    if not is_handed_over:
        entry = Entry(SYSTEM, AuditAction.TURN, customer_id=turn.customer_id, turn=turn.id)
        entry.decision, entry.reason = "error", code
        write_entry(entry)
    publish_update(turn.customer_id)
