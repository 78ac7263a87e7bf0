import re
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from assistant.dialogue.steps import ModelUnavailable
from assistant.models import Card, Conversation, HelpArticle, Switch, Turn
from assistant.turns import health
from assistant.turns.hand_over import request_hand_over, send_support_message
from assistant.turns.send import start_conversation
from assistant.web.timeline import TURNS_SHOWN
from audit.writer import Actor
from bookstore.models import Review
from bookstore.orders.services.decisions import decline_review
from tests.assistant.web.pages import HTMX_HEADERS, OpenPage, extract_text, get_chat_url
from tests.support.actions import as_staff, click_card
from tests.support.agent import build_call_step


@pytest.fixture
def chat(ada):
    return start_conversation(ada.pk)


@pytest.fixture
def post_message(client_of, ada, chat):
    client = client_of(ada)

    def post_message(text, headers=HTMX_HEADERS, **fields):
        return client.post(f"/chat/{chat.id}/send/", {"text": text, **fields}, headers=headers)

    return post_message


def create_turn(chat, text="hi", **fields):
    fields = {"status": "done", "outcomes": [{"code": "greeting"}], **fields}
    return chat.turns.create(customer_id=chat.customer_id, text=text, **fields)


def test_home_opens_the_customers_latest_chat_and_not_a_connected_apps(client_of, ada):
    first = client_of(ada).get("/").url
    start_conversation(ada.pk, Conversation.Channel.MCP)
    assert client_of(ada).get("/").url == first
    assert "I want to cancel an order" in extract_text(client_of(ada).get(first))


def test_a_connected_apps_chat_is_listed_once_it_goes_to_a_person(client_of, ada):
    apps = start_conversation(ada.pk, Conversation.Channel.MCP)
    assert str(apps.id) not in client_of(ada).get("/chat/").text
    request_hand_over(conversation=apps, actor=Actor("customer", ada.pk))
    assert str(apps.id) in client_of(ada).get("/chat/").text


def test_new_chat_reuses_an_empty_one(client_of, ada, chat):
    assert client_of(ada).post("/chat/new/").url == f"/chat/{chat.id}/"
    create_turn(chat, "my first words")
    assert client_of(ada).post("/chat/new/").url != f"/chat/{chat.id}/"
    assert "my first words" in extract_text(client_of(ada).get("/chat/"))


def test_only_customers_have_access(client, client_of, support):
    assert client.get("/orders/").url == "/accounts/login/?next=/orders/"
    assert client.post("/chat/new/", headers=HTMX_HEADERS).status_code == 401
    assert "event: signed-out" in client.get("/orders/events/").text
    assert client_of(support).get("/").url == "/admin/"
    assert client_of(support).get("/orders/").status_code == 403


@pytest.mark.parametrize("path", ["", "events/", "before/{}/", "send/", "hand-over/", "hand-back/"])
def test_a_chat_is_accessible_only_to_its_owner(client_of, ada, grace, chat, path):
    url = f"/chat/{chat.id}/" + path.format(create_turn(chat).id)
    method = "post" if path.startswith(("send", "hand")) else "get"
    assert getattr(client_of(grace), method)(url, {"text": "hi"}).status_code == 404
    assert getattr(client_of(ada), method)(url, {"text": "hi"}).status_code in (200, 302)


@pytest.mark.parametrize(
    ("text", "expected"),
    [("  ", "Type a message"), ("x" * 2001, "up to 2000"), ("a\0b", "can't be stored")],
    ids=["empty", "long", "nul"],
)
def test_an_invalid_message_is_refused_and_kept(post_message, text, expected):
    htmx_response, page_response = post_message(text), post_message(text, headers={})
    assert (htmx_response.status_code, page_response.status_code) == (400, 400)
    assert expected in htmx_response.text
    assert expected in extract_text(page_response)
    assert f">{text}</textarea>" in page_response.text
    assert not Turn.objects.exists()


@pytest.mark.parametrize(
    "fields",
    [
        {"tool": "cancel_now"},
        {"tool": "start_return", "text": "1043"},
        {"key": "k" * 33},
        {"key": "\0"},
    ],
)
def test_a_tampered_form_is_refused(post_message, fields):
    assert post_message(**{"text": "1042", **fields}).status_code == 400


def test_one_message_at_a_time_but_a_repeat_is_harmless(post_message):
    assert [post_message("hi", key=key).status_code for key in "aab"] == [204, 204, 409]
    assert Turn.objects.count() == 1


def test_a_rate_limited_message_gets_retry_after(post_message, settings):
    settings.MESSAGE_RATE = "1/d"
    Switch.objects.create(name=Switch.ASSISTANT, on=False)
    assert post_message("one").status_code == 204
    refused = post_message("two")
    assert refused.status_code == 429
    assert f"{refused['Retry-After']} seconds" in refused.text


def test_html_in_user_text_is_escaped(agent, client_of, ada, make_order):
    make_order(ada, books={"<img src=x>": 100})
    turn = agent.say(
        ada, "<b>cancel</b>", build_call_step("preview_cancellation", numbers=["5001"])
    )
    for path in (get_chat_url(turn), "/orders/", "/chat/"):
        html = client_of(ada).get(path).text
        assert "&lt;" in html
        assert "<b>" not in html and "<img src=x" not in html


