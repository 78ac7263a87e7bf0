"""The agent worker: its one task, its start-up and its health reports."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from uuid import UUID

from celery.signals import worker_init, worker_ready
from django.conf import settings
from django.db import close_old_connections

from assistant import llm
from assistant.agent.lease import Lease, LeaseLost
from assistant.agent.tiers import TurnProcessor
from assistant.dialogue.steps import ModelUnavailable
from assistant.help import encoder
from assistant.llm.client import get_provider
from assistant.models import Turn
from assistant.nlu import loading
from assistant.turns import health
from assistant.turns.attempts import RUN_TURN
from bookstore.core.task_queue import app
from bookstore.project.logging import bind_turn_id
from bookstore.runtime.model_names import NO_MODEL

logger = logging.getLogger(__name__)


# Acknowledged late only so that a busy worker does not prefetch the next turn.
@app.task(name=RUN_TURN, acks_late=True, time_limit=settings.TURN_SECONDS)
def run_turn(turn_id: str, token: str, queue: str) -> None:
    close_old_connections()
    if lease := Lease.claim(UUID(turn_id), token, queue):
        with bind_turn_id(turn_id), suppress(LeaseLost):
            processor = TurnProcessor(lease, queue)
            processor.process_turn()
            details = {"queue": queue, "calls": processor.output.calls}
            logger.info("Worked on a turn", extra={"facts": details})


@worker_init.connect
def prepare_worker(**_kwargs: Any) -> None:
    # Before the fork, so that the children share one copy.
    if settings.PROCESS.startswith("agent"):
        loading.warm_up()
    if settings.PROCESS == "agent-model" and settings.MODEL_PROVIDER != NO_MODEL:
        get_provider()


@worker_ready.connect
def start_installing_encoder(**_kwargs: Any) -> None:
    # Turns do not wait for the download: help search is lexical until it ends.
    if settings.PROCESS.startswith("agent"):
        threading.Thread(target=encoder.install_model, daemon=True).start()


@worker_ready.connect
def start_reporting(**_kwargs: Any) -> None:
    if Turn.Queue.QUICK in app.amqp.queues.consume_from:
        _start_periodic_thread(lambda: health.report_state(Turn.Queue.QUICK, "ready"))
    if Turn.Queue.MODEL in app.amqp.queues.consume_from and settings.MODEL_PROVIDER != NO_MODEL:
        warmed_up = threading.Event()
        _start_periodic_thread(lambda: _warm_up_model(warmed_up))
        _start_periodic_thread(
            lambda: health.report_state(Turn.Queue.MODEL, _get_model_state(warmed_up))
        )


def _warm_up_model(warmed_up: threading.Event) -> None:
    """Load the model and its prompt's prefix, now and after each restart of the provider."""
    if not warmed_up.is_set():
        with suppress(ModelUnavailable):
            llm.warm_up()
            warmed_up.set()


def _get_model_state(warmed_up: threading.Event) -> str:
    state = get_provider().get_model_state()
    if state != "ready":
        warmed_up.clear()
    return "loading" if state == "ready" and not warmed_up.is_set() else state


def _start_periodic_thread(action: Callable[[], None]) -> None:
    def run_forever() -> None:
        while True:
            try:
                action()
            except Exception:
                logger.exception("A health check of the worker failed")
            time.sleep(health.REPORT_INTERVAL)

    threading.Thread(target=run_forever, daemon=True).start()
