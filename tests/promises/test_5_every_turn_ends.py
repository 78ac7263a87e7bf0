"""Every turn ends within its budgets, with a true account of what was and was not done."""

from dataclasses import replace
from datetime import timedelta

import pytest
from django.db import connections
from django.utils import timezone

from assistant.agent.lease import Lease
from assistant.agent.tasks import run_turn
from assistant.dialogue.steps import ModelUnavailable, Step, ToolCall, Usage
from assistant.models import Card, Turn
from assistant.replies.render import render_reply
from assistant.turns import health
from assistant.turns.hand_over import request_hand_over
from assistant.turns.send import send_message, start_conversation
from assistant.turns.sweep import sweep_turns
from audit.writer import Actor
from bookstore.core.cache import get_redis
from tests.support.actions import get_audit_rows
from tests.support.agent import build_call_step
from tests.support.turns import create_queued_turn

CANCEL_1042 = build_call_step("preview_cancellation", numbers=["1042"])


def expire_leases(age_seconds=0):
    now = timezone.now()
    Turn.objects.update(lease_until=now, created_at=now - timedelta(seconds=age_seconds))


def test_turn_stops_after_four_model_rounds(agent, ada):
    turn = agent.say(ada, "hm", *[build_call_step("refund_everything")] * 9)
    assert (turn.status, turn.model_rounds, len(agent.script)) == ("failed", 4, 5)
    assert get_audit_rows("reason", "result", tool="turn") == [("budget_spent", "model_rounds")]
    assert render_reply(turn).shows_fallback_links


def test_turn_runs_five_of_fifty_calls_and_reports_the_limit(agent, ada):
    calls = [ToolCall("get_my_orders", {"numbers": [str(n)]}) for n in range(2000, 2049)]
    turn = agent.say(ada, "hm", Step((*CANCEL_1042.calls, *calls)))
    assert [call["error"] for call in turn.calls] == [""] * 5 + ["budget_spent"] * 45
    reply = render_reply(turn)
    assert "You can cancel order 1042" in reply.text
    assert "I had to stop there" in reply.text


def test_repeated_call_is_refused_and_ends_the_loop(agent, ada):
    repeated_step = replace(CANCEL_1042, needs_results=True)
    turn = agent.say(ada, "hm", repeated_step, repeated_step, repeated_step)
    assert [call["error"] for call in turn.calls] == ["", "repeated_call"]
    assert (turn.status, Card.objects.count()) == ("done", 1)


def test_turn_and_daily_token_limits_are_enforced(agent, ada, settings):
    settings.DAILY_TOKENS = settings.TURN_TOKENS + 100
    costly_step = replace(build_call_step("nothing"), usage=Usage(settings.TURN_TOKENS, 50))
    assert "I had to stop" in render_reply(agent.say(ada, "one", costly_step)).text
    assert "today's share" in render_reply(agent.say(ada, "two", costly_step)).text
    third = agent.say(ada, "three")
    assert (third.model_rounds, "within 24 hours" in render_reply(third).text) == (0, True)


def test_turn_past_its_time_limit_makes_no_model_request(agent, ada, settings):
    def exhaust_time_limit(context):
        settings.TURN_SECONDS = 0
        return build_call_step("nothing")

    agent.say(ada, "hm", exhaust_time_limit)
    assert get_audit_rows("result", tool="turn") == [("time",)]


def test_tool_timeout_is_an_audited_error(agent, ada, settings, login):
    settings.TOOL_SECONDS = 0.2
    blocker = login("superuser")

    def block_cards(context):
        blocker.execute("BEGIN; LOCK assistant_card IN SHARE MODE")
        return CANCEL_1042

    turn = agent.say(ada, "hm", block_cards)
    blocker.execute("ROLLBACK")
    assert get_audit_rows("decision", "reason") == [("error", "timed_out")]
    assert "was not done" in render_reply(turn).text
    assert not Card.objects.exists()


