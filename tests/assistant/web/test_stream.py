"""The event stream of the real web process."""

from contextlib import ExitStack

import httpx
import pytest
from django.conf import settings

from assistant.turns.hand_over import hand_back, request_hand_over
from assistant.turns.send import send_message, start_conversation
from assistant.web.events import POLL_INTERVAL
from audit.writer import Actor
from bookstore.core.cache import get_redis

# More than the web process has database connections.
CHATS = 20


@pytest.fixture(scope="module")
def web(running, django_db_setup):
    with running("web") as stack:
        yield stack.url


@pytest.fixture
def chat(ada):
    return start_conversation(ada.pk)


@pytest.fixture
def signed_in_client(client_of, ada):
    return client_of(ada)


@pytest.fixture
def open_stream(web, signed_in_client, chat):
    cookies = {
        name: signed_in_client.cookies[name].value for name in [settings.SESSION_COOKIE_NAME]
    }
    # Too short for a stream that was not woken to poll by itself.
    client = httpx.Client(base_url=web, cookies=cookies, timeout=POLL_INTERVAL - 2, trust_env=False)
    with client, ExitStack() as streams:

        def open_stream():
            response = streams.enter_context(client.stream("GET", f"/chat/{chat.id}/events/"))
            lines = response.iter_lines()
            wait_for_text("chat-status", lines)
            return lines

        yield open_stream


def wait_for_text(text, lines):
    assert any(text in line for line in lines)


def test_many_chats_share_one_subscription_and_hold_no_connection(open_stream, ada, chat):
    streams = [open_stream() for _ in range(CHATS)]
    request_hand_over(conversation=chat, actor=Actor("customer", ada.pk))
    for lines in streams:
        wait_for_text("Waiting for a person", lines)
    assert len(get_redis().client_list(_type="pubsub")) == 1


def test_a_stream_catches_up_after_losing_its_subscription(open_stream, ada, chat):
    lines, actor = open_stream(), Actor("customer", ada.pk)
    request_hand_over(conversation=chat, actor=actor)
    wait_for_text("Waiting for a person", lines)
    get_redis().client_kill_filter(_type="pubsub")
    hand_back(conversation=chat, actor=actor)
    wait_for_text("You are back with the assistant", lines)


def test_signing_out_ends_an_open_stream(open_stream, signed_in_client, ada, chat):
    lines = open_stream()
    signed_in_client.logout()
    request_hand_over(conversation=chat, actor=Actor("customer", ada.pk))
    rest = "".join(lines)
    assert "event: signed-out" in rest and "Waiting for a person" not in rest


def test_a_stream_shows_a_slow_turn_and_then_its_reply(open_stream, agent, settings, chat):
    lines, settings.ROUTER = open_stream(), True
    send_message(conversation=chat, text="Please cancel order 1042.")
    wait_for_text("Working on it", lines)
    agent.work()
    wait_for_text("Cancel order", lines)
