"""The digest of what a card shows, and its conversion from the repr format."""

from dataclasses import make_dataclass, replace
from decimal import Decimal
from hashlib import sha256
from importlib import import_module
from types import SimpleNamespace

import pytest
from django.apps import apps
from django.db import connection

from assistant.cards.propose import Proposal
from assistant.models import Card
from bookstore.orders.snapshots import LineSnapshot
from tests.support.actions import click_card, create_card, expect_refusal
from tests.support.snapshots import build_order

migration = import_module("assistant.migrations.0005_card_contents")
PreviousLine = make_dataclass("LineFacts", ["id", "title", "quantity", "unit_price", "returned"])


def test_contents_has_a_fixed_serialization():
    order = replace(build_order("1"), lines=(LineSnapshot(7, "Emma", 3, Decimal(100), 1),))
    expected = sha256(b'["TRY", [7, "Emma", 3, 1, "100.00"]]').hexdigest()
    assert Proposal("return", order).contents == expected


@pytest.mark.parametrize("is_stale", [False, True])
@pytest.mark.parametrize("kind", ["cancellation", "return"])
@pytest.mark.parametrize("books", [{"Çalıkuşu": 90}, {'It\'s "x"': 90, "Gift": 0, "Emma": None}])
def test_migration_keeps_only_current_cards_confirmable(
    ada, make_order, superuser_sql, books, kind, is_stale
):
    order = make_order(ada, books=books, status="delivered" if kind == "return" else "processing")
    order.lines.update(quantity=3)
    card = create_card(ada, order.number, kind)
    lines = tuple(
        PreviousLine(line.id, line.title, 2 if is_stale else 3, line.unit_price, 0)
        for line in order.lines.all()
    )
    previous_digest = sha256(repr(("TRY", lines)).encode()).hexdigest()
    superuser_sql.execute("UPDATE assistant_card SET contents = %s", [previous_digest])

    superuser_sql.execute(migration.TRIGGER.format("DISABLE"))
    try:
        migration.convert_contents(apps, SimpleNamespace(connection=connection))
    finally:
        superuser_sql.execute(migration.TRIGGER.format("ENABLE"))

    if is_stale:
        with expect_refusal("replaced"):
            click_card(ada, card, copies={lines[0].id: 1})
    else:
        click_card(ada, card, copies={lines[0].id: 1})
        assert Card.objects.get().status == "confirmed"
