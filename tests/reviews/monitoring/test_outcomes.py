from datetime import timedelta
from typing import get_args

import pytest
from django.utils import timezone

from assistant.models import Conversation
from assistant.turns.hand_over import request_hand_over
from assistant.turns.outcomes import Outcome, OutcomeCode
from assistant.turns.ratings import rate_turn
from assistant.turns.send import start_conversation
from audit.writer import SYSTEM, Actor
from reviews.monitoring import outcomes
from reviews.monitoring.counters import Counters
from reviews.monitoring.outcomes import TurnRecord, count_conversation
from reviews.privacy.erasure import erase_customer
from tests.support.actions import click_card
from tests.support.agent import build_call_step
from tests.support.turns import create_queued_turn

ANSWER_CODES = {"orders", "refunds", "help", "products", "offered"}
PERSON_CARD = "offered:ask_human"


def count_events(*events):
    """An event is "HAND_OVER", "PAUSE", or a turn as "CODE[:TOOL] ... [+FLAG]"."""
    at, turns, hand_over_times = timezone.now(), [], []
    for event in events:
        at += timedelta(minutes=31 if event == "PAUSE" else 1)
        codes, _plus, flag = event.partition(" +")
        if event == "HAND_OVER":
            hand_over_times.append(at)
        elif event != "PAUSE":
            pairs = (word.partition(":") for word in codes.split())
            items = [Outcome(code=code, tool=tool) for code, _colon, tool in pairs]
            rating = flag if flag in ("up", "down") else ""
            has_click, has_review = flag in ("click", "review"), flag == "review"
            turns.append(TurnRecord(at, items, rating, flag == "failed", has_click, has_review))
    return Counters(*count_conversation(turns, hand_over_times).values())


def test_every_outcome_code_is_classified_once():
    groups = [*outcomes.REASON_CODES.values(), ANSWER_CODES, outcomes.NEUTRAL_CODES]

    assert sorted(code for group in groups for code in group) == sorted(
        get_args(OutcomeCode.__value__)
    )


@pytest.mark.parametrize(
    ("events", "ending", "reason"),
    [
        (["greeting", "orders", "thanks"], "resolved", None),
        (["not_understood", "orders"], "resolved", None),
        (["no_help", "help"], "resolved", None),
        (["which_order", "offered +click"], "resolved", None),
        (["offered not_offered +click"], "resolved", None),
        (["offered +review", "thanks"], "reviewed", None),
        (["orders", "not_understood", "thanks"], "unresolved", "not_understood"),
        (["no_help", "orders"], "unresolved", "unanswered"),
        (["help +down", "orders +up"], "unresolved", "thumbs_down"),
        (["no_help +up"], "unresolved", "unanswered"),
        (["orders +failed"], "unresolved", "failed"),
        (["no_products"], "unresolved", "not_found"),
        (["not_offered"], "unresolved", "refused"),
        (["sign_in"], "unresolved", "signed_out"),
        (["which_order"], "unresolved", "open_question"),
        (["offered", "yes"], "unresolved", "open_card"),
        (["orders", PERSON_CARD], "unresolved", "asked_after_answer"),
        (["HAND_OVER"], "handed_over", "asked_at_once"),
        (["greeting", PERSON_CARD, "HAND_OVER"], "handed_over", "asked_at_once"),
        ([f"{PERSON_CARD} needs_person", "HAND_OVER"], "handed_over", "needs_person"),
        (["no_help", PERSON_CARD, "HAND_OVER", "orders"], "handed_over", "unanswered"),
        (["orders", "HAND_OVER", "PAUSE", "with_person"], "handed_over", "asked_after_answer"),
    ],
)
def test_conversation_has_one_ending_and_its_reason(events, ending, reason):
    counters = count_events(*events)

    assert counters["outcomes"] == {ending: 1}
    assert counters.merge_series(["unresolved", "hand_overs"]) == ({reason: 1} if reason else {})


