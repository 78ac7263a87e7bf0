"""The only code path that writes audit entries."""

from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db import connection
from psycopg.types.json import Jsonb


@dataclass(frozen=True)
class Actor:
    """The originator of an action: an `AuditEntry.Source`, and the account id if any."""

    source: str
    user_id: int | None = None


SHOP = Actor("shop")
SYSTEM = Actor("system")


@dataclass
class Entry:
    actor: Actor
    tool: str
    # Ids, codes, amounts and lengths only: an entry can never be erased.
    arguments: dict[str, Any] = field(default_factory=dict)
    decision: str = "allowed"
    reason: str = ""
    result: str = ""
    approved_by: list[int] = field(default_factory=list)
    customer_id: int | None = None
    order: str = ""
    amount: Decimal | None = None
    currency: str = ""
    turn: UUID | None = None
    card: UUID | None = None
    review: int | None = None
    refund: int | None = None


def write_entry(entry: Entry) -> None:
    """Insert within the caller's transaction, so that entry and change commit together."""
    values = {name: value for name, value in vars(entry).items() if value not in (None, "", [])}
    actor = values.pop("actor")
    values.update(
        user_id=actor.user_id, arguments=Jsonb(entry.arguments), policy=settings.AUDIT_POLICY
    )
    if actor.source != "assistant":
        values["source"] = actor.source
    # The ORM would name every column and read the row back. The agent worker may do neither.
    columns = ", ".join(f'"{name}"' for name in values)
    placeholders = ", ".join(["%s"] * len(values))
    with connection.cursor() as cursor:
        cursor.execute(
            f"INSERT INTO audit_auditentry ({columns}) VALUES ({placeholders})",
            list(values.values()),
        )