def test_which_order_is_answered_with_a_button_and_no_model(
    agent, client_of, ada, chat, post_message
):
    turn = agent.say(
        ada, "hm", build_call_step("preview_cancellation", which="unclear"), conversation=chat
    )
    html = client_of(ada).get(get_chat_url(turn)).text
    assert 'name="tool" value="preview_cancellation"' in html
    assert 'name="text" value="1044">1044 · Clean Code<' in html

    post_message("1044", tool="preview_cancellation")
    agent.work()
    assert Card.objects.get().order.number == "1044"


def test_a_failed_turn_offers_retry_orders_and_hand_over(agent, client_of, ada):
    turn = agent.say(ada, "hm", ModelUnavailable())
    assert "Try again My orders Talk to a person" in extract_text(
        client_of(ada).get(get_chat_url(turn))
    )


def test_a_rephrased_answer_is_labelled_and_precedes_its_source(client_of, ada, chat, settings):
    article = HelpArticle.objects.create(slug="a", language="en", title="Post", body="Daily.")
    outcomes = [{"code": "help", "article": article.pk, "worded": "Soon"}]
    turn = create_turn(chat, outcomes=outcomes)
    assert "Soon" not in extract_text(client_of(ada).get(get_chat_url(turn)))

    settings.WORD_HELP_ANSWERS = True
    page = client_of(ada).get(get_chat_url(create_turn(chat, outcomes=outcomes)))
    assert "Written by AI from the article below Soon Daily. Post" in extract_text(page)
    assert 'href="/help/en/a/"' in page.text


def test_the_page_says_what_state_the_assistant_is_in(client_of, ada):
    assert "isn't running" in extract_text(client_of(ada).get("/", follow=True))
    page = OpenPage(client_of(ada), "/")
    health.report_state("quick", "ready")
    assert "only handle short" in page.poll_text()
    health.report_state("model", "loading")
    assert "still starting up" in page.poll_text()
    health.report_state("model", "ready")
    assert page.poll_changes() == {"chat-status": ""}
    Switch.objects.create(name=Switch.ASSISTANT, on=False)
    assert "switched off" in page.poll_text()


def test_a_turn_for_the_model_shows_its_queue_position(client_of, ada, grace, chat):
    page = OpenPage(client_of(ada), "/")
    waiting = {"status": "queued", "queue": "model"}
    start = timezone.now() - timedelta(seconds=10)
    ahead = create_turn(start_conversation(grace.pk), **waiting, created_at=start)
    create_turn(chat, **waiting, created_at=start + timedelta(seconds=1))
    assert "number 2 in line" in page.poll_text()
    Turn.objects.filter(id=ahead.id).update(status="running")
    assert "next in line" in page.poll_text()


def test_only_what_changed_is_sent(agent, client_of, ada):
    turn = agent.say(ada, "all", build_call_step("preview_cancellation", which="all"))
    page = OpenPage(client_of(ada), get_chat_url(turn))
    assert page.poll_changes() == {}

    click_card(ada, Card.objects.get(order__number="1042"))
    (sent,) = page.poll_changes().values()
    assert "Order 1042 Cancelled" in sent


def test_a_turn_takes_a_constant_number_of_queries_in_a_long_chat(
    agent, client_of, ada, chat, settings
):
    settings.CARD_MAKING_RATE = "100/h"

    def count_render_queries():
        page = OpenPage(client_of(ada), "/")
        agent.say(
            ada, "all", build_call_step("preview_cancellation", which="all"), conversation=chat
        )
        with CaptureQueriesContext(connection) as queries:
            assert "Cancel order" in page.poll_text()
        return len(queries)

    short = count_render_queries()
    for _ in range(2 * TURNS_SHOWN):
        create_turn(chat, outcomes=[{"code": "orders", "orders": ["1042"]}])
    assert count_render_queries() == short


def test_earlier_messages_are_all_reached_once(client_of, ada, chat):
    texts = [create_turn(chat, f"message {n}.").text for n in range(2 * TURNS_SHOWN + 3)]
    client, found = client_of(ada), []
    path = f"/chat/{chat.id}/"
    while path:
        html = client.get(path, headers=HTMX_HEADERS).text
        found[:0] = re.findall(r'own lines">(message \d+\.)', html)
        path = "".join(re.findall(r'hx-get="([^"]+)"', html))
    assert found == texts


def test_a_hand_over_is_seen_live_and_the_customer_can_go_back(client_of, ada, support, chat):
    client = client_of(ada)
    page = OpenPage(client, "/")
    client.post(f"/chat/{chat.id}/hand-over/", headers=HTMX_HEADERS)
    assert "Waiting for a person Back to the assistant" in page.poll_text()
    send_support_message(conversation=chat, text="Hello from the desk", actor=as_staff(support))
    assert "Hello from the desk" in page.poll_text()
    client.post(f"/chat/{chat.id}/hand-back/", headers=HTMX_HEADERS)
    assert "You are back with the assistant." in page.poll_text()


def test_a_decision_gives_its_reason_but_not_the_internal_note(agent, client_of, ada, support):
    turn = agent.say(ada, "1045", build_call_step("preview_cancellation", numbers=["1045"]))
    click_card(ada, Card.objects.get())
    page = OpenPage(client_of(ada), get_chat_url(turn))
    decline_review(
        review=Review.objects.get(), reason="It is packed.", note="Hmm", actor=as_staff(support)
    )
    text = page.poll_text()
    assert "Support declined your request" in text
    assert "It is packed." in text
    assert "Hmm" not in text
