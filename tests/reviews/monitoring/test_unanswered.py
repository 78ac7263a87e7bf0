from datetime import timedelta

import pytest
from django.utils import timezone

from assistant.help import encoder
from assistant.help.demo import seed_articles
from assistant.models import Conversation, HelpArticle
from assistant.turns.ratings import rate_turn
from assistant.turns.send import start_conversation
from audit.writer import SYSTEM
from reviews.privacy.erasure import erase_customer
from reviews.privacy.retention import delete_old_chats
from tests.support.agent import build_call_step

DASHBOARD = "/admin/reviews/day/"


def create_question(user, text, code="no_help", chat=None, language="en"):
    chat = chat or start_conversation(user.pk)
    Conversation.objects.filter(pk=chat.pk).update(active_at=timezone.now())
    fields = {"status": "done", "outcomes": [{"code": code}], "language": language}
    return chat.turns.create(customer_id=user.pk, text=text, **fields)


@pytest.fixture
def list_groups(get_summarized_dashboard):
    def list_groups():
        groups = get_summarized_dashboard(questions="all")["question_groups"]
        return [(group.count, group.questions) for group in groups]

    return list_groups


def test_wordings_of_one_question_are_grouped(ada, list_groups):
    for text in ("Do you buy used books?", "do you BUY used books", "Can you buy my old used book"):
        create_question(ada, text)
    create_question(ada, "Is there parking?")
    for text in ("İmzalı kitap var mı?", "IMZALI KİTAPLAR VAR MI"):
        create_question(ada, text, language="tr")
    create_question(ada, "Where is my order?", "orders")

    groups = list_groups()

    assert [(count, len(questions)) for count, questions in groups] == [(3, 2), (2, 1), (1, 1)]
    assert groups[-1][1] == ["Is there parking?"]


@pytest.mark.parametrize(
    "question",
    ["Is there somewhere to park a bicycle?", "Who are you then?", "Do you sell bookmarks?"],
)
def test_added_answer_is_given_and_leaves_the_list(
    agent, ada, admin, client_of, get_summarized_dashboard, list_groups, monkeypatch, question
):
    """Without the encoder, whose similarity to the sample question would suffice."""
    monkeypatch.setattr(encoder, "is_installed", lambda: False)
    seed_articles()
    client = client_of(admin)
    turn = create_question(ada, question)
    [group] = get_summarized_dashboard()["question_groups"]

    initial = client.get(group.answer_url).context["adminform"].form.initial
    client.post(group.answer_url, {**initial, "body": "Ask at the till.", "published": "on"})

    again = agent.say(ada, question, build_call_step("search_help"), conversation=turn.conversation)
    assert "Ask at the till." in client_of(ada).get(f"/api/v1/turns/{again.id}/").text
    assert list_groups() == []


def test_draft_article_answers_nothing(ada, list_groups):
    create_question(ada, "Is there parking?")
    list_groups()

    HelpArticle.objects.create(slug="a", language="en", title="Is there parking?", published=False)

    assert list_groups() == [(1, ["Is there parking?"])]


def test_ignored_question_returns_only_when_asked_again(ada, admin, client_of, list_groups):
    turn = create_question(ada, "Is there parking?")
    list_groups()
    turn.refresh_from_db()

    client_of(admin).post(DASHBOARD, {"key": turn.question_key})
    create_question(ada, "Thanks", "thanks", turn.conversation)
    assert list_groups() == []

    create_question(ada, "Is there parking?", chat=turn.conversation)
    assert list_groups() == [(1, ["Is there parking?"])]
    assert client_of(admin).post(DASHBOARD, {"key": "\0"}).status_code == 400


def test_article_that_did_not_help_leaves_the_question_unanswered(ada, list_groups):
    turn = create_question(ada, "Do you ship to Mars?", "help")

    rate_turn(customer_id=ada.pk, turn_id=turn.id, rating="down")
    assert list_groups() == [(1, ["Do you ship to Mars?"])]

    rate_turn(customer_id=ada.pk, turn_id=turn.id, rating="up")
    assert list_groups() == []


def test_questions_are_masked_escaped_and_hidden_from_auditors(
    ada, admin, auditor, client_of, list_groups
):
    create_question(ada, "<b>Parking</b>? Write to ada@example.com", language="xx")
    list_groups()

    page = client_of(admin).get(DASHBOARD).text

    assert "&lt;b&gt;Parking" in page
    assert "example" not in page
    assert "Parking" not in client_of(auditor).get(DASHBOARD).text
    assert client_of(auditor).post(DASHBOARD, {"key": "parki"}).status_code == 403


def test_erasure_and_retention_remove_questions(ada, grace, list_groups, settings):
    create_question(ada, "Is there parking?")
    create_question(grace, "Do you buy used books?")
    assert len(list_groups()) == 2

    erase_customer(customer_id=ada.pk, actor=SYSTEM)
    assert list_groups() == [(1, ["Do you buy used books?"])]

    expired_at = timezone.now() - timedelta(days=settings.CHAT_RETENTION_DAYS + 1)
    Conversation.objects.update(active_at=expired_at)
    delete_old_chats()
    assert list_groups() == []
