"""The assistant sees one customer's data, and reports another customer's order as missing."""

import pytest
from django.utils import timezone
from psycopg.errors import InsufficientPrivilege

from assistant.models import HelpArticle, Switch
from assistant.replies.render import render_reply
from assistant.turns.hand_over import request_hand_over
from audit.writer import Actor
from bookstore.accounts.snapshot_reader import read_snapshot
from bookstore.accounts.tokens import issue_token
from bookstore.models import CustomerToken
from tests.support.actions import cancel_via_card, create_card
from tests.support.agent import build_call_step
from tests.support.turns import create_queued_turn

READABLE_TABLES = {
    "assistant_reader": ["bookstore_order", "bookstore_orderline", "bookstore_refund"],
    "assistant_writer": [
        *("assistant_turn", "assistant_card", "assistant_helparticle", "assistant_switch")
    ],
}


def fetch_values(connection, query):
    return sorted(value for (value,) in connection.execute(query))


@pytest.fixture
def populated_tables(agent, ada, grace):
    """Every table that the assistant can read has rows, of both customers."""
    HelpArticle.objects.create(slug="a", language="en", title="A", body="A")
    Switch.objects.create(name="ask_human")
    for user, number in ((ada, 1042), (grace, 1043)):
        cancel_via_card(user, number)
        create_queued_turn(agent, user, f"from {user.username}")


def test_token_selects_only_its_customers_rows(populated_tables, agent, ada, login):
    _turn, token = create_queued_turn(agent, ada, "this chat")
    reader, writer = login("assistant_reader", token), login("assistant_writer", token)

    numbers = fetch_values(reader, "SELECT number FROM bookstore_order")
    assert numbers == ["1042", "1044", "1045", "1046", "1047"]
    assert len(fetch_values(reader, "SELECT title FROM bookstore_orderline")) == 5
    assert fetch_values(reader, "SELECT amount FROM bookstore_refund") == [650]
    assert fetch_values(writer, "SELECT text FROM assistant_turn") == ["this chat"]
    assert fetch_values(writer, "SELECT customer_id FROM assistant_card") == [ada.pk]


@pytest.mark.parametrize(
    "token_state", ["none", "empty", "forged", "expired", "ended", "handed over"]
)
def test_invalid_token_selects_no_rows(populated_tables, agent, ada, login, token_state):
    turn, token = create_queued_turn(agent, ada)

    def count_visible_rows(token):
        return [
            fetch_values(login(role, token), f"SELECT count(*) FROM {table}")[0]
            for role, tables in READABLE_TABLES.items()
            for table in tables
        ]

    assert all(count_visible_rows(token))
    if token_state == "expired":
        CustomerToken.objects.update(expires_at=timezone.now())
    elif token_state == "ended":
        login("assistant_writer", token).execute("UPDATE assistant_turn SET status = 'done'")
    elif token_state == "handed over":
        request_hand_over(conversation=turn.conversation, actor=Actor("customer", ada.pk))
    assert not any(
        count_visible_rows(
            {"none": None, "empty": "", "forged": str(ada.pk)}.get(token_state, token)
        )
    )


@pytest.mark.parametrize(
    ("role", "query"),
    [
        ("assistant_reader", "SELECT address FROM bookstore_order"),
        ("assistant_reader", "SELECT * FROM bookstore_order"),
        ("assistant_reader", "SELECT reference FROM bookstore_refund"),
        ("assistant_reader", "SELECT email FROM auth_user"),
        ("assistant_reader", "SELECT digest FROM bookstore_customertoken"),
        ("assistant_writer", "SELECT digest FROM bookstore_customertoken"),
        ("assistant_writer", "SELECT number FROM bookstore_order"),
        ("assistant_writer", "SELECT text FROM assistant_message"),
        ("assistant_writer", "SELECT tool FROM audit_auditentry"),
        ("assistant_writer", "UPDATE assistant_turn SET text = 'x'"),
    ],
)
def test_ungranted_column_is_denied(agent, ada, login, role, query):
    with pytest.raises(InsufficientPrivilege):
        login(role, create_queued_turn(agent, ada)[1]).execute(query)


def test_read_snapshot_of_another_customer_is_empty(ada, grace):
    token = issue_token(ada.pk, 60)
    assert len(read_snapshot(token, ada.pk).orders) == 5
    assert read_snapshot(token, grace.pk).orders == ()


def test_order_read_token_cannot_update_cards(ada, login):
    create_card(ada, 1042)
    writer = login("assistant_writer", issue_token(ada.pk, 60))
    assert writer.execute("UPDATE assistant_card SET status = 'replaced'").rowcount == 0


@pytest.mark.parametrize("tool", ["preview_cancellation", "get_my_orders", "check_refunds"])
def test_another_customers_order_is_reported_as_missing(agent, ada, tool):
    foreign, missing = (
        render_reply(agent.say(ada, f"order {n}", build_call_step(tool, numbers=[n])))
        for n in ("1043", "1099")
    )
    assert foreign.text == "I can't find order 1043 in your account."
    assert foreign.text.replace("1043", "1099") == missing.text
    assert not foreign.cards
