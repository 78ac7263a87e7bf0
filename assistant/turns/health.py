"""The availability of the workers and the model, from heartbeats that expire in the cache."""

import socket
from contextlib import suppress

from django.conf import settings
from redis import RedisError

from assistant.models import Turn
from bookstore.core.cache import get_redis
from bookstore.runtime.model_names import NO_MODEL

REPORT_INTERVAL = 2
REPORT_TTL = 15


def _get_worker_id() -> str:
    return f"{socket.gethostname()} {settings.OLLAMA_HOST}"


def report_state(queue: str, state: str) -> None:
    with suppress(RedisError):
        now = get_redis().time()[0]
        get_redis().hset(f"workers:{queue}", _get_worker_id(), f"{now} {state}")


def _read_reports(queue: str) -> dict[str, str]:
    pipeline = get_redis().pipeline(transaction=False)
    pipeline.time()
    pipeline.hgetall(f"workers:{queue}")
    try:
        (now, _), reports = pipeline.execute()
    except RedisError:
        return {}
    parsed = {worker.decode(): text.decode().partition(" ") for worker, text in reports.items()}
    return {
        worker: state
        for worker, (timestamp, _, state) in parsed.items()
        if timestamp.isdecimal() and now - int(timestamp) < REPORT_TTL
    }


def is_worker_running() -> bool:
    return bool(_read_reports(Turn.Queue.QUICK))


def get_model_state() -> str:
    """The best state that any worker reports ("ready", "loading" or "down"), or "none"."""
    if settings.MODEL_PROVIDER == NO_MODEL:
        return NO_MODEL
    states = set(_read_reports(Turn.Queue.MODEL).values())
    return next((state for state in ("ready", "loading") if state in states), "down")


def is_another_model_ready() -> bool:
    reports = _read_reports(Turn.Queue.MODEL).items()
    return any(state == "ready" and worker != _get_worker_id() for worker, state in reports)


def get_queue_length(queue: str) -> int | None:
    """Messages that no worker has taken yet, or None while the broker is down."""
    try:
        return get_redis().llen(queue)
    except RedisError:
        return None


def get_queue_position(turn: Turn) -> int:
    """1 for the next turn that the model will take; 0 for a turn that is not waiting for it."""
    if (turn.status, turn.queue) != (Turn.Status.QUEUED, Turn.Queue.MODEL):
        return 0
    waiting = Turn.objects.filter(status=Turn.Status.QUEUED, queue=Turn.Queue.MODEL)
    return waiting.filter(created_at__lte=turn.created_at).count()
