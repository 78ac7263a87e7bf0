"""Raw requests to /mcp. The agent's task runs in this process, under its own logins."""

import pytest

from assistant.mcp_server import calls, tools
from assistant.models import Card, Conversation, HelpArticle, Switch, Turn
from bookstore.accounts.tokens import issue_token
from bookstore.models import CustomerToken
from tests.bookstore.accounts.apps import ORDERS, App, bearing
from tests.support.actions import click_card, get_audit_rows

ACCEPT = {"Accept": "application/json, text/event-stream"}


def post_request(client, method="tools/list", headers=None, **params):
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return client.post("/mcp", body, "application/json", headers=ACCEPT | (headers or {}))


def call_tool(client, name, **arguments):
    return post_request(client, "tools/call", name=name, arguments=arguments).json()["result"]


def get_text(result):
    return result["content"][0]["text"]


def list_names(client, kind):
    return {item["name"] for item in post_request(client, f"{kind}/list").json()["result"][kind]}


@pytest.fixture
def app(ada, agent, monkeypatch):
    def run_tasks_and_wait(turn):
        agent.work()
        calls.wait_for_turn(turn)

    monkeypatch.setattr(tools, "wait_for_turn", run_tasks_and_wait)
    # A window that ended during the test would reset the count.
    monkeypatch.setattr("django_ratelimit.core._get_window", lambda value, period: 2**31)
    return bearing(App(ada).token())


def test_only_a_token_with_the_mcp_audience_is_accepted(app, ada, client_of):
    assert post_request(app).status_code == 200
    others = [App(ada).token(resource=ORDERS), issue_token(ada.pk, 60), "unknown"]
    for client in [client_of(ada), *map(bearing, others)]:
        response = post_request(client)
        assert response.status_code == 401
        assert "/.well-known/oauth-protected-resource/mcp" in response["WWW-Authenticate"]


def test_token_without_a_resource_is_valid_only_for_mcp(ada):
    app = bearing(App(ada).token(resource=None))
    assert (post_request(app).status_code, app.get("/api/v1/orders/").status_code) == (200, 401)


def test_transport_rejects_invalid_requests(app):
    assert post_request(app, headers={"Origin": "https://other.example"}).status_code == 403
    assert post_request(app, "tools/call", name="x" * 100_000).status_code == 413
    assert app.get("/mcp").status_code == 405
    for body in (b"{", b"\xff", b"[" * 50_000):
        assert app.post("/mcp", body, "application/json", headers=ACCEPT).status_code == 400


def test_worker_gets_a_turn_token_and_not_the_app_token(ada, agent, monkeypatch):
    token, tasks = App(ada).token(), []

    def run_task(turn):
        tasks.append(agent.take())
        assert CustomerToken.objects.get().turn == turn.id
        agent.run(tasks[0])
        turn.refresh_from_db()

    monkeypatch.setattr(tools, "wait_for_turn", run_task)
    assert "Refactoring" in get_text(call_tool(bearing(token), "get_my_orders"))
    assert token not in tasks[0]
    assert not CustomerToken.objects.exists()
    turn = Turn.objects.get().id
    assert get_audit_rows("tool", "source", turn=turn) == [
        ("app_call", "customer"),
        ("get_my_orders", "assistant"),
    ]


def test_read_only_app_cannot_propose(app, ada):
    reader = bearing(App(ada).token(propose=False))
    assert list_names(reader, "tools") == {
        "get_my_orders",
        "check_refunds",
        "search_help",
        "find_books",
    }
    assert list_names(reader, "prompts") == {"track_order", "refund_status"}
    assert call_tool(reader, "preview_cancellation", numbers=["1042"])["isError"]
    assert not Card.objects.exists()
    assert get_audit_rows("reason", tool="app_call") == [("insufficient_scope",)]


def test_card_rate_limit_applies(app):
    results = [call_tool(app, "preview_cancellation", numbers=["1042"]) for _ in range(4)]
    assert [result["isError"] for result in results] == [False, False, False, True]
    assert "/orders/" in get_text(results[-1])


