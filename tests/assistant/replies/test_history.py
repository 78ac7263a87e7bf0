"""A reply is stored once, and does not change afterwards."""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest
from django.db import connection
from psycopg.errors import InsufficientPrivilege

from assistant.apps import store_replies_after_migrate
from assistant.models import Conversation, HelpArticle, Turn
from assistant.replies import history
from assistant.replies.history import load_reply, store_all_replies
from assistant.turns.send import start_conversation
from audit.writer import SYSTEM
from bookstore.models import Order
from reviews.privacy.erasure import erase_customer
from reviews.privacy.export import export_customer
from tests.support.turns import create_queued_turn


def test_reply_is_stored_without_a_reader_and_every_reader_gets_it(call_tool, client_of, ada):
    turn = call_tool(ada, "get_my_orders", numbers=["1047"])
    store_all_replies()
    Order.objects.filter(number="1047").update(status="shipped")
    client = client_of(ada)
    texts = [
        load_reply(turn).text,
        client.get(f"/chat/{turn.conversation_id}/").text,
        client.get(f"/api/v1/turns/{turn.id}/").json()["reply"],
        export_customer(customer_id=ada.pk, actor=SYSTEM)["assistant.Turn"][0]["reply"],
    ]
    assert ["being prepared" in text for text in texts] == [True] * 4


def test_card_shows_its_live_state_beside_the_stored_reply(call_tool, ada):
    turn = call_tool(ada, "preview_cancellation", numbers=["1042"])
    text = load_reply(turn).text
    turn.cards.update(status="dismissed")
    reply = load_reply(turn)
    assert (reply.text, reply.cards[0].state) == (text, "dismissed")


def test_concurrent_readers_store_a_reply_once(call_tool, ada, monkeypatch):
    turn_id, stored_ids = call_tool(ada, "get_my_orders").id, []
    monkeypatch.setattr(history, "_mark_repeat", lambda reply, turn, _: stored_ids.append(turn.id))

    def read_reply(turn):
        try:
            return load_reply(turn).text
        finally:
            connection.close()

    turns = [Turn.objects.get(id=turn_id) for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        assert len(set(pool.map(read_reply, turns))) == 1
    assert stored_ids == [turn_id]


def test_agent_worker_cannot_write_the_reply(agent, ada, login):
    _turn, token = create_queued_turn(agent, ada)
    with pytest.raises(InsufficientPrivilege):
        login("assistant_writer", token).execute("UPDATE assistant_turn SET reply = '{}'")


def test_repeated_answer_says_so_and_never_equals_the_previous_reply(get_reply, ada):
    conversation = start_conversation(ada.pk)
    replies = [get_reply(ada, "get_my_orders", conversation, numbers=["1047"]) for _ in range(4)]
    texts = [reply.text for reply in replies]
    assert all(text != previous for previous, text in pairwise(texts))
    assert texts[1].startswith("Nothing has changed")
    assert texts[0] in texts[1]
    assert [reply.shows_fallback_links for reply in replies] == [False, True, True, True]


def test_repeated_app_call_gets_the_same_answer(get_reply, ada):
    conversation = start_conversation(ada.pk, Conversation.Channel.MCP)
    assert len({get_reply(ada, "get_my_orders", conversation).text for _ in range(2)}) == 1


def test_migrate_stores_existing_replies_in_batches(ada, monkeypatch):
    monkeypatch.setattr(history, "BATCH_SIZE", 2)
    article = HelpArticle.objects.create(slug="a", language="en", title="A", body="We ship daily.")
    conversation = start_conversation(ada.pk)
    outcomes = [{"code": "help", "article": article.pk}, {"code": "orders", "orders": ["1047"]}]
    for _ in range(5):
        conversation.turns.create(customer_id=ada.pk, status="done", outcomes=outcomes)
    store_replies_after_migrate("default")
    HelpArticle.objects.update(body="We ship weekly.")
    (text,) = {load_reply(turn).text for turn in Turn.objects.all()}
    assert "We ship daily." in text
    assert text.endswith(": being prepared.")


def test_erasure_deletes_stored_replies(get_reply, ada):
    get_reply(ada, "get_my_orders")
    assert Turn.objects.filter(reply__isnull=False).exists()
    assert erase_customer(customer_id=ada.pk, actor=SYSTEM) == []
    assert not Turn.objects.exists()
