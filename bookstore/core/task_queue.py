"""The Celery app, with periodic tasks and tasks that are enqueued on commit."""

import logging
import sys
from collections.abc import Callable
from typing import Any

from celery import Celery
from django.db import close_old_connections, transaction
from kombu.exceptions import OperationalError

logger = logging.getLogger(__name__)

# Celery's Django fixup prepends the working directory to sys.path, which defeats `python -P`.
_import_paths = sys.path.copy()
app = Celery("bookstore")
sys.path[:] = _import_paths
app.config_from_object("django.conf:settings", namespace="CELERY")


def schedule_every(seconds: float) -> Callable[[Callable[[], object]], Any]:
    """Register a function as a Celery task that beat starts every `seconds`."""

    def schedule(function: Callable[[], object]) -> Any:
        name = f"{function.__module__}.{function.__name__}"

        @app.task(name=name)
        def task() -> None:
            # A persistent connection may be broken after a restart of PostgreSQL.
            close_old_connections()
            function()

        # A run that is a whole period late expires, so that no backlog forms.
        app.add_periodic_task(seconds, task.s(), name=name, expires=max(seconds, 5))
        return task

    return schedule


def enqueue_task(task: str, *arguments: str, queue: str = "shop") -> None:
    """Enqueue `task` after the commit. If the broker is down, a periodic sweep recovers."""

    def send() -> None:
        try:
            # `arguments` may contain a token, which must not be logged.
            app.send_task(task, arguments, queue=queue, argsrepr="(hidden)")
        except OperationalError:
            logger.warning("The broker is down; %s waits for its sweep", task)

    transaction.on_commit(send, robust=True)
