from datetime import datetime, timedelta

import pytest
from django.urls import reverse
from django.utils import timezone

from assistant.models import Message
from assistant.turns.hand_over import hand_back, request_hand_over, send_support_message
from assistant.turns.send import send_message, start_conversation
from audit.writer import Actor
from bookstore.core.opening_hours import parse_opening_hours
from bookstore.models import Mail
from reviews.desk.tasks import send_reminders
from tests.support.actions import as_staff, expect_refusal, get_audit_rows

INBOX = "/admin/assistant/conversation/"


def get_customer_actor(chat):
    return Actor("customer", chat.customer_id)


def create_handed_over_chat(customer):
    chat = start_conversation(customer.pk)
    request_hand_over(conversation=chat, actor=get_customer_actor(chat))
    return chat


@pytest.fixture
def chat(ada):
    return create_handed_over_chat(ada)


@pytest.fixture
def post_step(chat, support, client_of):
    def post_step(step, text=""):
        url = reverse("admin:assistant_conversation_change", args=[chat.pk])
        response = client_of(support).post(url, {"step": step, "text": text})
        chat.refresh_from_db()
        return response

    return post_step


@pytest.fixture
def zero_timeout(settings):
    settings.CHAT_UNANSWERED_AFTER = timedelta(0)


def get_message_kinds():
    return list(Message.objects.order_by("id").values_list("kind", flat=True))


def get_mail_templates():
    return list(Mail.objects.order_by("id").values_list("template", flat=True))


def test_inbox_lists_longest_wait_first(chat, ada, grace, support, client_of):
    def list_chats():
        return list(client_of(support).get(INBOX).context["cl"].result_list)

    grace_chat = create_handed_over_chat(grace)
    start_conversation(ada.pk)
    assert list_chats() == [chat, grace_chat]

    send_support_message(conversation=chat, text="Hello", actor=as_staff(support))
    assert list_chats() == [grace_chat, chat]

    send_support_message(conversation=grace_chat, text="Hello", actor=as_staff(support))
    send_message(conversation=chat, text="Hello again")
    assert list_chats() == [chat, grace_chat]


def test_the_assistant_is_silent_until_the_agent_hands_back(chat, post_step, ada, agent, client_of):
    post_step("answer", "How can I help?")
    send_message(conversation=chat, text="Cancel all my orders")
    assert agent.take() is None
    assert "How can I help?" in client_of(ada).get(f"/api/v1/conversations/{chat.pk}/").text

    post_step("hand_back", "Goodbye.")

    assert get_message_kinds() == ["handed_over", "support", "support", "handed_back"]
    send_message(conversation=chat, text="Where is 1042?")
    assert agent.take()


def test_answer_is_audited_with_length_and_no_text(chat, post_step):
    post_step("answer", "Secret")

    [(arguments,)] = get_audit_rows("arguments", tool="answer_conversation")
    assert arguments == {"conversation": str(chat.pk), "length": 6}


def test_answer_after_hand_back_is_refused_and_draft_is_kept(chat, post_step):
    hand_back(conversation=chat, actor=get_customer_actor(chat))

    response = post_step("answer", "A long and careful answer")

    assert (response.status_code, get_message_kinds()) == (409, ["handed_over", "handed_back"])
    assert "A long and careful answer</textarea>" in response.text


@pytest.mark.parametrize("text", [" ", "x" * 2001, "a\0b"], ids=["blank", "long", "nul"])
def test_a_bad_answer_is_refused(post_step, text):
    assert (post_step("answer", text).status_code, get_message_kinds()) == (409, ["handed_over"])


def test_only_support_answers_and_never_to_themselves(chat, grace, auditor, support):
    for actor in (get_customer_actor(chat), Actor("customer", grace.pk), as_staff(auditor)):
        with expect_refusal("not_support"):
            send_support_message(conversation=chat, text="Refunded!", actor=actor)
    support.email = "ada@example.com"
    support.save()
    with expect_refusal("own_conversation"):
        send_support_message(conversation=chat, text="Refunded!", actor=as_staff(support))


def test_customer_is_not_notified_before_timeout(chat, post_step):
    send_reminders()
    post_step("answer", "Hello")

    assert (get_message_kinds(), get_mail_templates()) == (
        ["handed_over", "support"],
        ["chat_waiting"],
    )


def test_timeout_notifies_customer_once_and_mails_the_answer(
    chat, post_step, zero_timeout, settings
):
    send_reminders()
    send_reminders()
    settings.CHAT_UNANSWERED_AFTER = timedelta(hours=1)
    post_step("answer", "Sorry for the wait.")
    post_step("answer", "How can I help?")

    assert get_message_kinds() == ["handed_over", "unanswered", "support", "support"]
    assert get_mail_templates() == ["chat_waiting", "chat_overdue", "chat_answered"]


