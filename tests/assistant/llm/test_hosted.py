"""Hosted models in the real loop, against a loopback mock of the three protocols."""

import json
from uuid import uuid4

import pytest
from django.contrib.auth.models import User
from django.core.cache import cache

from assistant import llm
from assistant.dialogue.steps import ModelUnavailable
from assistant.llm.client import get_provider
from assistant.turns.known_terms import bind_known_terms, mask_known_terms
from assistant.turns.send import send_message, start_conversation
from bookstore.models import Order
from bookstore.runtime.model_names import HOSTED_PROVIDERS
from tests.bookstore.runtime.mock_ollama import Handler

API_KEY = "test-api-key"
MODELS = ["openai:gpt-4.1-mini", "anthropic:claude-haiku-4-5", "google:gemini-flash-latest"]
GEMINI = MODELS[2]
ADDRESS = {
    "name": "Deniz Yılmaz",
    "street": "Moda Cd. No 3",
    "city": "Kadıköy",
    "postcode": "34710",
}


def build_openai_response(text, calls):
    tool_calls = [
        {"id": "1", "type": "function", "function": {"name": name, "arguments": json.dumps(args)}}
        for name, args in calls
    ]
    message = {"role": "assistant", "content": text, "tool_calls": tool_calls}
    return {
        **{"id": "1", "object": "chat.completion", "created": 1, "model": "mock"},
        "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 100, "completion_tokens": 5, "total_tokens": 105},
    }


def build_anthropic_response(text, calls):
    blocks = [{"type": "tool_use", "id": "1", "name": name, "input": args} for name, args in calls]
    return {
        **{"id": "1", "type": "message", "role": "assistant", "model": "mock"},
        "content": blocks or [{"type": "text", "text": text}],
        "stop_reason": "end_turn",
        "usage": {"input_tokens": 10, "cache_read_input_tokens": 90, "output_tokens": 5},
    }


