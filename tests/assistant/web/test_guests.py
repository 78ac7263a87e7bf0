"""Visitors who chat without signing in."""

import re
import time
from datetime import timedelta
from urllib.parse import urlencode
from uuid import uuid4

import pytest
from django.contrib.auth.models import User
from django.contrib.sessions.models import Session
from django.test import Client
from django.utils import timezone

from assistant.models import Conversation, Turn
from assistant.turns.hand_over import MAX_GUEST_SUPPORT_MAILS, send_support_message
from audit.models import AuditEntry
from audit.writer import Actor
from bookstore.accounts import guests, magic_link_views, rate_limits
from bookstore.accounts.magic_links import build_emailed_link
from bookstore.accounts.tasks import send_sign_in_link
from bookstore.core.rate_limits import LimiterUnavailable
from bookstore.integrations.mail.rendering import render_mail
from bookstore.models import Customer, Mail
from reviews.privacy.retention import GUEST_RETENTION, delete_old_chats
from tests.assistant.web.pages import HTMX_HEADERS, extract_text
from tests.support.actions import create_card
from tests.support.agent import build_call_step
from tests.support.guests import create_guest_chat

QUESTION = "Where are my orders?"


def post_json(client, path, **body):
    return client.post(f"/api/v1/{path}", body, "application/json")


@pytest.fixture
def pending_chat(agent, users):
    """A guest's client, and a chat whose last turn asks the guest to sign in."""
    client, chat = create_guest_chat()
    agent.say(chat.customer, QUESTION, build_call_step("get_my_orders"), conversation=chat)
    return client, chat


@pytest.fixture
def request_link(monkeypatch):
    """Submit the chat's sign-in form, and return the URL in the resulting mail."""
    monkeypatch.setattr(
        magic_link_views, "enqueue_task", lambda _name, *arguments: send_sign_in_link(*arguments)
    )

    def submit_form(client, chat, email):
        form = {"email": email, "next": f"/chat/{chat.id}/resume/"}
        client.post("/accounts/email/", form, headers=HTMX_HEADERS)
        body = render_mail(Mail.objects.filter(template="sign_in").latest("id")).body
        return re.search(r"/accounts/link/\S+", body)[0]

    return submit_form


def test_page_views_create_no_rows(client, db):
    assert "How can we help?" in extract_text(client.get("/"))
    for resource in ("conversations", "cards"):
        assert client.get(f"/api/v1/{resource}/").json()["results"] == []
    assert [model.objects.count() for model in (User, Conversation, Session)] == [0, 0, 0]


def test_first_message_creates_an_inactive_guest(client, db):
    page = client.post("/chat/start/", {"text": "Do you ship abroad?"}, follow=True)
    turn = Turn.objects.get()
    assert "Do you ship abroad?" in extract_text(page) and turn.is_guest
    assert (turn.customer.user.is_active, turn.customer.user.email) == (False, "")
    assert client.get("/").url == f"/chat/{turn.conversation_id}/"


def test_invalid_first_message_is_kept_and_creates_no_guest(client, db):
    response = client.post("/chat/start/", {"text": "x" * 2001})
    assert response.status_code == 400 and "x" * 2001 in response.text
    assert not Customer.objects.exists()


def test_guest_posts_need_the_csrf_token(db):
    client = Client(enforce_csrf_checks=True)
    assert post_json(client, "conversations/").status_code == 403
    headers = {"X-CSRFToken": client.get("/").cookies["csrftoken"].value}
    assert "CSRF" in post_json(client, "conversations/").json()["detail"]
    assert client.post("/chat/start/", {"text": "hello"}).status_code == 403
    chat = client.post("/api/v1/conversations/", {}, "application/json", headers=headers).json()
    assert post_json(client, f"conversations/{chat['id']}/hand-over/").status_code == 403


