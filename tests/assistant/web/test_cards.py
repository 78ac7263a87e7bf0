from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone

from assistant.models import Card, Turn
from bookstore.models import Order, OrderLine, Refund, Review
from bookstore.orders.services.returns import accept_return
from tests.assistant.web.pages import HTMX_HEADERS, OpenPage, extract_text, get_chat_url
from tests.support.actions import (
    ADDRESS,
    as_staff,
    cancel_via_card,
    create_card,
    get_audit_rows,
    get_order,
)
from tests.support.agent import build_call_step
from tests.support.turns import create_queued_turn, insert_card


@pytest.fixture
def post_card(client_of):
    def post_card(user, card, button, headers=HTMX_HEADERS, **fields):
        return client_of(user).post(f"/cards/{card.id}/{button}/", fields, headers=headers)

    return post_card


@pytest.fixture
def get_card_text(client_of):
    return lambda user, card: extract_text(client_of(user).get(f"/cards/{card.id}/"))


def test_a_card_lists_every_book_and_the_refund(get_card_text, deniz):
    page = get_card_text(deniz, create_card(deniz, 1048))
    assert "Saatleri Ayarlama Enstitüsü" in page and "Çalıkuşu" in page
    assert "Refund 550.00 TRY" in page
    assert "Cancel order Keep order" in page


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"total": 1001}, "over 1,000.00 TRY"),
        ({"currency": "EUR"}, "another currency"),
        ({"paid": None}, "can't see what was paid"),
        ({"imported_at": timezone.now() - timedelta(days=1)}, "may have shipped"),
    ],
)
def test_a_card_for_review_shows_the_reason(get_card_text, ada, make_order, fields, expected):
    page = get_card_text(ada, create_card(ada, make_order(ada, **fields).number))
    assert expected in page
    assert "Send to support" in page and "Cancel order" not in page


def test_an_unpaid_order_promises_no_refund(get_card_text, post_card, ada, make_order):
    card = create_card(ada, make_order(ada, paid=0).number)
    assert "There is nothing to refund." in get_card_text(ada, card)
    assert "There was nothing to refund." in extract_text(post_card(ada, card, "confirm"))


def test_a_card_works_once_and_only_for_its_owner(post_card, client_of, ada, grace):
    card = create_card(ada, 1042)
    for button in ("confirm", "dismiss", "renew"):
        assert post_card(grace, card, button).status_code == 404
    assert client_of(grace).get(f"/cards/{card.id}/").status_code == 404
    assert client_of(grace).get(f"/cards/{card.id}/events/").status_code == 404

    assert "650.00 TRY is due" in extract_text(post_card(ada, card, "confirm"))
    again = post_card(ada, card, "confirm")
    assert (again.status_code, Refund.objects.count()) == (409, 1)
    assert "already been used" in extract_text(again)
    assert get_audit_rows("reason", tool="confirm_cancellation") == [
        ("card_not_found",),
        ("",),
        ("used",),
    ]


def test_neither_a_link_nor_another_site_can_confirm(ada):
    url, client = f"/cards/{create_card(ada, 1042).id}/confirm/", Client(enforce_csrf_checks=True)
    client.force_login(ada)
    assert client.get(url).status_code == 405
    assert "This form is out of date" in extract_text(client.post(url))
    assert get_order(1042).status == "processing"


def test_keeping_the_order_changes_nothing(post_card, ada):
    assert "Nothing has changed" in extract_text(post_card(ada, create_card(ada, 1042), "dismiss"))
    assert get_order(1042).status == "processing"


def test_an_expired_card_hides_its_amount_and_is_renewed_in_place(
    get_card_text, post_card, ada, settings
):
    settings.CARD_SECONDS = 0
    card = create_card(ada, 1042)
    refused = post_card(ada, card, "confirm")
    assert refused.status_code == 409
    assert "Renew" in extract_text(refused) and "650" not in extract_text(refused)

    settings.CARD_SECONDS = 300
    assert post_card(ada, card, "renew", headers={}).url == f"/cards/{card.id}/"
    assert "650.00 TRY Cancel order" in get_card_text(ada, card)


