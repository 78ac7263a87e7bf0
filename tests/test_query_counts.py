from contextlib import ExitStack, contextmanager

import pytest
from django.db import connection, connections
from django.test.utils import CaptureQueriesContext

from assistant.models import Conversation, Turn
from assistant.turns.send import start_conversation
from assistant.web.fragments import ClientState
from assistant.web.timeline import build_live_fragments
from reviews.monitoring.days import aggregate_days
from tests.support.actions import cancel_via_card, create_card
from tests.support.month import Month
from tests.support.page_urls import create_page_urls


def test_query_count_does_not_grow_with_row_count(users, ada, client_of, make_order, superuser_sql):
    paths = create_page_urls(ada)
    chat = Conversation.objects.get()
    month = Month(superuser_sql, [users["support"], users["support2"]])

    def add_rows(days):
        for days_ago in days:
            month.simulate_day(days_ago)
            cancel_via_card(ada, held := make_order(ada, 1200))
            create_card(ada, make_order(ada))
            outcomes = [{"code": "orders", "orders": [held.number]}]
            turn = Turn.objects.create(
                conversation=chat, customer_id=ada.pk, text="?", status="done", outcomes=outcomes
            )
            month.audit_call(turn, "get_my_orders", decision="error")
        superuser_sql.execute("DELETE FROM reviews_day")
        aggregate_days()

    def count_queries():
        counts = {}
        for name, pages in paths.items():
            client = client_of(users[name])
            for label, path in pages.items():
                # The first request may fill a cache.
                client.get(path).close()
                with CaptureQueriesContext(connection) as queries:
                    assert client.get(path).status_code in (200, 302), path
                counts[label] = len(queries)
        return counts

    add_rows([4, 0])
    baseline = count_queries()
    add_rows([6, 5, 3, 2, 1])
    scaled = count_queries()
    assert {label: (baseline[label], n) for label, n in scaled.items() if n > baseline[label]} == {}


@contextmanager
def record_statements(*databases):
    statements = []

    def record(execute, sql, *arguments):
        statements.append(sql)
        return execute(sql, *arguments)

    with ExitStack() as wrappers:
        for database in databases:
            wrappers.enter_context(database.execute_wrapper(record))
        yield statements


@pytest.mark.parametrize(
    ("text", "tool", "expected"),
    [
        (
            "Please cancel order 1042.",
            "preview_cancellation",
            {"send": (13, 1), "agent": (23, 1), "stream": (13, 1)},
        ),
        (
            "Where is order 1042?",
            "get_my_orders",
            {"send": (13, 1), "agent": (21, 1), "stream": (13, 0)},
        ),
        (
            "Where is my refund?",
            "check_refunds",
            {"send": (13, 1), "agent": (21, 1), "stream": (15, 0)},
        ),
    ],
)
def test_query_count_of_a_first_tier_turn(
    agent, ada, grace, client_of, settings, text, tool, expected
):
    """Each count is of all statements, and of those that are not prepared."""
    settings.ROUTER = True
    # The first turn of a process also sets up its connections.
    agent.say(grace, "Hello")
    browser, chat = client_of(ada), start_conversation(ada.pk)
    page = ClientState(ada.pk, "token", service_state="ready")
    stages = {
        "send": lambda: browser.post(f"/chat/{chat.id}/send/", {"text": text, "key": "first"}),
        "agent": agent.work,
        "stream": lambda: build_live_fragments(chat.id, page),
    }
    counts = {}
    for name, run_stage in stages.items():
        with record_statements(connections["default"], connections["reader"], agent.writer) as sql:
            run_stage()
        counts[name] = len(sql), sum("%s" in statement for statement in sql)
    turn = chat.turns.get()
    assert ([call["tool"] for call in turn.calls], turn.tier) == ([tool], "router")
    assert turn.reply
    assert counts == expected
