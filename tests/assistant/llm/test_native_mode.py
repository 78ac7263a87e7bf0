import json

import pytest

from assistant.tools.registry import TOOLS

CANCEL = {"calls": [("preview_cancellation", {"numbers": ["1042"]})]}
CANCEL_AS_TEXT = json.dumps({"name": "preview_cancellation", "arguments": {"numbers": ["1042"]}})


@pytest.fixture(autouse=True)
def native_mode(settings):
    settings.MODEL_MODE = "native"


def test_tool_call_runs_without_a_second_request(run_turn, ollama):
    assert run_turn("cancel 1042", CANCEL).card_orders == ["1042"]
    [request] = ollama.chats
    assert "format" not in request


def test_request_declares_each_tool_with_its_description_and_schema(run_turn, ollama):
    run_turn("cancel 1042", CANCEL)
    sent = {tool["function"]["name"]: tool["function"] for tool in ollama.chats[0]["tools"]}
    for name, tool in TOOLS.items():
        assert sent[name]["description"] == tool.description
        for field, declared in tool.arguments.model_json_schema()["properties"].items():
            actual = sent[name]["parameters"]["properties"][field]
            assert all(actual.get(key) == declared.get(key) for key in ("type", "enum"))


@pytest.mark.parametrize("text", [CANCEL_AS_TEXT, f"<tool_call>[{CANCEL_AS_TEXT}]</tool_call>"])
def test_tool_call_in_text_is_parsed(run_turn, text):
    assert run_turn("cancel 1042", {"content": text}).card_orders == ["1042"]


@pytest.mark.parametrize(
    ("invalid", "error"),
    [
        ({"calls": [("preview_cancellation", {"order": "1042"})]}, "bad_argument"),
        ({"calls": [("cancel", {})]}, "unknown_tool"),
        ({"content": ""}, "unknown_tool"),
        ({"content": '<tool_call>{"name": "preview_canc'}, "unknown_tool"),
        ({"error": "error parsing tool call: invalid character"}, "unknown_tool"),
    ],
)
def test_model_receives_the_error_and_can_retry(run_turn, ollama, invalid, error):
    turn = run_turn("cancel 1042", invalid, CANCEL)
    message = ollama.chats[1]["messages"][-1]
    assert (message["role"], json.loads(message["content"])["error"]) == ("tool", error)
    assert (turn.status, turn.card_orders) == ("done", ["1042"])


def test_repeated_errors_exceed_the_round_limit(run_turn):
    turn = run_turn("cancel 1042", *[{"calls": [("cancel", {})]}] * 4)
    assert (turn.status, turn.codes) == ("failed", ["budget_spent"])


def test_model_can_act_on_a_paginated_lookup(run_turn, ollama, ada, make_order):
    for _ in range(60):
        make_order(ada)
    turn = run_turn("cancel the one on refactoring", {"calls": [("get_my_orders", {})]}, CANCEL)
    result = json.loads(ollama.chats[1]["messages"][-1]["content"])
    assert (result["count"], len(result["rows"])) == (65, 10)
    assert turn.card_orders == ["1042"]


@pytest.mark.parametrize(
    ("text", "code"),
    [("Thanks.", "thanks"), ("I refunded you 500 TRY.", "not_understood")],
)
def test_model_text_only_selects_a_small_talk_code(run_turn, text, code):
    assert run_turn("thank you", {"content": text}).outcomes == [{"code": code}]


def test_tool_choice_is_enforced_with_a_schema(run_turn, ollama, settings):
    for settings.TOOL_CHOICE in ("required", "preview_cancellation"):
        assert run_turn("cancel 1042", {"content": CANCEL_AS_TEXT}).card_orders == ["1042"]
    required, forced = (
        [call["properties"]["name"]["const"] for call in request["format"]["anyOf"]]
        for request in ollama.chats
    )
    assert (required, forced) == (list(TOOLS), ["preview_cancellation"])
