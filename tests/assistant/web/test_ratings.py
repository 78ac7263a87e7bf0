from uuid import uuid4

import pytest

from assistant.models import Turn
from assistant.turns.send import start_conversation
from tests.support.guests import create_guest_chat


def create_turn(chat, code="greeting", status="done"):
    return chat.turns.create(
        customer_id=chat.customer_id, text="Hi", status=status, outcomes=[{"code": code}]
    )


def post_rating(client, turn_id, rating):
    return client.post(f"/api/v1/turns/{turn_id}/rating/", {"rating": rating}, "application/json")


@pytest.fixture(params=["customer", "guest"])
def client_and_chat(request, ada, client_of):
    if request.param == "guest":
        return create_guest_chat()
    return client_of(ada), start_conversation(ada.pk)


def test_api_sets_replaces_and_removes_a_rating(client_and_chat):
    client, chat = client_and_chat
    turn = create_turn(chat)

    for rating in ("up", "down", "down", ""):
        assert post_rating(client, turn.id, rating).json() == {"rating": rating}
        assert client.get(f"/api/v1/turns/{turn.id}/").json()["rating"] == rating


def test_page_rates_without_javascript(client_and_chat):
    client, chat = client_and_chat
    turn, page_url = create_turn(chat), f"/chat/{chat.id}/"
    assert 'aria-pressed="true"' not in client.get(page_url).text

    client.post(f"/chat/ratings/{turn.id}/", {"rating": "down"})

    assert 'aria-label="Not helpful" value="" aria-pressed="true"' in client.get(page_url).text


def test_invalid_ratings_change_nothing(client_and_chat, grace):
    client, chat = client_and_chat
    turn, other_turn = create_turn(chat), create_turn(start_conversation(grace.pk))
    cases = [
        (turn.id, "sideways", 400),
        (turn.id, None, 400),
        (other_turn.id, "up", 404),
        (uuid4(), "up", 404),
        (create_turn(chat, "with_person").id, "up", 409),
        (create_turn(chat, status="running").id, "up", 409),
    ]

    for turn_id, rating, expected in cases:
        assert post_rating(client, turn_id, rating).status_code == expected
    assert client.post(f"/chat/ratings/{turn.id}/").status_code == 400
    assert not Turn.objects.exclude(rating="").exists()
