"""However large an invalid input is, its error is small and its validation stops early."""

import json

import pytest

from assistant.api.cards import ReturnedBookSerializer
from bookstore.core.api import MAX_ERROR_COUNT
from tests.assistant.mcp_server.test_calls import ACCEPT
from tests.bookstore.accounts.apps import App, bearing, register_client
from tests.bookstore.integrations.shop import KEY
from tests.support.actions import create_card

MAX_RESPONSE_BYTES = 3000
LONG_TEXT = "x" * 50_000
MANY_KEYS = {f"k{index}": [] for index in range(4000)}


def assert_small_error(response, status=400):
    assert (response.status_code, len(response.content) < MAX_RESPONSE_BYTES) == (status, True), (
        response.content[:500]
    )


@pytest.mark.parametrize(
    "body",
    [
        {"books": [{}] * 73_000},
        {"books": [{}] * 1000},
        {"photos": [0] * 73_000},
        {"address": MANY_KEYS},
        {"address": {LONG_TEXT: []}},
        {"problem": LONG_TEXT},
        {"remedy": "\ud800"},
        {"problem": [[]] * 20_000},
    ],
    ids=lambda body: f"{next(iter(body))}-{len(json.dumps(body))}",
)
def test_card_input_error_is_small(ada, client_of, body):
    path = f"/api/v1/cards/{create_card(ada, 1042).id}/confirm/"
    response = client_of(ada).post(path, body, "application/json")

    assert_small_error(response)
    assert response.json()["errors"].keys() == body.keys()


@pytest.mark.parametrize(("book_count", "expected"), [(1000, MAX_ERROR_COUNT), (1001, 0)])
def test_list_validation_stops_early(ada, client_of, monkeypatch, book_count, expected):
    validated, original = [], ReturnedBookSerializer.run_validation

    def record_validation(self, data):
        validated.append(data)
        return original(self, data)

    monkeypatch.setattr(ReturnedBookSerializer, "run_validation", record_validation)
    body = {"order": "1042", "books": [{}] * book_count}

    assert_small_error(client_of(ada).post("/api/v1/cards/", body, "application/json"))
    assert len(validated) == expected


@pytest.mark.parametrize(
    "body",
    [
        {"lines": [{}] * 1000},
        {"lines": [{"title": "T", "type": LONG_TEXT}]},
        {"shipments": [{"lines": [{}] * 1000}] * 100},
        {"address": MANY_KEYS},
    ],
)
def test_shop_api_error_is_small(db, settings, body):
    settings.SHOP_API_KEY = KEY
    assert_small_error(bearing(KEY).put("/api/v1/shop/orders/1/", body, "application/json"))


def test_unsupported_media_type_error_is_small(ada, client_of):
    assert_small_error(client_of(ada).post("/api/v1/cards/", "x", f"text/{LONG_TEXT[:5000]}"), 415)


def test_registration_error_is_small(db):
    assert_small_error(register_client(grant_types=[0] * 4000))


def test_problem_form_does_not_quote_an_invalid_choice(ada, client_of, make_order):
    card = create_card(ada, make_order(ada, status="delivered"), "problem")
    response = client_of(ada).post(f"/cards/{card.id}/confirm/", {"problem": LONG_TEXT})

    assert "Select a valid choice" in response.text
    assert LONG_TEXT[:100] not in response.text


@pytest.mark.parametrize(
    "message",
    [
        {"method": LONG_TEXT},
        {"method": 7, "params": [MANY_KEYS]},
        {"method": "prompts/get", "params": {"name": "track_order", "arguments": MANY_KEYS}},
        {"method": "resources/read", "params": {"uri": f"help://en/{LONG_TEXT}"}},
        {"method": "tools/call", "params": {"name": [MANY_KEYS]}},
        {"method": "initialize", "params": {"capabilities": {"experimental": MANY_KEYS}}},
    ],
    ids=range(6),
)
def test_mcp_error_is_small(ada, message):
    body = {"jsonrpc": "2.0", "id": 1, **message}
    response = bearing(App(ada).token()).post("/mcp", body, "application/json", headers=ACCEPT)

    assert "error" in response.json()
    assert len(response.content) < MAX_RESPONSE_BYTES
