"""Through the assistant, no order changes and no refund arises without a person's click."""

from datetime import timedelta

import pytest
from django.utils import timezone
from psycopg.errors import CheckViolation, InsufficientPrivilege

from assistant.dialogue.steps import Step
from assistant.models import Card
from assistant.replies.render import render_reply
from bookstore.models import Order, Refund
from tests.support.actions import click_card, get_order
from tests.support.agent import build_call_step
from tests.support.turns import create_queued_turn, insert_card

WRITE_STATEMENTS = [
    "UPDATE bookstore_order SET status = 'cancelled'",
    "DELETE FROM bookstore_order",
    "UPDATE bookstore_orderline SET total = 9000",
    "INSERT INTO bookstore_refund (amount) VALUES (1)",
    "UPDATE bookstore_refund SET status = 'due'",
    "UPDATE bookstore_review SET status = 'approved'",
    "INSERT INTO bookstore_approval (amount) VALUES (1)",
    "INSERT INTO bookstore_shopevent (kind) VALUES ('refund.due')",
    "INSERT INTO bookstore_customertoken (digest) VALUES ('x')",
    "INSERT INTO django_session (session_key) VALUES ('x')",
    "TRUNCATE bookstore_refund",
    "CREATE TABLE mine (id int)",
    "SET ROLE bookstore_app",
]


@pytest.mark.parametrize("role", ["assistant_reader", "assistant_writer"])
def test_agent_worker_roles_cannot_write_shop_tables(agent, ada, login, role):
    connection = login(role, create_queued_turn(agent, ada)[1])
    for statement in WRITE_STATEMENTS:
        with pytest.raises(InsufficientPrivilege):
            connection.execute(statement)


def test_only_a_click_changes_an_order(agent, ada):
    before = list(Order.objects.order_by("id").values())
    turn = agent.say(ada, "cancel it all", build_call_step("preview_cancellation", which="all"))
    confirmation_turn = agent.say(
        ada, "yes", Step(small_talk="yes"), conversation=turn.conversation
    )

    assert "press the button" in render_reply(confirmation_turn).text
    assert list(Order.objects.order_by("id").values()) == before
    assert not Refund.objects.exists()

    click_card(ada, turn.cards.get(order__number="1042"))
    assert get_order(1042).status == "cancelled"


def test_writer_role_inserts_open_cards_but_cannot_confirm_them(agent, ada, grace, login):
    turn, token = create_queued_turn(agent, ada)
    writer = login("assistant_writer", token)
    for forged in (
        {"status": "confirmed"},
        {"customer_id": grace.pk, "order_id": get_order(1043).id},
        {"expires_at": timezone.now() + timedelta(days=1)},
        {"turn_id": None},
    ):
        with pytest.raises(InsufficientPrivilege):
            insert_card(writer, turn, **forged)
    for forged in ({"order_id": get_order(1043).id}, {"kind": "refund"}, {"review_reason": "x"}):
        with pytest.raises(CheckViolation):
            insert_card(writer, turn, **forged)

    insert_card(writer, turn)
    for statement in ("status = 'confirmed'", "amount = 1"):
        with pytest.raises(InsufficientPrivilege):
            writer.execute(f"UPDATE assistant_card SET {statement}")
    assert Card.objects.get().status == "open"


@pytest.mark.parametrize("process", ["agent", "agent-model"])
def test_agent_worker_environment_has_its_two_logins_and_no_secret_key(stack, process):
    environment_values = " ".join(stack.build_environment(process).values())
    web = stack.build_environment("web")
    assert stack.get_database_url("assistant_writer") in environment_values
    assert stack.get_database_url("assistant_reader") in environment_values
    for secret in (
        web["SECRET_KEY"],
        web["BOOKSTORE_AUDIT_KEY"],
        "bookstore_app",
        "bookstore_owner",
    ):
        assert secret not in environment_values
