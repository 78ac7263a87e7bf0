"""The entry point of the workers and of beat."""

import gc
import os
import signal
import threading
import time
from typing import Any

from celery.signals import worker_before_create_process, worker_ready

from bookstore.core.task_queue import app

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "bookstore.project.settings")
# The system checks would import every view, which no worker needs.
os.environ["CELERY_SKIP_CHECKS"] = "1"

if os.environ.get("BOOKSTORE_PROCESS", "").startswith("agent"):
    app.conf.imports = ["assistant.agent.tasks"]
else:
    app.conf.imports = [
        "assistant.turns.sweep",
        "assistant.replies.history",
        "bookstore.core.audit_tasks",
    ]
    app.autodiscover_tasks(
        [
            *("bookstore.accounts", "bookstore.integrations", "bookstore.integrations.mail"),
            *("reviews.desk", "reviews.monitoring", "reviews.privacy"),
        ]
    )


@worker_before_create_process.connect
def share_memory_with_children(**_kwargs: Any) -> None:
    """A child's garbage collector would write to every inherited object, and so copy its page."""
    gc.freeze()


@worker_ready.connect
def monitor_embedded_beat(sender: Any, **_kwargs: Any) -> None:
    """Celery does not restart the beat of `worker --beat`, so the worker exits to be restarted."""

    def exit_with_beat() -> None:
        while beat.is_alive():
            time.sleep(1)
        os.kill(os.getpid(), signal.SIGTERM)

    if beat := sender.controller.beat:
        threading.Thread(target=exit_with_beat, daemon=True).start()