def build_gemini_response(text, calls):
    parts = [{"functionCall": {"name": name, "args": args}} for name, args in calls]
    content = {"role": "model", "parts": parts or [{"text": text}]}
    return {
        "candidates": [{"content": content, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": 100, "candidatesTokenCount": 5},
    }


class HostedHandler(Handler):
    def do_POST(self):
        self.server.chats.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.server.awake.wait()
        if not any(self.server.api_key in value for value in self.headers.values()):
            return self.send(401, {"error": {"code": 401, "message": f"Invalid: {self.headers}"}})
        response = self.server.script.pop(0)
        build_response = {
            "completions": build_openai_response,
            "messages": build_anthropic_response,
        }.get(self.path.partition("?")[0].rpartition("/")[2], build_gemini_response)
        self.send(200, build_response(response.get("content", ""), response.get("calls", [])))

    def end_headers(self):
        self.send_header("Content-Type", "application/json")
        super().end_headers()


@pytest.fixture(params=MODELS)
def server(request, db, ollama, settings, monkeypatch):
    ollama.RequestHandlerClass, ollama.api_key = HostedHandler, API_KEY
    settings.MODEL, settings.MODEL_BASE_URL = request.param, ollama.url
    settings.MODEL_PROVIDER = request.param.partition(":")[0]
    monkeypatch.setenv(HOSTED_PROVIDERS[settings.MODEL_PROVIDER].key_variables[0], API_KEY)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return ollama


only_gemini = pytest.mark.parametrize("server", [GEMINI], indirect=True)


def test_schema_mode_issues_a_card_and_records_usage(server, run_turn, settings):
    settings.COST_PER_MILLION_TOKENS = 2000
    turn = run_turn("cancel 1042", {"content": '```json\n"cancel order"\n```'})
    assert (turn.tier, turn.card_orders) == ("model", ["1042"])
    assert (turn.prompt_tokens, turn.output_tokens, float(turn.cost)) == (100, 5, 0.21)


def test_native_mode_acts_on_a_look_up(server, run_turn, settings):
    settings.MODEL_MODE = "native"
    look_up, cancel = ("get_my_orders", {}), ("preview_cancellation", {"numbers": ["1042"]})
    turn = run_turn("cancel 1042", {"calls": [look_up]}, {"calls": [cancel]})
    assert (turn.card_orders, turn.model_rounds) == (["1042"], 2)
    assert "rows" in json.dumps(server.chats[1])


def test_tool_choice_is_sent_and_enforced(server, run_turn, settings):
    settings.MODEL_MODE, settings.TOOL_CHOICE = "native", "check_refunds"
    cancel = ("preview_cancellation", {"numbers": ["1042"]})
    turn = run_turn("cancel 1042", {"calls": [cancel]}, {"calls": [("check_refunds", {})]})
    assert (turn.card_orders, turn.calls[-1]["tool"]) == ([], "check_refunds")
    request = server.chats[0]
    assert "check_refunds" in json.dumps(request.get("tool_choice") or request["toolConfig"])


@pytest.mark.parametrize("server", [MODELS[1]], indirect=True)
def test_requests_share_the_prefix_up_to_the_cache_point(server, run_turn):
    run_turn("cancel 1042", "cancel order"), run_turn("hello", "hello")
    prefixes = [json.dumps(chat["messages"]).split("cache_control")[0] for chat in server.chats]
    assert prefixes[0] == prefixes[1]
    assert server.chats[0]["system"] == server.chats[1]["system"]


def test_rejected_key_starts_a_cooldown_and_is_not_logged(server, run_turn, caplog):
    server.api_key = "another-key"
    with pytest.raises(ModelUnavailable, match=r"failed: status 401\.$"):
        llm.check_model()
    assert run_turn("cancel 1042").codes == ["model_down"]
    assert API_KEY not in caplog.text

    server.chats.clear()
    with pytest.raises(ModelUnavailable):
        llm.warm_up()
    assert (get_provider().get_model_state(), server.chats) == ("down", [])


@only_gemini
def test_request_timeout_ends_the_turn(server, run_turn, settings):
    settings.MODEL_REQUEST_SECONDS = 1
    with server.hanging():
        assert run_turn("cancel 1042").codes == ["model_down"]
        server.script = [{}]


@only_gemini
def test_check_model_sends_one_request_or_names_the_missing_key(server, monkeypatch):
    server.script = [{"content": "Hi"}]
    assert llm.check_model() == f"The model {GEMINI} is available."
    monkeypatch.delenv("GOOGLE_API_KEY")
    monkeypatch.delenv("GEMINI_API_KEY", raising=False)
    with pytest.raises(ModelUnavailable, match="needs GOOGLE_API_KEY"):
        llm.check_model()


@pytest.fixture
def known_customer(ada):
    User.objects.filter(pk=ada.pk).update(first_name="Ada", last_name="Lovelace")
    Order.objects.filter(customer=ada.pk).update(address=ADDRESS)
    return ada


@only_gemini
@pytest.mark.parametrize("mode", ["schema", "native"])
def test_name_and_address_reach_no_request(server, run_turn, known_customer, settings, mode):
    settings.MODEL_MODE = mode
    first = run_turn("hello from LOVELACE in Kadıköy", "hello")
    run_turn("hello from Deniz at Moda Cd. 3", "hello", conversation=first.conversation)
    sent = json.dumps([chat["contents"] for chat in server.chats], ensure_ascii=False).lower()
    assert "hello from [name] at [address]" in sent
    assert not [
        word for word in ("lovelace", "kadıköy", "kadikoy", "deniz", "moda") if word in sent
    ]


@only_gemini
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I am ada lovelace, order 1042", "I am [name], order 1042"),
        ("DENİZ YILMAZ'ın kolisi Kadikoye gelsin", "[name]'ın kolisi [address] gelsin"),
        ("to Moda Cd. No 3, 34710 Kadıköy please", "to [address] please"),
        ("no, 3 copies of Adam Bede", "no, 3 copies of Adam Bede"),
    ],
)
def test_mask_known_terms(server, known_customer, text, expected):
    turn = send_message(conversation=start_conversation(known_customer.pk), text=text)
    with bind_known_terms(turn.id):
        assert mask_known_terms(text) == expected


@only_gemini
def test_cache_holds_only_typed_terms(server, known_customer):
    turn = send_message(conversation=start_conversation(known_customer.pk), text="I am Ada")
    assert cache.get(f"known-terms:{turn.id}") == {"ada": "[name]"}


@only_gemini
def test_text_is_not_sent_without_its_terms(server):
    with bind_known_terms(uuid4()), pytest.raises(ModelUnavailable, match="cannot be masked"):
        llm.rephrase_answer("I am Ada", "A passage.", 5)
    assert server.chats == []
