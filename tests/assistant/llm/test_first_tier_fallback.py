"""A turn that the model cannot finish ends as it would with no model."""

import pytest
from django.utils import timezone

from assistant.dialogue.steps import ModelUnavailable, Step, ToolCall
from assistant.models import Turn
from assistant.turns import health
from assistant.turns.send import send_message, start_conversation
from assistant.turns.sweep import sweep_turns
from assistant.web.health import NOTICES, get_service_state

UNCLEAR_MESSAGE = "blorp the frumious thing"


@pytest.fixture
def expected_outcomes(agent, ada, settings):
    settings.ROUTER, settings.MODEL_PROVIDER = True, "none"
    turn = agent.say(ada, UNCLEAR_MESSAGE)
    assert (turn.status, turn.tier) == ("done", "router")
    settings.MODEL_PROVIDER = "ollama"
    return turn.outcomes


def test_no_model_is_not_an_outage(db, settings):
    settings.MODEL_PROVIDER = "none"
    health.report_state("quick", "ready")
    assert get_service_state() == "none"
    assert "none" not in NOTICES


@pytest.mark.parametrize("look_up_count", [0, 1])
def test_model_failure_uses_the_first_tier(agent, ada, expected_outcomes, look_up_count):
    steps = [Step((ToolCall("get_my_orders", {}),), needs_results=True)] * look_up_count
    turn = agent.say(ada, UNCLEAR_MESSAGE, *steps, ModelUnavailable())
    assert not agent.script
    assert (turn.status, turn.tier, turn.outcomes) == ("done", "router", expected_outcomes)


@pytest.mark.parametrize(("status", "state"), [("running", "ready"), ("queued", "down")])
def test_lost_model_worker_uses_the_first_tier(agent, ada, expected_outcomes, status, state):
    turn = send_message(conversation=start_conversation(ada.pk), text=UNCLEAR_MESSAGE)
    agent.run(agent.take())
    lost_task = agent.take()
    assert lost_task[-1] == "model"
    Turn.objects.filter(id=turn.id).update(status=status, lease_until=timezone.now())
    health.report_state("model", state)

    sweep_turns()
    agent.run(lost_task)
    agent.work()

    turn.refresh_from_db()
    assert (turn.status, turn.tier, turn.outcomes) == ("done", "router", expected_outcomes)
    assert agent.contexts == []