def test_timeout_also_applies_after_first_answer(chat, post_step, zero_timeout):
    post_step("answer", "Hello")
    send_reminders()
    assert get_message_kinds()[-1] == "support"

    send_message(conversation=chat, text="Are you there?")
    send_reminders()

    assert get_message_kinds()[-1] == "unanswered"


def test_repeated_hand_over_mails_support_once(chat):
    for _ in range(3):
        hand_back(conversation=chat, actor=get_customer_actor(chat))
        request_hand_over(conversation=chat, actor=get_customer_actor(chat))

    assert get_mail_templates() == ["chat_waiting"]


def test_transcript_poll_returns_only_changes_and_escapes_html(chat, support, client_of):
    client, poll_url = client_of(support), f"{INBOX}{chat.pk}/news/"
    seen = {"seen": client.get(poll_url).context["version"]}
    assert client.get(poll_url, seen).status_code == 204

    send_message(conversation=chat, text="<b>Hello</b>")

    assert "&lt;b&gt;Hello&lt;/b&gt;" in client.get(poll_url, seen).text


def test_transcript_poll_shows_who_holds_the_chat(chat, support, support2, client_of):
    client, poll_url = client_of(support), f"{INBOX}{chat.pk}/news/"
    assert "Nobody has answered yet" in client.get(poll_url).text

    send_support_message(conversation=chat, text="Hello", actor=as_staff(support2))
    assert "support2 is in this chat" in client.get(poll_url).text

    send_support_message(conversation=chat, text="Hello", actor=as_staff(support))
    assert "You are in this chat" in client.get(poll_url).text


def test_expired_session_keeps_the_answer_and_says_so(chat, client):
    response = client.post(f"{INBOX}{chat.pk}/change/", {"step": "answer", "text": "A <long> one"})

    assert (response.status_code, get_message_kinds()) == (403, ["handed_over"])
    assert "Your session has expired" in response.text
    assert "A &lt;long&gt; one</textarea>" in response.text
    assert "Ada" not in response.text


def test_saved_reply_is_offered_to_every_agent(chat, support, support2, client_of):
    url = "/admin/assistant/savedreply/add/"
    client_of(support).post(url, {"title": "Delay", "text": 'We are "sorry".'})
    too_long = client_of(support).post(url, {"title": "Long", "text": "x" * 2001})

    page = client_of(support2).get(f"{INBOX}{chat.pk}/change/").text

    assert 'value="We are &quot;sorry&quot;.">Delay</button>' in page
    assert list(too_long.context["adminform"].form.errors) == ["text"]


@pytest.fixture
def set_time(monkeypatch, settings):
    """Support opens on weekdays. The times are in January 2099, whose 9th is a Friday."""
    settings.OPENING_HOURS = parse_opening_hours("Mon-Fri 09:00-18:00")

    def set_time(day, hour, minute=0):
        now = datetime(2099, 1, day, hour, minute, tzinfo=timezone.get_default_timezone())
        monkeypatch.setattr(timezone, "now", lambda: now)

    return set_time


def test_customer_is_told_the_opening_time_and_waits_from_then(set_time, ada, client_of):
    set_time(9, 20)
    chat = create_handed_over_chat(ada)
    client = client_of(ada)
    assert "Monday, 12 January at 09:00 (UTC+03)" in client.get(f"/chat/{chat.pk}/").text
    [notice] = client.get(f"/api/v1/conversations/{chat.pk}/").json()["from_support"]
    assert notice["opens_at"] == "2099-01-12T09:00:00+03:00"

    for moment in ((9, 21), (11, 12), (12, 9, 4)):
        set_time(*moment)
        send_reminders()
    assert (get_message_kinds(), get_mail_templates()) == (["handed_over"], ["chat_waiting"])

    set_time(12, 9, 6)
    send_reminders()
    send_reminders()
    assert get_message_kinds() == ["handed_over", "unanswered"]
    assert get_mail_templates() == ["chat_waiting", "chat_overdue"]


def test_customer_who_still_waits_at_closing_time_is_told_once(set_time, ada):
    set_time(9, 17, 58)
    chat = create_handed_over_chat(ada)

    for minute in (4, 30):
        set_time(9, 18, minute)
        send_reminders()

    first, second = (message.notice for message in chat.messages.order_by("id"))
    assert first.startswith("You are in line")
    assert second.startswith("Support is closed now")
    assert get_mail_templates() == ["chat_waiting"]
