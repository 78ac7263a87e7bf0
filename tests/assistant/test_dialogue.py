"""Conversations through the real first tier, policy, tools and cards, with no model."""

from itertools import pairwise

import pytest

from assistant.agent.tiers import TurnProcessor
from assistant.dialogue.steps import ModelUnavailable
from assistant.models import Card, Switch, Turn
from assistant.nlu import loading
from assistant.replies.history import load_replies
from assistant.turns import health
from assistant.turns.send import send_message, start_conversation
from tests.support.actions import click_card, get_audit_rows
from tests.support.agent import build_call_step


@pytest.fixture(scope="module", autouse=True)
def trained_models():
    loading.warm_up(wait=True)


@pytest.fixture
def chat(agent, ada, settings, monkeypatch):
    """Send messages in one conversation of Ada's, and return the last turn."""
    settings.ROUTER = True
    monkeypatch.setattr(health, "get_model_state", lambda: "down")
    conversation = start_conversation(ada.pk)

    def send_messages(*messages):
        for text in messages:
            turn = agent.say(ada, text, conversation=conversation)
            assert (turn.status, turn.tier) == ("done", "router")
        return turn

    return send_messages


def get_open_orders():
    return set(Card.objects.filter(status="open").values_list("order__number", flat=True))


def get_codes(turn):
    return [outcome["code"] for outcome in turn.outcomes]


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        (["where is 1047?", "ok cancel it"], {"1047"}),
        (["where is 1047?", "thanks", "actually cancel that"], {"1047"}),
        (["1047 nerede", "tamam iptal edelim"], {"1047"}),
        (["where are 1042 and 1047", "cancel them"], {"1042", "1047"}),
        (["cancel 1042", "same for clean code"], {"1042", "1044"}),
        (["cancel my order", "1045"], {"1045"}),
        (["cancel my order", "the refactoring one"], {"1042"}),
        (["siparişimi iptal et", "en ucuz olanı"], {"1047"}),
        (["cancel my order", "never mind"], set()),
        (["where are 1042 and 1047", "cancel it"], set()),
        (["where is 1047?", "cancel my pilates"], set()),
        (["where is 1047?", "where is 1043?", "cancel it"], set()),
        (["where is 1046", "and 1042?"], set()),
        (["cancel 1042", "yes"], {"1042"}),
        (["cancel 1042", "Oops, I meant 1044"], {"1044"}),
        (["cancel 1042", "I've changed my mind, I want to keep it"], set()),
    ],
)
def test_follow_up_is_resolved_against_the_stored_state(chat, messages, expected):
    chat(*messages)
    assert get_open_orders() == expected


def test_question_is_recorded_and_audited_under_its_tool(chat):
    assert [call["tool"] for call in chat("cancel my order").calls] == ["preview_cancellation"]
    assert get_audit_rows("result", tool="preview_cancellation") == [("which_order",)]


def test_superseded_card_is_audited(chat):
    card = chat("cancel 1042").cards.get()
    assert get_codes(chat("never mind")) == ["card_closed"]
    assert get_audit_rows("card", "order", "result", tool="replace_card") == [
        (card.id, "1042", "closed")
    ]


def test_superseded_card_releases_its_slot_but_counts_as_a_call(chat, settings):
    # A one-hour window could end during the test.
    settings.CARD_MAKING_RATE, settings.PROPOSING_CALL_RATE = "1/1000d", "4/1000d"
    assert "rate_limited" in get_codes(chat("cancel 1042", "cancel 1047 as well"))
    chat("I want to keep 1042", "cancel 1044", "oops, I meant 1047")
    assert get_open_orders() == {"1047"}
    assert "rate_limited" in get_codes(chat("oops, I meant 1042"))


def test_ask_human_is_not_rate_limited(chat, settings):
    settings.CARD_MAKING_RATE = settings.PROPOSING_CALL_RATE = "1/1000d"
    assert [chat("let me talk to a human").cards.count() for _ in range(3)] == [1, 1, 1]


def test_change_of_mind_after_sending_offers_a_withdrawal(chat, ada):
    click_card(ada, chat("cancel 1045").cards.get())
    assert chat("Please don't cancel it").cards.get().kind == "withdrawal"


def test_consecutive_replies_differ(chat, ada):
    turns = (chat("where is 1046?") for _ in range(4))
    replies = [load_replies(ada.pk, [turn])[turn.id].text for turn in turns]
    assert all(first != second for first, second in pairwise(replies))


def test_preset_sets_the_focus(chat, agent):
    preset = [{"tool": "get_my_orders", "arguments": {"numbers": ["1044"]}}]
    send_message(conversation=chat("hello").conversation, text="1044", preset=preset)
    agent.work()
    chat("cancel it")
    assert get_open_orders() == {"1044"}


def test_choice_button_keeps_the_options_of_the_pending_request(chat, agent, ada, make_order):
    numbers = [make_order(ada, status="delivered").number for _ in range(2)]
    question = chat("my book arrived damaged")
    assert get_codes(question) == ["which_order"]
    preset = [{"tool": "report_problem", "arguments": {"numbers": numbers[:1]}}]
    send_message(conversation=question.conversation, text=numbers[0], preset=preset)
    agent.work()
    assert Card.objects.get().options["problem"] == "damaged"


def test_invalid_stored_state_is_ignored(chat):
    Turn.objects.filter(id=chat("where is 1047?").id).update(dialogue={"intent": "fly"})
    assert get_codes(chat("cancel it")) == ["which_order"]


@pytest.mark.parametrize(
    "text", ["¿Dónde está mi pedido, por favor?", "Wo ist meine Bestellung?", "أين طلبي؟"]
)
@pytest.mark.parametrize(("first", "language"), [("hello there", "en"), ("merhaba", "tr")])
def test_unserved_language_keeps_the_conversations(chat, text, first, language):
    assert chat(first, text).language == language


def test_typed_address_does_not_change_the_language(chat):
    turn = chat("change the address of 1042", "Gul Sokak 7 flat 2, Bornova, 35040 Izmir")
    assert turn.language == "en"


def test_disabled_tool_is_refused_and_not_replaced_by_another(chat):
    Switch.objects.create(name="preview_cancellation", on=False)
    assert get_codes(chat("cancel 1042")) == ["tool_off"]


@pytest.mark.parametrize("failure", [ModelUnavailable(), None])
def test_escalated_turn_uses_the_first_tier_if_the_model_fails(
    agent, ada, settings, monkeypatch, failure
):
    settings.ROUTER = True
    settings.TURN_MODEL_ROUNDS = 4 if failure else 0
    monkeypatch.setattr(TurnProcessor, "_needs_model", lambda *_: True)
    turn = agent.say(ada, "where is 1046?", failure)
    assert (turn.status, turn.queue, turn.calls[0]["tool"]) == ("done", "model", "get_my_orders")


@pytest.mark.parametrize(
    ("choice", "text", "tier"),
    [
        ("get_my_orders", "where is 1046", "router"),
        ("check_refunds", "where is 1046", "model"),
        ("required", "where is 1046", "router"),
        ("required", "hello", "model"),
    ],
)
def test_first_tier_respects_tool_choice(agent, ada, settings, choice, text, tier):
    settings.ROUTER, settings.TOOL_CHOICE = True, choice
    assert agent.say(ada, text, build_call_step("check_refunds")).tier == tier