def test_guest_has_access_only_to_its_own_chats(ada):
    (client, _chat), (_other, other_chat) = create_guest_chat(), create_guest_chat()
    for path in ("/orders/", "/accounts/apps/", f"/chat/{other_chat.id}/", f"/cards/{uuid4()}/"):
        assert client.get(path).url == f"/accounts/login/?next={path}"
    for resource in ("reviews", "orders", "order-facts"):
        assert client.get(f"/api/v1/{resource}/").status_code in (401, 403)
    assert client.get(f"/api/v1/conversations/{other_chat.id}/").status_code == 404
    assert post_json(client, f"cards/{create_card(ada, 1042).id}/confirm/").status_code == 404
    assert post_json(client, "cards/", order="1042").status_code == 404


def test_order_question_offers_the_same_link_form_for_any_address(pending_chat, ada):
    client, chat = pending_chat
    assert f'value="/chat/{chat.id}/resume/"' in client.get(f"/chat/{chat.id}/").text
    texts = {
        extract_text(client.post("/accounts/email/", {"email": email}, headers=HTMX_HEADERS))
        .replace(email, "")
        for email in (ada.email, "nobody@example.com")
    }  # fmt: skip
    assert len(texts) == 1 and "a link is on its way" in texts.pop()
    invalid = client.post("/accounts/email/", {"email": "ada@"}, headers=HTMX_HEADERS)
    assert invalid.status_code == 400 and 'value="ada@"' in invalid.text


def test_link_in_the_same_browser_resends_the_pending_request(pending_chat, request_link, ada):
    client, chat = pending_chat
    page = client.post(request_link(client, chat, ada.email), follow=True)
    assert page.redirect_chain[-1][0] == f"/chat/{chat.id}/"
    assert "E-mail me a link" not in page.text
    turns = chat.turns.order_by("created_at").values_list("text", "customer", "is_guest")
    assert list(turns) == [(QUESTION, ada.pk, True), (QUESTION, ada.pk, False)]
    assert not User.objects.filter(pk=chat.customer_id).exists()
    assert AuditEntry.objects.get(tool="transfer_chats").customer_id == ada.pk


def test_link_in_another_browser_transfers_nothing(pending_chat, request_link, ada):
    client, chat = pending_chat
    page = Client().post(request_link(client, chat, ada.email), follow=True)
    assert "began in another browser" in extract_text(page)
    assert not Turn.objects.filter(customer=ada.pk).exists()
    assert client.get("/orders/").status_code == 302
    assert client.get("/").url == f"/chat/{chat.id}/"


def test_link_that_the_guest_did_not_request_transfers_nothing(pending_chat, request_link, grace):
    client, chat = pending_chat
    request_link(client, chat, grace.email)
    details = {"expires": str(int(time.time()) + 60), "nonce": "n" * 16}
    link = build_emailed_link(grace.email, details | {"next": f"/chat/{chat.id}/resume/"})
    assert client.post(link).status_code == 302
    assert not Turn.objects.filter(customer=grace.pk).exists()


@pytest.mark.parametrize("is_from_chat", [True, False])
def test_password_sign_in_transfers_only_if_it_began_in_the_chat(pending_chat, ada, is_from_chat):
    client, chat = pending_chat
    ada.set_password("right")
    ada.save()
    query = urlencode({"next": f"/chat/{chat.id}/resume/" if is_from_chat else "/"})
    client.post(f"/accounts/login/?{query}", {"username": "ada", "password": "right"})
    assert Conversation.objects.filter(id=chat.id, customer=ada.pk).exists() == is_from_chat
    assert guests.GUEST_ID_KEY not in client.session


def test_hand_over_card_needs_no_address(agent, db):
    client, chat = create_guest_chat()
    agent.say(chat.customer, "A person", build_call_step("ask_human"), conversation=chat)
    (card,) = client.get("/api/v1/cards/").json()["results"]
    assert post_json(client, f"cards/{card['id']}/confirm/").json() == {"outcome": "handed_over"}


