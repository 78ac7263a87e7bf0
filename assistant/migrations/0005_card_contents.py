"""Converts the `contents` digest of open cards from a Python repr to JSON."""

import hashlib
import json
from decimal import Decimal
from typing import Any

from django.db import migrations

TRIGGER = "ALTER TABLE assistant_card {} TRIGGER cards_never_change"


def compute_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def serialize_as_repr(currency: str, lines: list[Any]) -> str:
    """The previous format. `total` was derived as `unit_price * quantity`, so it divides exactly."""
    parts = []
    for line in lines:
        price = line.total and (line.total / line.quantity).quantize(Decimal("0.01"))
        parts.append(
            f"LineFacts(id={line.id}, title={line.title!r}, quantity={line.quantity}, "
            f"unit_price={price!r}, returned={line.returned})"
        )
    trailing_comma = "," if len(parts) == 1 else ""
    return f"({currency!r}, ({', '.join(parts)}{trailing_comma}))"


def serialize_as_json(kind: str, currency: str, lines: list[Any]) -> str:
    shown: list[object] = [currency]
    for line in lines:
        price = f"{line.total:.2f}" if kind == "return" and line.total is not None else None
        shown.append([line.id, line.title, line.quantity, line.returned, price])
    return json.dumps(shown)


def convert_contents(apps: Any, schema_editor: Any) -> None:
    cards = apps.get_model("assistant", "Card").objects.using(schema_editor.connection.alias)
    for card in (
        cards.filter(status="open").select_related("order").prefetch_related("order__lines")
    ):
        previous, current = "()", "[]"
        if card.order:
            lines = sorted(card.order.lines.all(), key=lambda line: line.id)
            previous = serialize_as_repr(card.order.currency, lines)
            current = serialize_as_json(card.kind, card.order.currency, lines)
        # A card that no longer matched its order keeps its digest, and is replaced when drawn.
        if card.contents == compute_digest(previous):
            cards.filter(pk=card.pk).update(contents=compute_digest(current))


class Migration(migrations.Migration):
    dependencies = [("assistant", "0004_refund_evidence"), ("bookstore", "0003_refund_evidence")]
    operations = [
        # PostgreSQL refuses ALTER TABLE while deferred foreign key checks are pending.
        migrations.RunSQL(["SET CONSTRAINTS ALL IMMEDIATE", TRIGGER.format("DISABLE")]),
        migrations.RunPython(convert_contents),
        migrations.RunSQL(TRIGGER.format("ENABLE")),
    ]
