from dataclasses import replace

import pytest

from assistant.dialogue.commands import Intent
from assistant.dialogue.steps import ModelUnavailable
from assistant.llm import check_model
from assistant.llm.client import get_provider
from assistant.nlu import understanding
from bookstore.runtime.stack import find_free_port
from tests.bookstore.runtime.mock_ollama import mock_ollama


@pytest.mark.parametrize(
    "response", [{"error": "the runner has crashed"}, {"content": '"cancel order"', "done": False}]
)
def test_failed_or_incomplete_response_fails_the_turn(run_turn, response):
    turn = run_turn("cancel 1042", response)
    assert (turn.status, turn.codes, turn.card_orders) == ("failed", ["model_down"], [])


def test_request_timeout_fails_the_turn(run_turn, ollama, settings):
    settings.MODEL_MODE, settings.MODEL_REQUEST_SECONDS = "native", 1
    with ollama.hanging():
        assert run_turn("cancel 1042").codes == ["model_down"]
        ollama.script = [{}]


def test_unreachable_server_is_reported_as_down(run_turn, settings):
    settings.OLLAMA_HOST = f"http://127.0.0.1:{find_free_port()}"
    assert get_provider().get_model_state() == "down"
    assert run_turn("cancel 1042").codes == ["model_down"]


def test_model_state_is_ready_only_while_the_model_is_loaded(ollama):
    assert get_provider().get_model_state() == "ready"
    ollama.models = {"another:latest"}
    assert get_provider().get_model_state() == "loading"


def test_get_provider_raises_for_an_unknown_name(settings):
    settings.MODEL_PROVIDER = "acme"
    with pytest.raises(LookupError, match=r"'acme'.*ollama"):
        get_provider()


def test_check_model_names_a_missing_model_or_server(settings):
    settings.MODEL, settings.MODEL_PROVIDER = "tiny", "ollama"
    with mock_ollama(models=["tiny"]) as server:
        settings.OLLAMA_HOST = server.url
        assert check_model() == "The model tiny is available."
        server.models.clear()
        with pytest.raises(ModelUnavailable, match="does not have the model tiny"):
            check_model()
    with pytest.raises(ModelUnavailable, match="OLLAMA_HOST"):
        check_model()


def test_missing_log_probabilities_are_not_certainty(run_turn, monkeypatch):
    parse_context = understanding.parse_context

    def parse_with_low_confidence(context):
        probabilities = {Intent.CANCEL: 0.3, Intent.ORDER_STATUS: 0.3}
        return replace(parse_context(context), probabilities=[probabilities])

    monkeypatch.setattr(understanding, "parse_context", parse_with_low_confidence)
    unknown = run_turn("1042", {"content": '"cancel order"', "logprobs": None})
    assert (unknown.status, unknown.card_orders) == ("done", [])
    assert run_turn("1042", "cancel order").card_orders == ["1042"]