def test_message_rate_limit_applies(app, settings):
    settings.MESSAGE_RATE = "1/m"
    assert [call_tool(app, "check_refunds")["isError"] for _ in range(2)] == [False, True]
    assert get_audit_rows("reason", tool="send_message") == [("rate_limited",)]


@pytest.mark.parametrize("switch", ["preview_cancellation", Switch.ASSISTANT])
def test_switches_apply(app, switch):
    Switch.objects.update_or_create(name=switch, defaults={"on": False})
    assert switch not in list_names(app, "tools")
    assert call_tool(app, "preview_cancellation", numbers=["1042"])["isError"]
    assert not Card.objects.exists()


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [({"numbers": "secret"}, "numbers"), ({"secret": 2}, "only these fields")],
)
def test_invalid_argument_is_explained_and_audited_but_not_stored(app, arguments, advice):
    result = call_tool(app, "get_my_orders", **arguments)
    assert result["isError"]
    assert advice in get_text(result)
    assert "secret" not in f"{result} {Turn.objects.values().get()}"
    assert get_audit_rows("reason", tool="get_my_orders") == [("bad_argument",)]


def test_no_tool_confirms_a_card(app):
    assert (
        post_request(app, "tools/call", name="confirm_cancellation").json()["error"]["code"]
        == -32602
    )
    assert get_audit_rows("decision", tool="unknown_tool") == [("denied",)]


def test_card_number_in_an_argument_is_not_stored(app):
    call_tool(app, "get_my_orders", titles=["4111 1111 1111 1111", "a\0b"])
    assert "4111 1111" not in str(Turn.objects.values().get())


def test_long_list_is_paginated_with_a_cursor(app, ada, make_order):
    for _ in range(7):
        make_order(ada)
    first = call_tool(app, "get_my_orders")["structuredContent"]
    second = call_tool(app, "get_my_orders", cursor=first["cursor"])["structuredContent"]
    assert ("1042" in first["reply"], "1042" in second["reply"], second["cursor"]) == (
        False,
        True,
        None,
    )


def test_hand_over_does_not_block_later_calls(app, ada):
    call_tool(app, "ask_human")
    click_card(ada, Card.objects.get())
    assert "Refactoring" in get_text(call_tool(app, "get_my_orders"))
    assert sorted(Conversation.objects.values_list("state", flat=True)) == ["assistant", "waiting"]


def test_unclaimed_call_times_out_and_never_runs(ada, agent, monkeypatch):
    monkeypatch.setattr(calls, "CALL_TIMEOUT", 0.1)
    result = call_tool(bearing(App(ada).token()), "preview_cancellation", numbers=["1042"])
    assert result["isError"]
    assert "nothing was done" in get_text(result)
    agent.work()
    assert not Card.objects.exists()


def test_exception_text_is_not_sent_to_the_app(app, monkeypatch):
    monkeypatch.setattr(tools, "get_enabled_tools", lambda off: {}["a secret"])
    response = post_request(app).json()
    assert response["error"]["code"] == -32603
    assert "secret" not in str(response)


@pytest.mark.parametrize("uri", ["help://en/draft", "help://en/\0", "file:///a"])
def test_only_published_articles_are_readable(app, uri):
    HelpArticle.objects.create(slug="draft", language="en", title="Draft", published=False)
    assert post_request(app, "resources/read", uri=uri).json()["error"]["code"] == -32602


def test_results_include_shop_refunds_and_review_reasons(app, ada, make_order):
    number = make_order(ada, refunded_elsewhere=30, doubts=["total_changed"]).number
    expected = "The shop has recorded a refund of 30.00 TRY"
    assert expected in get_text(call_tool(app, "check_refunds", numbers=[number]))

    result = call_tool(app, "preview_cancellation", numbers=[number])
    assert expected in get_text(result) and "with a refund of" not in get_text(result)
    assert (
        "total of this order has changed" in result["structuredContent"]["cards"][0]["notices"][1]
    )
