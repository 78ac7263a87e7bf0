"""The turn and the reply for a message, with a scripted model."""

import re

import pytest
from django.core.exceptions import ImproperlyConfigured
from django.db import connection
from django.test.utils import CaptureQueriesContext
from redis import ConnectionError

from assistant.dialogue.steps import Step, ToolCall
from assistant.models import Card, Switch
from assistant.replies.render import render_reply
from assistant.tools.base import Tool
from assistant.tools.registry import TOOLS, build_registry
from assistant.turns.send import send_message, start_conversation
from bookstore.models import Order
from tests.support.actions import cancel_via_card, click_card
from tests.support.agent import build_call_step

CANCEL_ALL = build_call_step("preview_cancellation", which="all")


def get_cards(turn):
    return {card.order.number: (card.amount, card.route) for card in render_reply(turn).cards}


def test_cancel_all_reports_all_five_orders_in_one_round(agent, ada):
    turn = agent.say(ada, "Please cancel all of my orders.", CANCEL_ALL)
    assert get_cards(turn) == {
        "1042": (650, "self_service"),
        "1044": (480, "self_service"),
        "1045": (1450, "review"),
        "1047": (390, "self_service"),
    }
    assert "Order 1046 has already shipped" in render_reply(turn).text
    assert "return it within 14 days" in render_reply(turn).text
    assert (turn.status, turn.tier, turn.model_rounds) == ("done", "model", 1)


def test_render_reply_writes_nothing_even_if_a_card_is_stale(agent, ada):
    turn = agent.say(ada, "hm", CANCEL_ALL)
    Order.objects.filter(number="1042").update(status="shipped")
    with CaptureQueriesContext(connection) as queries:
        render_reply(turn)
    assert {re.search("SELECT|INSERT|UPDATE|DELETE", q["sql"])[0] for q in queries} == {"SELECT"}


def test_focus_survives_small_talk(agent, ada):
    conversation = start_conversation(ada.pk)
    agent.say(
        ada,
        "where is 1047?",
        build_call_step("get_my_orders", numbers=["1047"]),
        conversation=conversation,
    )
    agent.say(ada, "thanks", Step(small_talk="thanks"), conversation=conversation)
    turn = agent.say(
        ada,
        "cancel it",
        build_call_step("preview_cancellation", which="it"),
        conversation=conversation,
    )
    assert list(get_cards(turn)) == ["1047"]


def test_ambiguous_selection_returns_choices_that_run_as_presets(agent, ada):
    question_turn = agent.say(ada, "cancel an order", build_call_step("preview_cancellation"))
    (question,) = render_reply(question_turn).parts
    assert {choice.order for choice in question.choices} == {"1042", "1044", "1045", "1047"}

    choice = question.choices[0]
    preset = [{"tool": choice.tool, "arguments": {"numbers": [choice.order]}}]
    turn = send_message(conversation=question_turn.conversation, text=choice.label, preset=preset)
    agent.work()
    turn.refresh_from_db()
    assert (turn.tier, list(get_cards(turn))) == ("preset", [choice.order])


def test_tool_error_omits_the_input_and_the_model_can_retry(agent, ada):
    invalid = build_call_step("preview_cancellation", which="EVERYTHING")
    turn = agent.say(ada, "hm", invalid, CANCEL_ALL)
    error = agent.contexts[1].attempts[0].result
    assert (error["error"], error["field"]) == ("bad_argument", "which")
    assert "EVERYTHING" not in str(error)
    assert len(get_cards(turn)) == 4
    assert "didn't understand" not in render_reply(turn).text


def test_uncorrected_tool_error_is_reported_in_the_reply(agent, ada):
    calls = (ToolCall("get_my_orders", {"numbers": ["1042"]}), ToolCall("fly", {}))
    text = render_reply(agent.say(ada, "hm", Step(calls), Step())).text
    assert "Refactoring" in text
    assert "didn't understand the rest" in text


def test_card_rate_limit_reply_names_the_order_and_the_retry_time(agent, ada, settings):
    # A one-hour window could end during the test.
    settings.CARD_MAKING_RATE = "3/1000d"
    for _ in range(3):
        agent.say(ada, "hm", build_call_step("preview_cancellation", numbers=["1046"]))
        assert get_cards(
            agent.say(ada, "hm", build_call_step("preview_cancellation", numbers=["1042"]))
        )
    reply = render_reply(
        agent.say(ada, "hm", build_call_step("preview_cancellation", numbers=["1044"]))
    )
    assert "I made no card for order 1044" in reply.text
    assert "Try again in" in reply.text
    assert (reply.cards, reply.shows_fallback_links) == ([], True)
    assert cancel_via_card(ada, 1044) == "cancelled"


