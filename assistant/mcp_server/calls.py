"""An app's call is a turn with a preset step, run by the agent worker under the turn's own token.

The app's token never leaves the web process.
"""

import json
import time
from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db import connection, transaction
from django.utils import timezone
from redis import RedisError

from assistant.models import Conversation, Turn
from assistant.turns.attempts import end_turn
from assistant.turns.send import send_message, start_conversation
from audit.codes import AuditAction
from audit.writer import Actor, Entry, write_entry
from bookstore.accounts.bearers import Bearer
from bookstore.core.cache import get_redis
from bookstore.core.errors import Refusal
from bookstore.core.locks import lock_customer
from bookstore.core.pubsub import get_channel

# Apps commonly time out after a minute, and the sweep retries a dead worker's turn within this.
CALL_TIMEOUT = 30
# A call after a longer idle time begins a new conversation.
IDLE_TIMEOUT = timedelta(hours=1)


def build_app_entry(bearer: Bearer, tool: str) -> Entry:
    """Records which app made a call. The worker's entries for the turn record the result."""
    customer = Actor("customer", bearer.user.pk)
    arguments = {"app": bearer.app, "tool": tool}
    return Entry(customer, AuditAction.APP_CALL, arguments, customer_id=bearer.user.pk)


def start_call(bearer: Bearer, tool: str, arguments: dict[str, Any] | None) -> Turn:
    # Support reads this if the conversation is handed over.
    text = f"{tool} {json.dumps(arguments or {}, ensure_ascii=False)}"
    with transaction.atomic():
        lock_customer(bearer.user.pk)
        try:
            turn = send_message(
                conversation=_get_idle_conversation(bearer.user.pk),
                text=text[: settings.MESSAGE_MAX_LENGTH],
                preset=[{"tool": tool, "arguments": arguments}],
            )
        except Refusal as refusal:
            # Raised after the commit, which keeps the refusal's audit entry.
            error = refusal
        else:
            write_entry(replace(build_app_entry(bearer, tool), turn=turn.id))
            return turn
    raise error


def _get_idle_conversation(customer_id: int) -> Conversation:
    """Apps make calls concurrently, and a conversation runs one turn at a time."""
    recent = Conversation.objects.filter(
        customer_id=customer_id,
        channel=Conversation.Channel.MCP,
        handed_over_at=None,
        active_at__gt=timezone.now() - IDLE_TIMEOUT,
    )
    idle = recent.exclude(turns__status__in=Turn.UNFINISHED).order_by("-active_at").first()
    return idle or start_conversation(customer_id, Conversation.Channel.MCP)


def wait_for_turn(turn: Turn) -> None:
    """Wait for the worker, and end the turn on timeout, so that no turn runs unreported."""
    deadline = time.monotonic() + CALL_TIMEOUT
    with closing(get_redis().pubsub()) as pubsub:
        while not turn.finished and time.monotonic() < deadline:
            # Return the connection to the pool during the wait.
            connection.close()
            try:
                if not pubsub.subscribed:
                    pubsub.subscribe(get_channel(turn.customer_id))
                # The first message confirms the subscription, so no later change can be missed.
                pubsub.get_message(timeout=1)
            except RedisError:
                time.sleep(1)
            turn.refresh_from_db()
    if not turn.finished:
        with transaction.atomic():
            lock_customer(turn.customer_id)
            turn.refresh_from_db()
            if not turn.finished:
                end_turn(turn, "no_worker" if turn.status == Turn.Status.QUEUED else "broke")
