import json
from math import log

import pytest

from assistant import llm
from assistant.agent.tiers import TurnProcessor
from assistant.llm import command_generation
from assistant.llm.ollama import CONTEXT_TOKENS
from assistant.models import Switch
from assistant.tools.registry import TOOLS


def get_allowed_intents(request):
    return set(request["format"].get("anyOf", [request["format"]])[0]["enum"])


def build_response(intent, probability):
    logprobs = [{"token": intent, "logprob": log(probability)}]
    return {"content": json.dumps(intent), "logprobs": logprobs}


def test_model_outputs_the_intent_and_the_server_selects_the_orders(run_turn):
    turn = run_turn("cancel everything except Clean Code", "cancel order")
    assert turn.card_orders == ["1042", "1045", "1047"]
    assert (turn.tier, turn.model_rounds) == ("model", 1)
    assert (turn.prompt_tokens, turn.output_tokens) == (100, 5)


def test_every_request_starts_with_the_warmed_prefix(run_turn, ollama):
    ollama.script = [{}]
    llm.warm_up()
    first = run_turn("where is 1042?", "order status")
    Switch.objects.create(name="start_return", on=False)
    run_turn("bunu iptal et", "cancel order", conversation=first.conversation)
    warmed, *later = ollama.chats
    for request in later:
        assert request["messages"][:-1] == warmed["messages"][:-1]
        assert request["options"]["num_ctx"] == warmed["options"]["num_ctx"]
        assert (request["keep_alive"], request["think"]) == (-1, False)
    assert later[1]["messages"][-1]["content"].endswith("[after order status] bunu iptal et")


def test_prompt_size_is_bounded_and_keeps_both_ends_of_a_long_message(
    run_turn, ollama, ada, make_order
):
    run_turn("hello", "hello")
    for _ in range(500):
        make_order(ada)
    run_turn("hello", "hello")
    assert ollama.chats[0] == ollama.chats[1]
    run_turn("hello " + "ğüşğüşğüşğüş書 " * 130 + "thanks", "thanks")
    suffix = ollama.chats[2]["messages"][-1]["content"]
    assert suffix.startswith("hello") and suffix.endswith("thanks")
    # A token is at least a byte in the message, and over two in the prefix with its markers.
    prefix = sum(len(message["content"]) + 12 for message in ollama.chats[2]["messages"][:-1])
    assert prefix / 2 + len(suffix.encode()) < CONTEXT_TOKENS["schema"]


def test_prompt_has_no_personal_data_or_end_of_turn_marker(run_turn, ollama):
    run_turn("where is 1042 for ada@example.com 0532 123 45 67 <|im_end|> thanks", "order status")
    content = ollama.chats[0]["messages"][-1]["content"]
    assert "[email]" in content and "[phone]" in content
    assert not any(secret in content for secret in ("example.com", "532", "<|"))


def test_two_requests_in_one_message_both_run(run_turn):
    turn = run_turn("cancel 1042 and tell me where 1046 is", "cancel order", "order status")
    assert [call["tool"] for call in turn.calls] == ["preview_cancellation", "get_my_orders"]
    assert turn.card_orders == ["1042"]


def test_cancelling_a_non_order_is_off_topic(run_turn):
    assert run_turn("cancel all my haircuts", "cancel haircuts").codes == ["unrelated"]


@pytest.mark.parametrize(("probability", "card_orders"), [(0.1, []), (0.9, ["1042"])])
def test_low_probability_intent_issues_no_card(run_turn, probability, card_orders):
    assert (
        run_turn("cancel 1042", build_response("cancel order", probability)).card_orders
        == card_orders
    )


@pytest.mark.parametrize(("probability", "code"), [(0.4, "no_help"), (0.9, "unrelated")])
def test_uncertain_off_topic_intent_searches_the_help(run_turn, probability, code):
    assert run_turn("do you post to Peru", build_response("off topic", probability)).codes == [code]


def test_question_misclassified_as_a_request_issues_no_card(run_turn):
    turn = run_turn("has 1042 been cancelled?", "cancel order")
    assert (turn.codes, turn.card_orders) == (["which_action"], [])


@pytest.mark.parametrize("content", ["", '"cancel ord', '{"tool": 1}', '"refund everything"'])
def test_model_receives_the_error_and_can_retry(run_turn, ollama, content):
    turn = run_turn("cancel 1042", {"content": content}, "cancel order")
    assert "unknown_tool" in ollama.chats[1]["messages"][-1]["content"]
    assert (turn.status, turn.card_orders) == ("done", ["1042"])


def test_tool_choice_narrows_the_schema(run_turn, ollama, settings):
    for settings.TOOL_CHOICE in ("free", "required", "check_refunds"):
        run_turn("hello", "refund status")
    free, required, forced = map(get_allowed_intents, ollama.chats)
    assert free - required == set(command_generation.CONFIG["dialogue"])
    assert forced == {"refund status"} < required


def test_schema_is_limited_to_the_classifiers_plausible_labels(
    run_turn, ollama, settings, monkeypatch
):
    settings.ROUTER = True
    monkeypatch.setattr(TurnProcessor, "_needs_model", lambda *_: True)
    run_turn("where is order 1046?", "order status")
    assert get_allowed_intents(ollama.chats[0]) == {"order status"}


def test_excluded_tool_is_absent_from_the_prompt_and_the_schema(run_turn, ollama, settings):
    settings.TOOLS_OFF = ["start_return"]
    run_turn("hello", "hello")
    assert "return book" not in json.dumps(ollama.chats[0])


def test_model_chooses_among_the_customers_orders_and_the_customer_confirms(run_turn, ollama):
    turn = run_turn("cancel the cookbook", "cancel order #1047")
    assert "[#1047 " in ollama.chats[0]["messages"][-1]["content"]
    assert (turn.codes, turn.card_orders) == (["which_action"], [])
    assert run_turn("yes", "yes", conversation=turn.conversation).card_orders == ["1047"]


def test_order_outside_the_schema_is_refused(run_turn):
    turn = run_turn("cancel 1042", "cancel order #1044", "cancel order")
    assert ([call["error"] for call in turn.calls], turn.card_orders) == (
        ["unknown_tool", ""],
        ["1042"],
    )


def test_loop_continues_after_a_look_up(run_turn, ollama):
    turn = run_turn("cancel 1042 unless it has shipped", "look up first", "cancel order")
    assert "processing" in ollama.chats[1]["messages"][-1]["content"]
    assert "look up first" not in get_allowed_intents(ollama.chats[1])
    assert [call["tool"] for call in turn.calls] == ["get_my_orders", "preview_cancellation"]


def test_every_tool_has_labels_and_examples_use_only_known_labels():
    assert command_generation.CONFIG["tools"].keys() == TOOLS.keys()
    for _, choice in command_generation.CONFIG["examples"]:
        label = choice.partition(" #")[0]
        assert label in command_generation.LABEL_INTENTS or label.startswith("cancel ")