@pytest.mark.parametrize(
    ("failure", "expected_text"),
    [(ModelUnavailable(), "can't work that out"), (KeyError("secret"), "went wrong")],
)
def test_failed_turn_keeps_its_cards_and_reports_the_failure(agent, ada, failure, expected_text):
    turn = agent.say(ada, "hm", replace(CANCEL_1042, needs_results=True), failure)
    reply = render_reply(turn)
    assert (turn.status, len(reply.cards), reply.shows_fallback_links) == ("failed", 1, True)
    assert expected_text in reply.text
    assert "secret" not in reply.text


@pytest.mark.parametrize(
    ("state", "queue_length", "expected_text"),
    [("down", 0, "can't work"), ("loading", 0, "starting up"), ("ready", 20, "Too many people")],
)
def test_turn_fails_immediately_when_the_model_is_unavailable(
    agent, ada, state, queue_length, expected_text
):
    turn, token = create_queued_turn(agent, ada)
    health.report_state("model", state)
    for _ in range(queue_length):
        get_redis().lpush("model", "someone else's turn")
    with agent.as_writer():
        run_turn(str(turn.id), token, "quick")
    turn.refresh_from_db()
    assert turn.status == "failed"
    assert expected_text in render_reply(turn).text


def test_task_delivered_twice_runs_once(agent, ada):
    turn, token = create_queued_turn(agent, ada)
    agent.run([str(turn.id), token, "quick"])
    agent.run([str(turn.id), token, "quick"])
    task = agent.take()
    assert agent.take() is None

    def deliver_task_again(context):
        run_turn(*task)
        return CANCEL_1042

    agent.script = [deliver_task_again]
    agent.run(task)
    agent.run(task)
    assert (len(agent.contexts), Card.objects.count()) == (1, 1)


def test_sweep_requeues_a_turn_that_the_broker_lost(agent, ada):
    turn, _token = create_queued_turn(agent, ada)
    sweep_turns()
    assert agent.take() is None
    expire_leases()
    sweep_turns()
    agent.script = [CANCEL_1042]
    agent.work()
    turn.refresh_from_db()
    assert turn.status == "done"


def test_sweep_retries_an_abandoned_turn_once_and_then_fails_it(agent, ada):
    turn = send_message(conversation=start_conversation(ada.pk), text="hm")
    for _attempt in range(2):
        _id, token, queue = agent.take()
        with agent.as_writer():
            assert Lease.claim(turn.id, token, queue)
        expire_leases()
        sweep_turns()
    turn.refresh_from_db()
    assert (turn.status, agent.take()) == ("failed", None)
    assert "send your message again" in render_reply(turn).text


def test_unclaimed_turn_fails_at_its_deadline(agent, ada, settings):
    turn = send_message(conversation=start_conversation(ada.pk), text="hm")
    expire_leases(age_seconds=settings.TURN_WAIT_SECONDS + 1)
    sweep_turns()
    turn.refresh_from_db()
    assert "isn't running" in render_reply(turn).text


def test_extending_the_lease_does_not_extend_the_deadline(agent, ada, settings, login):
    turn, token = create_queued_turn(agent, ada)
    expire_leases(age_seconds=settings.TURN_SECONDS + 1)
    login("assistant_writer", token).execute(
        "UPDATE assistant_turn SET status = 'running', lease_until = now() + interval '1 year'"
    )
    sweep_turns()
    turn.refresh_from_db()
    assert turn.status == "failed"


def test_hand_over_suppresses_the_running_turn(agent, ada):
    conversation, web = start_conversation(ada.pk), connections["default"]

    def hand_over_during_turn(context):
        with agent.as_web(web):
            request_hand_over(conversation=conversation, actor=Actor("customer", ada.pk))
        return CANCEL_1042

    turn = agent.say(ada, "hm", hand_over_during_turn, conversation=conversation)
    later = agent.say(ada, "anyone?", conversation=conversation)
    assert (turn.status, render_reply(turn).text, render_reply(later).text) == ("done", "", "")
    assert not Card.objects.exists()