def test_contact_address_is_unverified_and_gets_only_supports_text(client_of, support, ada):
    client, chat = create_guest_chat()
    post_json(client, f"conversations/{chat.id}/hand-over/", email="first@example.com")
    post_json(client, f"conversations/{chat.id}/messages/", text="guest's text")
    assert client.post(f"/chat/{chat.id}/contact/", {"email": "a@"}).status_code == 400
    assert Customer.objects.get(is_guest=True).contact_email == "first@example.com"
    client.post(f"/chat/{chat.id}/contact/", {"email": ada.email})
    assert not Mail.objects.filter(to_support=False).exists()

    page = extract_text(client_of(support).get(f"/admin/assistant/conversation/{chat.id}/change/"))
    assert f"{ada.email} unverified" in page and "1042" not in page
    for text in ("First answer", "Second answer"):
        send_support_message(conversation=chat, text=text, actor=Actor("staff", support.pk))
        message = render_mail(Mail.objects.latest("id"))
        assert message.to == [ada.email] and text in message.body
        assert "guest's text" not in message.body


def test_guests_cause_a_bounded_number_of_support_mails(db):
    for _ in range(MAX_GUEST_SUPPORT_MAILS + 1):
        Client().post("/chat/start/", {"hand_over": ""})
    assert Conversation.objects.filter(state="waiting").count() == MAX_GUEST_SUPPORT_MAILS + 1
    assert Mail.objects.count() == MAX_GUEST_SUPPORT_MAILS


@pytest.mark.parametrize("event", list(guests.RATES))
def test_limits_apply_per_visitor_and_in_total(event, client_of, ada, monkeypatch):
    visitors = [create_guest_chat(f"192.0.2.{index}") for index in range(3)]
    monkeypatch.setitem(guests.RATES, event, ("1/d", "2/d"))

    def post_request(client, chat):
        path = f"conversations/{chat.id}/messages/" if event == "messages" else "conversations/"
        return post_json(client, path, text="hello").status_code

    statuses = [post_request(*visitors[index]) for index in (0, 0, 1, 2)]
    assert [status == 429 for status in statuses] == [False, True, False, True]
    assert post_request(client_of(ada), Conversation.objects.create(customer_id=ada.pk)) < 300


def test_guests_are_refused_while_the_limiter_is_down(client, db, monkeypatch):
    def raise_unavailable(*_arguments, **_options):
        raise LimiterUnavailable

    monkeypatch.setattr(rate_limits, "get_retry_after", raise_unavailable)
    response = client.post("/chat/start/", {"text": "my draft"})
    assert response.status_code == 429 and "my draft" in response.text


def test_guests_share_one_queue_position_and_one_daily_budget(client_of, ada, settings):
    def get_new_turn_budget():
        Client().post("/chat/start/", {"text": "hello"})
        return Turn.objects.latest("created_at").token_budget

    assert [get_new_turn_budget(), get_new_turn_budget()] == [settings.TURN_TOKENS, 0]
    Turn.objects.update(status="done", prompt_tokens=settings.DAILY_TOKENS // 2 + 1)
    assert get_new_turn_budget() == 0
    chat = Conversation.objects.create(customer_id=ada.pk)
    post_json(client_of(ada), f"conversations/{chat.id}/messages/", text="hello")
    assert chat.turns.get().token_budget == settings.TURN_TOKENS


def test_idle_guest_expires_with_its_rows(ada, settings):
    settings.CHAT_RETENTION_DAYS = 0
    (client, idle), (_client, active) = create_guest_chat(), create_guest_chat()
    post_json(client, f"conversations/{idle.id}/messages/", text="hello")
    post_json(client, f"conversations/{idle.id}/hand-over/", email="guest@example.com")
    expired_at = timezone.now() - GUEST_RETENTION - timedelta(minutes=1)
    User.objects.update(date_joined=expired_at)
    Conversation.objects.filter(id=idle.id).update(active_at=expired_at)
    delete_old_chats()
    remaining = User.objects.filter(pk__in=[ada.pk, idle.customer_id, active.customer_id])
    assert {user.pk for user in remaining} == {ada.pk, active.customer_id}
    assert client.get("/").status_code == 200


def test_staff_lists_omit_guests(client_of, admin):
    _client, chat = create_guest_chat()
    for path in ("/admin/bookstore/customer/", "/admin/auth/user/?stage=all"):
        listed = {row.pk for row in client_of(admin).get(path).context["cl"].result_list}
        assert listed and chat.customer_id not in listed
