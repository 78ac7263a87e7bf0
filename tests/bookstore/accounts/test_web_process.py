"""Tests against a real web process: tools that read through it, and a reverse proxy."""

from dataclasses import replace

import httpx
import pytest

from assistant.agent import context
from assistant.replies.render import render_reply
from assistant.tools.base import ToolResult
from assistant.tools.registry import TOOLS
from bookstore.accounts import snapshot_reader
from bookstore.accounts.snapshot_reader import OrdersUnavailable, read_snapshot
from bookstore.accounts.tokens import issue_token
from bookstore.models import CustomerToken
from bookstore.orders.selectors import load_customer_snapshot
from tests.support.actions import cancel_via_card
from tests.support.agent import build_call_step


@pytest.fixture(scope="module")
def web(running, django_db_setup):
    with running("web") as stack:
        yield stack.url


@pytest.fixture
def over_http(web, settings, monkeypatch):
    settings.ORDERS_API_URL = web
    monkeypatch.setattr(
        snapshot_reader, "load_customer_snapshot", lambda *_, **__: pytest.fail("fell back")
    )


def test_api_snapshot_equals_database_snapshot(over_http, ada, deniz):
    cancel_via_card(ada, 1042)
    for user in (ada, deniz):
        assert read_snapshot(issue_token(user.pk, 60), user.pk) == load_customer_snapshot(user.pk)


def test_turn_reads_through_api_and_creates_card(over_http, ada, agent):
    turn = agent.say(ada, "cancel 1042", build_call_step("preview_cancellation", numbers=["1042"]))
    assert [card.amount for card in render_reply(turn).cards] == [650]


def test_unfiltered_tool_cannot_fetch_foreign_order(over_http, web, ada, grace, agent, monkeypatch):
    captured = {}

    def read_as_if_grace(token, customer_id):
        captured["token"] = token
        return read_snapshot(token, grace.pk)

    def fetch_any_order(listing, scene):
        captured["facts"] = {order.number for order in scene.snapshot.orders}
        headers = {"Authorization": f"Bearer {captured['token']}"}
        for number in listing.numbers:
            captured[number] = httpx.get(
                f"{web}/api/v1/orders/{number}/", headers=headers
            ).status_code
        return ToolResult()

    monkeypatch.setattr(context, "read_snapshot", read_as_if_grace)
    monkeypatch.setitem(
        TOOLS, "get_my_orders", replace(TOOLS["get_my_orders"], run=fetch_any_order)
    )
    agent.say(ada, "1042 and 1043", build_call_step("get_my_orders", numbers=["1042", "1043"]))
    assert (captured["1042"], captured["1043"]) == (200, 404)
    assert captured["facts"] == {"1042", "1044", "1045", "1046", "1047"}


def test_read_snapshot_fails_without_valid_token(over_http, ada):
    revoked = issue_token(ada.pk, 60)
    CustomerToken.objects.all().delete()
    for token in ("", revoked):
        with pytest.raises(OrdersUnavailable):
            read_snapshot(token, ada.pk)


def test_rate_limit_uses_forwarded_client_ip(web, db):
    with httpx.Client(base_url=web) as proxy:
        csrf = proxy.get("/accounts/login/").cookies["csrftoken"]

        def post_link(forwarded_for):
            headers = {"X-CSRFToken": csrf, "X-Forwarded-For": forwarded_for}
            return proxy.post("/accounts/link/", headers=headers).status_code

        # The proxy appends the last address. Any earlier one comes from the client.
        assert any(post_link(f"198.51.100.{n}, 192.0.2.1") == 429 for n in range(62))
        assert post_link("192.0.2.2") == 403


def test_unreachable_api_fails_turn_with_error_reply(over_http, ada, agent, monkeypatch):
    def raise_connect_error(request):
        raise httpx.ConnectError("refused")

    unreachable = httpx.Client(transport=httpx.MockTransport(raise_connect_error))
    monkeypatch.setattr(snapshot_reader, "_get_client", lambda: unreachable)
    turn = agent.say(ada, "my orders")
    assert turn.status == "failed"
    assert "went wrong on our side" in render_reply(turn).text
