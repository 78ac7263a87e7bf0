"""Every call and decision is in the trail, with its change. tests/audit covers the seals."""

from dataclasses import replace
from decimal import Decimal
from uuid import uuid4

import pytest
from django.core.management import call_command
from psycopg.errors import InsufficientPrivilege, RestrictViolation

from assistant.dialogue.steps import Step, ToolCall
from assistant.models import Card
from audit.models import AuditEntry
from bookstore.models import Refund
from tests.support.actions import click_card, create_card, expect_refusal, get_audit_rows, get_order
from tests.support.agent import build_call_step
from tests.support.turns import create_queued_turn


def test_each_card_refusal_and_click_writes_an_entry(agent, ada, grace):
    turn = agent.say(
        ada, "hm", build_call_step("preview_cancellation", numbers=["1042", "1046", "1043"])
    )
    card = turn.cards.get()
    with expect_refusal("card_not_found"):
        click_card(grace, card)
    click_card(ada, card)
    with expect_refusal("used"):
        click_card(ada, card)

    assert get_audit_rows(
        "user_id", "source", "tool", "decision", "reason", "order", "approved_by"
    ) == [
        (ada.pk, "assistant", "preview_cancellation", "allowed", "", "1042", []),
        (ada.pk, "assistant", "preview_cancellation", "denied", "already_shipped", "1046", []),
        (ada.pk, "assistant", "preview_cancellation", "denied", "order_not_found", "1043", []),
        (grace.pk, "customer", "confirm_cancellation", "denied", "card_not_found", "", []),
        (ada.pk, "customer", "confirm_cancellation", "allowed", "", "1042", [ada.pk]),
        (ada.pk, "customer", "confirm_cancellation", "denied", "used", "1042", []),
    ]


def test_audit_entries_contain_no_free_text(agent, ada):
    calls = (
        ToolCall("Lovelace", {}),
        ToolCall("get_my_orders", {"titles": ["Lovelace"], "numbers": ["Lovelace", "05321234567"]}),
        ToolCall("search_help", {"query": "Lovelace"}),
        ToolCall("check_refunds", {"Lovelace": 1}),
    )
    agent.say(ada, "I am Ada Lovelace", Step(calls), Step())
    entries = list(AuditEntry.objects.values())
    assert {entry["tool"] for entry in entries} == {
        *("unknown_tool", "get_my_orders", "search_help", "check_refunds")
    }
    assert "Lovelace" not in str(entries)
    assert "05321234567" not in str(entries)


@pytest.fixture
def block_audit_writes(superuser_sql, db):
    def reject_allowed_entries():
        superuser_sql.execute(
            "ALTER TABLE audit_auditentry ADD CONSTRAINT broken"
            " CHECK (decision <> 'allowed') NOT VALID"
        )

    yield reject_allowed_entries
    superuser_sql.execute("ALTER TABLE audit_auditentry DROP CONSTRAINT broken")


def test_change_rolls_back_when_its_audit_entry_fails(agent, ada, block_audit_writes):
    card = create_card(ada, 1042)
    block_audit_writes()
    with pytest.raises(Exception, match="broken"):
        click_card(ada, card)
    agent.say(ada, "hm", build_call_step("preview_cancellation", numbers=["1044"]))
    assert (get_order(1042).status, Refund.objects.count()) == ("processing", 0)
    assert list(Card.objects.values_list("id", "status")) == [(card.id, "open")]


def test_writer_role_cannot_forge_another_actors_entry(agent, ada, support, login):
    turn, token = create_queued_turn(agent, ada)
    writer = login("assistant_writer", token)

    def insert_entry(**changes):
        values = {"user_id": ada.pk, "customer_id": ada.pk, "turn": turn.id, "policy": ""}
        values |= {"tool": "get_my_orders", "decision": "allowed", **changes}
        placeholders = ", ".join(["%s"] * len(values))
        writer.execute(
            f"INSERT INTO audit_auditentry ({', '.join(values)}) VALUES ({placeholders})",
            [*values.values()],
        )

    for forged in (
        {"user_id": support.pk},
        {"source": "staff"},
        {"approved_by": [support.pk]},
        {"tool": "approve_review"},
        {"tool": "confirm_cancellation"},
        {"at": "2020-01-01"},
        {"turn": uuid4()},
    ):
        with pytest.raises(InsufficientPrivilege):
            insert_entry(**forged)
    insert_entry()
    assert get_audit_rows("source") == [("assistant",)]


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE audit_auditentry SET decision = 'denied'",
        "DELETE FROM audit_auditentry",
        "TRUNCATE audit_auditentry",
    ],
)
def test_audit_table_is_append_only_by_grants_and_by_trigger(ada, login, statement):
    create_card(ada, 1042)
    with pytest.raises(InsufficientPrivilege):
        login("bookstore_app").execute(statement)
    with pytest.raises(RestrictViolation):
        login("bookstore_owner").execute(statement)


def test_record_policy_audits_each_policy_change_once(db, settings):
    call_command("record_policy")
    call_command("record_policy")
    settings.POLICY = replace(settings.POLICY, daily_limit=Decimal(9))
    settings.AUDIT_POLICY = settings.POLICY.label
    call_command("record_policy")
    assert [arguments["daily_limit"] for (arguments,) in get_audit_rows("arguments")] == [
        "1500",
        "9",
    ]
