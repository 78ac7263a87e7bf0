"""Recovers the turns whose worker died or whose broker message was lost."""

from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from assistant.models import Turn
from assistant.turns.attempts import REQUEUE_TIMEOUT, end_turn, enqueue_turn
from assistant.turns.health import get_model_state, get_queue_length
from bookstore.core.locks import lock_customer
from bookstore.core.task_queue import schedule_every
from bookstore.models import CustomerToken

MAX_ATTEMPTS = 2


@schedule_every(seconds=3)
def sweep_turns() -> None:
    empty_queues = {queue for queue in Turn.Queue.values if get_queue_length(queue) == 0}
    for turn_id, customer_id in _get_overdue_turns().values_list("id", "customer_id"):
        with transaction.atomic():
            # The worker writes under this lock, so it has either finished or can write no more.
            lock_customer(customer_id)
            if turn := _get_overdue_turns().filter(id=turn_id).first():
                _recover_turn(turn, may_be_lost=turn.queue in empty_queues)
    CustomerToken.objects.filter(expires_at__lt=timezone.now()).delete()


def _get_overdue_turns() -> QuerySet[Turn]:
    now = timezone.now()
    # The worker sets its own lease, so the turn's own deadline is checked too.
    too_old = Q(created_at__lt=now - timedelta(seconds=settings.TURN_SECONDS))
    unfinished = Turn.objects.filter(status__in=Turn.UNFINISHED).order_by("created_at")
    return unfinished.filter(Q(lease_until__lt=now) | too_old)


def _recover_turn(turn: Turn, may_be_lost: bool) -> None:
    age = (timezone.now() - turn.created_at).total_seconds()
    if age > settings.TURN_SECONDS:
        end_turn(turn, "broke")
    elif _should_use_first_tier(turn, age):
        CustomerToken.objects.filter(turn=turn.id).delete()
        # With no token budget, the first tier answers and does not escalate again.
        turn.queue, turn.token_budget, turn.outcomes, turn.calls = Turn.Queue.QUICK, 0, [], []
        turn.save(update_fields=["queue", "token_budget", "outcomes", "calls"])
        _requeue_turn(turn)
    elif turn.status == Turn.Status.RUNNING:
        # A turn that has made calls is not run again, so that their outcomes are kept.
        if turn.calls or turn.attempts >= MAX_ATTEMPTS:
            end_turn(turn, "broke")
        else:
            CustomerToken.objects.filter(turn=turn.id).delete()
            turn.attempts += 1
            _requeue_turn(turn)
    elif age > settings.TURN_WAIT_SECONDS:
        end_turn(turn, "model_busy" if turn.queue == Turn.Queue.MODEL else "no_worker")
    elif may_be_lost:
        # Should the first message arrive after all, only one of the two can claim the turn.
        _requeue_turn(turn)


def _should_use_first_tier(turn: Turn, age: float) -> bool:
    """True if the model worker is lost or late, and has issued no card for the turn."""
    if turn.queue != Turn.Queue.MODEL or not settings.ROUTER or settings.TOOL_CHOICE != "free":
        return False
    is_lost = turn.status == Turn.Status.RUNNING or get_model_state() != "ready"
    return (is_lost or age > settings.TURN_WAIT_SECONDS) and not turn.cards.exists()


def _requeue_turn(turn: Turn) -> None:
    turn.status, turn.lease_until = Turn.Status.QUEUED, timezone.now() + REQUEUE_TIMEOUT
    turn.save(update_fields=["status", "lease_until", "attempts"])
    enqueue_turn(turn)