def test_a_card_past_the_daily_limit_is_replaced_on_the_open_page(client_of, ada):
    page = OpenPage(client_of(ada), f"/cards/{create_card(ada, 1047).id}/")
    cancel_via_card(ada, 1042)
    assert page.poll_changes() == {}
    cancel_via_card(ada, 1044)
    assert "past 1,500.00 TRY in a day" in page.poll_text()


def test_a_forged_card_amount_is_not_shown(agent, client_of, ada, login):
    turn, token = create_queued_turn(agent, ada)
    writer, past = login("assistant_writer", token), timezone.now() - timedelta(seconds=1)
    insert_card(writer, turn, amount=777)
    insert_card(writer, turn, order_id=get_order(1044).id, amount=777, expires_at=past)
    Turn.objects.update(status="done")

    page = extract_text(client_of(ada).get(get_chat_url(turn)))
    assert "650.00" in page and "Order 1044 Expired" in page
    assert "777" not in page


def test_paid_is_shown_only_once_the_shop_has_paid(agent, post_card, client_of, ada):
    turn = agent.say(ada, "1042", build_call_step("preview_cancellation", numbers=["1042"]))
    assert "has not paid it yet" in extract_text(post_card(ada, Card.objects.get(), "confirm"))
    pages = [OpenPage(client_of(ada), path) for path in (get_chat_url(turn), "/orders/")]
    Refund.objects.update(status="paid", paid_at=timezone.now())
    assert all("was paid on" in page.poll_text() for page in pages)


@pytest.mark.parametrize("headers", [HTMX_HEADERS, {}], ids=["script", "whole page"])
def test_an_invalid_address_is_refused_by_field_and_kept(post_card, ada, headers):
    card = create_card(ada, 1042, "address")
    refused = post_card(ada, card, "confirm", headers, **{**ADDRESS, "city": " "})
    assert refused.status_code == 400
    assert 'value="Moda Cd. 3"' in refused.text
    assert extract_text(refused).count("This field is required.") == 1

    post_card(ada, card, "confirm", headers, **ADDRESS)
    assert get_order(1042).address["street"] == "Moda Cd. 3"


def test_a_return_takes_the_chosen_copies_and_a_reason(
    post_card, get_card_text, deniz, support, settings
):
    first, second = get_order(1038).lines.all()
    OrderLine.objects.filter(id=second.id).update(quantity=3, total=330)
    Order.objects.filter(number="1038").update(total=first.total + 330, paid=first.total + 330)
    card, copies = create_card(deniz, 1038, "return"), f"book_{second.id}"
    for bad in ({}, {copies: 4}, {copies: "x"}, {copies: 1, "note": "x" * 1001}):
        assert post_card(deniz, card, "confirm", **bad).status_code == 400

    sent = extract_text(post_card(deniz, card, "confirm", **{copies: 2, "note": "Torn"}))
    assert f"{second.title} × 2" in sent and first.title not in sent
    review = Review.objects.get()
    assert (review.customer_note, review.refund.amount) == ("Torn", 220)

    accept_return(review=review, actor=as_staff(support))
    assert str(settings.RETURN_INSTRUCTIONS) in get_card_text(deniz, card)


def test_a_card_closes_when_its_order_ships(get_card_text, ada):
    card = create_card(ada, 1042)
    Order.objects.filter(number="1042").update(status="shipped")
    page = get_card_text(ada, card)
    assert "no longer applies" in page and "Cancel order" not in page


def test_a_card_in_a_chat_uses_its_replys_language(agent, client_of, ada):
    turn = agent.say(ada, "1045", build_call_step("preview_cancellation", numbers=["1045"]))
    Turn.objects.update(language="tr")
    assert "1.450,00 TRY" in extract_text(client_of(ada).get(get_chat_url(turn)))
