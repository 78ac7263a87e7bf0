from uuid import uuid4

import pytest

from assistant.models import Turn
from tests.support.actions import ADDRESS, create_card, get_order
from tests.support.agent import build_call_step


@pytest.fixture
def api(client_of):
    def build_caller(user):
        client = client_of(user)

        def call_api(path, body=None, **headers):
            if body is None:
                return client.get(f"/api/v1/{path}")
            return client.post(f"/api/v1/{path}", body, "application/json", headers=headers)

        return call_api

    return build_caller


@pytest.fixture
def messages_path(api, ada):
    return f"conversations/{api(ada)('conversations/', {}).json()['id']}/messages/"


def test_a_message_becomes_a_turn_with_a_reply_and_cards(api, ada, agent, messages_path):
    call_api = api(ada)
    sent = call_api(messages_path, {"text": "cancel 1042"})
    turn = f"turns/{sent.json()['turn']}/"
    assert (sent.status_code, call_api(turn).json()["status"]) == (202, "queued")

    agent.script = [build_call_step("preview_cancellation", numbers=["1042"])]
    agent.work()
    finished_turn = call_api(turn).json()
    (card,) = finished_turn["cards"]
    assert (finished_turn["status"], card["order"], card["amount"]) == (
        "done",
        "1042",
        "650.00",
    )
    assert card["books"][0]["title"] == "Refactoring"
    assert call_api("cards/").json()["results"] == [card]
    assert call_api(messages_path).json()["results"] == [finished_turn]

    assert call_api(f"cards/{card['id']}/confirm/", {}).json() == {"outcome": "cancelled"}
    repeated = call_api(f"cards/{card['id']}/confirm/", {})
    assert (repeated.status_code, repeated.json()["code"]) == (409, "used")


def test_a_hand_over_card_has_no_order(api, ada, agent):
    agent.say(ada, "hm", build_call_step("ask_human"))
    (card,) = api(ada)("cards/").json()["results"]
    assert (card["kind"], card["order"]) == ("hand_over", None)


def test_a_repeated_key_gives_the_same_turn_and_a_second_message_must_wait(api, ada, messages_path):
    call_api, key = api(ada), {"Idempotency-Key": "k"}
    first, second = (call_api(messages_path, {"text": "hi"}, **key).json() for _ in range(2))
    assert first == second
    assert call_api(messages_path, {"text": "other"}, **key).json()["code"] == "key_reused"
    busy = call_api(messages_path, {"text": "hi"})
    assert (busy.status_code, busy.json()["code"]) == (409, "turn_running")
    assert Turn.objects.count() == 1


@pytest.mark.parametrize(
    "body",
    [
        {},
        {"text": " "},
        {"text": "a" * 2001},
        {"text": "a\0"},
        {"text": ["a"]},
        "{",
        '{"text": "\\ud800"}',
        "[]",
    ],
    ids=lambda body: str(body)[:20],
)
def test_an_invalid_message_gets_a_clear_400(api, ada, messages_path, body):
    response = api(ada)(messages_path, body)
    assert response.status_code == 400
    assert response.json()["code"]
    assert api(ada)(messages_path, {"text": "a" * 2000}).status_code == 202


def test_too_many_messages_get_a_429_that_says_when_to_retry(api, ada, settings, messages_path):
    settings.MESSAGE_RATE = "1/1000d"
    call_api = api(ada)
    assert call_api(messages_path, {"text": "one"}).status_code == 202
    Turn.objects.update(status="done")
    response = call_api(messages_path, {"text": "two"})
    assert response.status_code == 429
    assert int(response.headers["Retry-After"]) > 0


def test_another_customers_resources_return_404(api, ada, grace, messages_path):
    call_api = api(ada)
    turn = call_api(messages_path, {"text": "hi"}).json()["turn"]
    card = create_card(ada, 1045)
    call_api(f"cards/{card.id}/confirm/", {})
    review = call_api("reviews/").json()["results"][0]["id"]
    conversation = messages_path.removesuffix("messages/")
    for path, body in [
        (f"turns/{turn}/", None),
        (conversation, None),
        (messages_path, None),
        (messages_path, {"text": "hi"}),
        (f"{conversation}hand-over/", {}),
        (f"{conversation}hand-back/", {}),
        *((f"cards/{card.id}/{verb}/", {}) for verb in ("confirm", "dismiss", "renew")),
        ("cards/", {"order": "1042"}),
        (f"reviews/{review}/withdraw/", {}),
    ]:
        assert api(grace)(path, body).status_code == 404, path
        assert call_api(path, body).status_code in (200, 201, 202, 409), path
    assert call_api(f"cards/{uuid4()}/confirm/", {}).status_code == 404
    assert get_order(1045).status == "processing"


def test_a_click_needs_the_csrf_header(client_of, ada):
    client = client_of(ada)
    client.handler.enforce_csrf_checks = True
    assert client.post(f"/api/v1/cards/{create_card(ada, 1042).id}/confirm/").status_code == 403
    assert get_order(1042).status == "processing"


def test_address_and_return_cards_take_their_forms(api, ada, deniz):
    card = api(ada)("cards/", {"order": "1042", "kind": "address"}).json()
    confirm = f"cards/{card['id']}/confirm/"
    assert api(ada)(confirm, {"address": {"name": "Ada"}}).status_code == 400
    assert api(ada)(confirm, {"address": ADDRESS}).json() == {"outcome": "address_changed"}

    card = api(deniz)("cards/", {"order": "1038", "kind": "return"}).json()
    books = [{"line": card["books"][1]["line"], "quantity": 1}]
    response = api(deniz)(f"cards/{card['id']}/confirm/", {"books": books, "note": "Torn."})
    assert response.json() == {"outcome": "sent_to_review"}
    assert get_order(1038).refunds.get().amount == 110
