"""Messages through the trained models and the policy. The first run trains, for two minutes."""

from dataclasses import replace
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from assistant.dialogue.commands import Intent
from assistant.dialogue.policy import decide_turn
from assistant.nlu import loading
from assistant.nlu.intent_classifier import IntentClassifier
from assistant.nlu.parser import parse_message
from assistant.text.embeddings import embed_tokens
from tests.assistant.dialogue.builders import (
    build_line,
    build_order,
    build_state,
    describe_decision,
)

START = build_state()
CANCELLATION_OPEN = build_state(cards=[("cancellation", "1048")], intent="cancel", focus=["1048"])
ADDRESS_OPEN = build_state(cards=[("address", "1048")], intent="change_address", focus=["1048"])
REQUEST_SENT = build_state(sent=["1048"], intent="cancel", focus=["1048"])
PARCEL_SHOWN = build_state(intent="order_status", focus=["1046"])
ARTICLE_SHOWN = build_state(intent="help", article=7)
PRODUCT_SHOWN = build_state(intent="book_details", sku="B-1")


class Catalog:
    def find_titles(self, message):
        return ["Foundation", "Foundation and Empire"]

    def get_description(self, sku):
        return "Recipes and the elements of good cooking." if sku.startswith("SALT") else ""


@pytest.fixture(scope="module")
def models():
    loading.warm_up(wait=True)
    return loading.get_models()


def decide_message(message, state, models):
    return decide_turn(state, parse_message(message, state, Catalog(), models).commands)


@pytest.mark.parametrize(
    ("state", "message", "expected"),
    [
        (START, "When is 1046 coming", ["get_my_orders arrival 1046"]),
        (START, "Refund the second charge", ["ask_human"]),
        (START, "Why did I get only 650 back?", ["check_refunds amount 1043"]),
        (START, "What is your return policy?", ["search_help"]),
        (START, "I loved Sapiens, what should I read next?", ["find_books similar"]),
        (START, "Do you have Foundation and Empire?", ["find_books details"]),
        (START, "pls cancle the pre-order", ["preview_cancellation 1045 Winter Light*1"]),
        (START, "cancel the Austen novels", ["preview_cancellation 1047 Emma*1 Persuasion*1"]),
        (START, "cancel yesterday's order", ["preview_cancellation 1048"]),
        (START, "cancel the order I placed on Monday", ["preview_cancellation 1047"]),
        (START, "cancel the 300 lira order", ["preview_cancellation 1048"]),
        (START, "cancel Emma but keep Persuasion", ["preview_cancellation 1047 Emma*1"]),
        (START, "calikusu 3 tane olmus bir tane yeter", ["preview_cancellation 1047 Çalıkuşu*2"]),
        (START, "I'd like to return the cookbook", ["start_return 1044 Salt Fat Acid Heat*1"]),
        (
            START,
            "Middlemarch ıslak geldi, yenisini gönderin",
            ["report_problem damaged 1045 Middlemarch*1 replacement"],
        ),
        (
            START,
            "cancel 1048 and tell me where 1046 is",
            ["preview_cancellation 1048", "get_my_orders status 1046"],
        ),
        (START, "¿Dónde está mi pedido 1046?", ["get_my_orders status 1046"]),
        (PARCEL_SHOWN, "When will it come?", ["get_my_orders arrival 1046"]),
        (
            PARCEL_SHOWN,
            "if it hasn't shipped cancel it, otherwise tell me when it comes",
            ["preview_cancellation 1046", "get_my_orders arrival 1046"],
        ),
        (PARCEL_SHOWN, "That is not what I asked", ["say apology"]),
        (PARCEL_SHOWN, "how much was it?", ["get_my_orders total 1046"]),
        (PRODUCT_SHOWN, "how much is it?", ["find_books details B-1"]),
        (ARTICLE_SHOWN, "And who pays the postage for that?", ["search_help 7"]),
        (
            CANCELLATION_OPEN,
            "I've changed my mind, I want to keep it",
            ["close cancellation 1048", "say nothing_changed"],
        ),
        (
            CANCELLATION_OPEN,
            "Oops, I meant 1047",
            ["close cancellation 1048", "preview_cancellation 1047"],
        ),
        (
            CANCELLATION_OPEN,
            "Emma, not the Foundation",
            ["close cancellation 1048", "preview_cancellation 1047 Emma*1"],
        ),
        (CANCELLATION_OPEN, "and 1047 too", ["preview_cancellation 1047"]),
        (ADDRESS_OPEN, "cancel", ["close address 1048", "say nothing_changed"]),
        (REQUEST_SENT, "Please don't cancel it", ["withdraw_request 1048"]),
    ],
)
def test_message_leads_to_expected_effects(models, state, message, expected):
    assert describe_decision(decide_message(message, state, models)) == expected


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("please remove wonder from my order", ["preview_cancellation 77 Wonder*1"]),
        ("I want to take a book off an order", ["ask which_book Wonder The Summer Book"]),
        ("I wonder if you could cancel my order", ["preview_cancellation 77"]),
    ],
)
def test_everyday_word_is_a_title_only_in_a_title_position(models, message, expected):
    lines = build_line("Wonder", "unshipped"), build_line("The Summer Book", "unshipped")
    state = replace(START, orders=(build_order("77", 1, 100, *lines),))
    assert describe_decision(decide_message(message, state, models)) == expected


def test_card_needs_the_agreement_of_both_models(models, monkeypatch):
    distributions = [{Intent.CANCEL: p, Intent.HELP: 1 - p} for p in (0.9, 0.99, 0.01)]
    monkeypatch.setattr(IntentClassifier, "classify_words", lambda *_: distributions[0])
    monkeypatch.setattr(IntentClassifier, "classify_by_model", lambda *_: distributions)
    decision = decide_message("cancel 1048", START, models)
    assert describe_decision(decision) == ["ask confirm_intent 1048", "escalate"]


@pytest.mark.parametrize(
    ("message", "expected_count"), [("Where is my order?", 0), ("مرحبا، أين طلبي؟ متى سيصل؟", 1)]
)
def test_only_a_plain_message_skips_the_encoder(models, message, expected_count):
    target = "assistant.nlu.intent_classifier.embed_tokens"
    with patch(target, wraps=embed_tokens) as encoder:
        decide_message(message, START, models)
    assert encoder.call_count == expected_count


def test_search_query_is_the_customers_own_text(models):
    [call] = decide_message("Do you ship to Zürich?", START, models).calls
    assert call.arguments == {"query": "Do you ship to Zürich?"}


@settings(max_examples=60, deadline=None)
@given(
    st.lists(
        st.text(max_size=8) | st.sampled_from(["cancel", "1047", "Emma", "0", "1.2,3 lira", ","])
    )
)
def test_any_text_gets_an_answer(models, words):
    decision = decide_message(" ".join(words), CANCELLATION_OPEN, models)
    assert decision.calls or decision.small_talk or decision.question