def test_limiter_outage_refuses_proposals_but_not_lookups_or_buttons(agent, ada, monkeypatch):
    def raise_connection_error(*args, **kwargs):
        raise ConnectionError

    monkeypatch.setattr("bookstore.core.rate_limits.get_usage", raise_connection_error)
    assert "can't prepare a card right now" in render_reply(agent.say(ada, "hm", CANCEL_ALL)).text
    assert (
        "Refactoring" in render_reply(agent.say(ada, "hm", build_call_step("get_my_orders"))).text
    )
    assert cancel_via_card(ada, 1042) == "cancelled"


def test_call_issues_at_most_ten_cards_and_names_the_remaining_orders(agent, grace, make_order):
    last = [make_order(grace) for _ in range(11)][-1]
    turn = agent.say(grace, "hm", CANCEL_ALL)
    assert len(get_cards(turn)) == 10
    assert last.number not in get_cards(turn)
    assert last.number in render_reply(turn).text


def test_tool_result_is_paginated_for_the_model(agent, grace, make_order):
    for _ in range(14):
        make_order(grace)
    first, second = (
        Step((ToolCall("get_my_orders", arguments),), needs_results=True)
        for arguments in ({}, {"cursor": 10})
    )
    agent.say(grace, "hm", first, second, Step())
    first_page, second_page = (attempt.result for attempt in agent.contexts[2].attempts)
    assert (first_page["count"], len(first_page["rows"]), first_page["cursor"]) == (15, 10, 10)
    assert (len(second_page["rows"]), "cursor" in second_page) == (5, False)


def test_title_of_one_book_selects_only_that_book(agent, deniz):
    step = build_call_step("preview_cancellation", titles=["Çalıkuşu"])
    reply = render_reply(agent.say(deniz, "please cancel only that one book", step))
    (card,) = reply.cards
    assert card.kind == "item_cancellation"
    assert card.copies == {card.order.lines.get(title="Çalıkuşu").id: 1}


def test_second_consecutive_miss_offers_a_person(agent, ada):
    first = agent.say(ada, "hm", Step(small_talk="unrelated"))
    second = agent.say(ada, "hm", Step(), conversation=first.conversation)
    assert (
        render_reply(first).shows_fallback_links,
        render_reply(second).shows_fallback_links,
    ) == (
        False,
        True,
    )


def test_which_order_is_a_miss_only_when_repeated(agent, ada):
    conversation = agent.say(ada, "hm", build_call_step("change_address")).conversation
    turns = [
        agent.say(ada, "hm", build_call_step("preview_cancellation"), conversation=conversation)
        for _ in range(2)
    ]
    assert [render_reply(turn).shows_fallback_links for turn in turns] == [False, True]


def test_ask_human_hands_over_only_after_the_click(agent, ada):
    turn = agent.say(ada, "hm", build_call_step("ask_human"))
    assert turn.conversation.state == "assistant"
    assert click_card(ada, turn.cards.get()) == "handed_over"
    turn.conversation.refresh_from_db()
    assert turn.conversation.state == "waiting"


def test_unpaid_refund_is_reported_as_due(agent, ada):
    cancel_via_card(ada, 1042)
    text = render_reply(agent.say(ada, "hm", build_call_step("check_refunds"))).text
    assert text == (
        "Order 1042: a refund of 650.00 TRY is due. The shop has not paid it yet. "
        "It covers Refactoring."
    )


def test_disabled_tool_is_removed_from_the_context_and_refused(agent, ada):
    Switch.objects.create(name="preview_cancellation", on=False)
    reply = render_reply(agent.say(ada, "hm", CANCEL_ALL))
    assert "preview_cancellation" not in [tool.name for tool in agent.contexts[0].tools]
    assert reply.shows_fallback_links
    assert not Card.objects.exists()


def test_personal_data_is_masked_for_the_model_and_card_numbers_before_storage(agent, ada):
    turn = agent.say(ada, "1042: ada@example.com, card 4111 1111 1111 1111", Step())
    assert "4111 1111" not in turn.text
    assert "ada@example.com" not in agent.contexts[0].text
    assert "1042" in agent.contexts[0].text


def test_own_order_numbers_are_not_masked_as_a_card_number(agent, ada, grace, make_order):
    for number in ("4111", "1111"):
        make_order(ada, number=number)
    text = "cancel 4111 1111 1111 1111"
    assert agent.say(ada, text, Step()).text == text
    assert "1111" not in agent.say(grace, text, Step()).text


def test_build_registry_rejects_an_unclassified_tool():
    with pytest.raises(ImproperlyConfigured):
        build_registry([Tool(**vars(TOOLS["ask_human"]))])


@pytest.mark.parametrize("tool", TOOLS.values(), ids=TOOLS)
def test_tool_declaration_satisfies_the_contract(tool):
    schema = tool.arguments.model_json_schema()
    assert schema["additionalProperties"] is False
    assert not schema.get("required")
    assert not [name for name in schema["properties"] if "customer" in name or "user" in name]
    assert any(other in tool.not_when for other in TOOLS if other != tool.name)