def test_small_talk_alone_is_not_counted():
    assert not count_events("greeting", "thanks")["outcomes"]


def test_pause_starts_a_new_conversation_and_each_topic_counts_once():
    orders = "orders:get_my_orders"

    counters = count_events(orders, orders, "PAUSE", orders, "not_found:made_up")

    assert counters["outcomes"] == {"resolved": 1, "unresolved": 1}
    assert (counters["topics"], counters["resolved"]) == (
        {"get_my_orders": 2},
        {"get_my_orders": 1},
    )


@pytest.fixture
def get_totals(get_summarized_dashboard):
    return lambda: get_summarized_dashboard()["overview"].totals


def test_later_events_replace_a_conversations_ending(agent, ada, get_totals):
    step = build_call_step("preview_cancellation", numbers=["1042"])
    turn = agent.say(ada, "cancel 1042", step)
    assert get_totals()["unresolved"] == {"open_card": 1}

    click_card(ada, turn.cards.get())
    assert get_totals()["outcomes"] == {"resolved": 1}

    rate_turn(customer_id=ada.pk, turn_id=turn.id, rating="down")
    totals = get_totals()
    assert (totals["outcomes"], totals["ratings"]) == ({"unresolved": 1}, {"down": 1})

    request_hand_over(conversation=turn.conversation, actor=Actor("customer", ada.pk))
    totals = get_totals()
    assert (totals["outcomes"], totals["hand_overs"]) == ({"handed_over": 1}, {"thumbs_down": 1})
    assert not totals["unresolved"]


def test_dashboard_leads_with_shares_and_topics(agent, ada, get_summarized_dashboard):
    for _time in range(3):
        turn = agent.say(ada, "orders?", build_call_step("get_my_orders"))
    rate_turn(customer_id=ada.pk, turn_id=turn.id, rating="up")
    turn = agent.say(ada, "cancel", build_call_step("preview_cancellation", numbers=["1045"]))
    click_card(ada, turn.cards.get())

    overview = get_summarized_dashboard()["overview"]

    assert overview.build_headlines()[:2] == [
        ("75%", "Resolved without a person", "3 of 4 conversations"),
        ("25%", "Sent a request to support", "1 of 4 conversations"),
    ]
    assert overview.build_headlines()[-1] == ("100%", "Rated helpful", "1 of 1 rated replies")
    assert overview.build_topic_rows() == [
        ["Order look-up", "3", "100%"],
        ["Cancellation", "1", "0%"],
    ]


def test_running_turn_and_locked_customer_are_counted_later(agent, ada, grace, login, get_totals):
    agent.say(grace, "orders?", build_call_step("get_my_orders"))
    turn, _token = create_queued_turn(agent, ada)
    connection = login("bookstore_app")
    connection.execute("SELECT pg_advisory_lock(%s)", [grace.pk])
    assert not get_totals()["outcomes"]

    connection.execute("SELECT pg_advisory_unlock_all()")
    turn.conversation.turns.update(status="failed", outcomes="not a list")

    assert get_totals()["outcomes"] == {"resolved": 1, "unresolved": 1}


def test_app_calls_are_not_conversations(agent, ada, get_totals):
    chat = start_conversation(ada.pk, "mcp")
    agent.say(ada, "orders?", build_call_step("get_my_orders"), conversation=chat)

    assert not get_totals()["outcomes"]


def test_erasure_keeps_the_sums(agent, ada, get_totals):
    agent.say(ada, "orders?", build_call_step("get_my_orders"))
    get_totals()

    assert erase_customer(customer_id=ada.pk, actor=SYSTEM) == []

    assert get_totals()["outcomes"] == {"resolved": 1}


def test_backlog_is_reported_until_it_is_counted(ada, get_dashboard, get_summarized_dashboard):
    Conversation.objects.create(customer_id=ada.pk, active_at=timezone.now() - timedelta(days=1))

    assert get_dashboard()["has_summary_backlog"]
    assert not get_summarized_dashboard()["has_summary_backlog"]
