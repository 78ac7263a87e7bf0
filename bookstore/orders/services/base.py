"""What every change shares: its transaction, locks, status transitions and audit entry."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from audit.writer import Actor, Entry
from bookstore.core.errors import Refusal, RefusalCode, audit_change
from bookstore.core.locks import lock_customer
from bookstore.core.permissions import ACT_FOR_CUSTOMER, require_support
from bookstore.core.pubsub import publish_update
from bookstore.models import Order, Refund, Review


@dataclass(frozen=True)
class Origin:
    """The card, if any, that a change came from."""

    card: UUID | None = None
    turn: UUID | None = None
    conversation: UUID | None = None


NO_CARD = Origin()


@dataclass(frozen=True)
class ChangeResult:
    # An AuditResult.
    outcome: str
    review: Review | None = None


def build_order_entry(order: Order, actor: Actor, action: str, **fields: Any) -> Entry:
    fields |= {"customer_id": order.customer_id, "order": order.number, "currency": order.currency}
    return Entry(actor, action, {"order": order.number}, **fields)


@contextmanager
def change_order(
    order: Order,
    actor: Actor,
    action: str,
    origin: Origin = NO_CARD,
    permission: str = ACT_FOR_CUSTOMER,
) -> Iterator[Entry]:
    """Lock the order and reload it in place. Yields the audit entry to fill in.

    A customer must own the order. Staff must not, and need the permission `permission`.
    """
    entry = build_order_entry(order, actor, action, card=origin.card, turn=origin.turn)
    with audit_change(entry):
        if actor.source == "customer" and actor.user_id != order.customer_id:
            raise Refusal(RefusalCode.ORDER_NOT_FOUND, order=order.number)
        if actor.source == "staff":
            require_support(actor, order.customer_id, permission)
        # Two orders of one customer share the daily limit, so the order's lock is not enough.
        lock_customer(order.customer_id)
        lock_order(order)
        yield entry
        publish_update(order.customer_id)


def lock_order(order: Order) -> None:
    # The shop may be shipping it at this moment. The lock covers its reviews and refunds too.
    order.refresh_from_db(from_queryset=Order.objects.select_for_update(no_key=True))


def transition_status(row: Order | Refund | Review, status: str, **changes: object) -> None:
    """Save a new status, and any other fields, if the model's TRANSITIONS allows it."""
    if status not in row.TRANSITIONS[row.status]:
        raise Refusal(RefusalCode.ILLEGAL_MOVE)
    changes["status"] = status
    for name, value in changes.items():
        setattr(row, name, value)
    row.save(update_fields=list(changes))
