"""Disabling a tool or the whole assistant. "My orders" depends on neither."""

from django.db import transaction

from assistant.models import Switch, Turn
from assistant.tools.registry import TOOLS
from assistant.turns.attempts import end_turn
from audit.codes import AuditAction, AuditResult
from audit.writer import Actor, Entry
from bookstore.core.errors import audit_change
from bookstore.core.locks import lock_customer

SWITCH_NAMES = [Switch.ASSISTANT, *TOOLS]


def set_switch(*, name: str, on: bool, actor: Actor) -> None:
    """`name` is one of SWITCH_NAMES. Workers read the switches again before each call."""
    result = AuditResult.ON if on else AuditResult.OFF
    with audit_change(Entry(actor, AuditAction.SET_SWITCH, {"name": name}, result=result)):
        Switch.objects.update_or_create(name=name, defaults={"on": on})
    if name == Switch.ASSISTANT and not on:
        _end_turns()


def _end_turns() -> None:
    """Ending a turn revokes its token, which blocks a worker that is waiting for the model."""
    unfinished = Turn.objects.filter(status__in=Turn.UNFINISHED)
    for turn_id, customer_id in unfinished.values_list("id", "customer_id"):
        with transaction.atomic():
            lock_customer(customer_id)
            if turn := unfinished.filter(id=turn_id).first():
                end_turn(turn, "assistant_off")
