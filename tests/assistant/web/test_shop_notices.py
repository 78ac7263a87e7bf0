"""Address changes, and what the customer is told about the shop's own shipments and refunds."""

from dataclasses import replace
from datetime import timedelta
from importlib import import_module

import pytest
from django.utils import timezone

from assistant.cards.terms import REASON_MESSAGES
from assistant.models import Card
from assistant.replies.render import render_reply
from bookstore.core.review_reasons import ReviewReason
from bookstore.integrations.mail.rendering import render_mail
from bookstore.integrations.upsert.apply import report_shipped
from bookstore.models import AddressChange, Conflict, Mail, Order, Review
from bookstore.orders.services.conflicts import get_conflict_state, resolve_conflicts
from bookstore.orders.services.decisions import approve_review
from bookstore.orders.services.shop_events import mark_event_done
from reviews.privacy.erasure import erase_customer
from tests.assistant.web.pages import OpenPage, extract_text, get_chat_url
from tests.bookstore.integrations.shop import KEY, ShopApi, get_pending_events, import_rows
from tests.support.actions import (
    ADDRESS,
    as_staff,
    click_card,
    create_card,
    expect_refusal,
    get_order,
)
from tests.support.agent import build_call_step
from tests.support.turns import create_queued_turn

OTHER_ADDRESS = ADDRESS | {"street": "Bahariye Cd. 9"}
OVERTAKEN = "was shipped before your new address took effect"
SHIPPED_ANYWAY = "was cancelled here, but the shop shipped it anyway"


@pytest.fixture
def shop(users, settings):
    settings.SHOP_API_KEY = KEY
    return ShopApi()


@pytest.fixture
def get_text(client_of):
    return lambda user, path: extract_text(client_of(user).get(path))


def change_address(user, number, address=ADDRESS):
    return click_card(user, create_card(user, number, "address"), address=address)


def acknowledge_change(number, agent):
    event = get_order(number).events.filter(kind="order.address_changed").latest("id")
    mark_event_done(event=event, reference="done", actor=as_staff(agent))


def get_conflict_kinds():
    return list(Conflict.objects.values_list("kind", flat=True))


def render_customer_mail():
    messages = map(render_mail, Mail.objects.filter(to_support=False).order_by("id"))
    return [message.body for message in messages if message]


def test_every_review_reason_has_a_customer_message():
    assert set(REASON_MESSAGES) == set(ReviewReason)


@pytest.mark.parametrize("country", ["TR", "turkey", "Turkiye"])
def test_another_spelling_of_the_country_is_self_service(ada, country):
    assert change_address(ada, 1042, ADDRESS | {"country": country}) == "address_changed"


def test_another_country_goes_to_review_as_the_card_says(ada, support, get_text, client_of):
    previous, card = get_order(1042).address, create_card(ada, 1042, "address")
    rule = "An address in another country is sent to support"
    assert rule in get_text(ada, f"/cards/{card.id}/")
    assert rule in client_of(ada).get("/api/v1/cards/").json()["results"][0]["notices"][0]

    assert click_card(ada, card, address=ADDRESS | {"country": "Germany"}) == "sent_to_review"
    review = Review.objects.get()
    assert (review.reason, get_order(1042).address) == ("country_changed", previous)
    assert "Requested address" in get_text(ada, f"/cards/{card.id}/")
    approve_review(review=review, amount=0, actor=as_staff(support))
    assert get_order(1042).address["country"] == "Germany"


@pytest.mark.parametrize("address", [{}, ADDRESS | {"country": ""}])
def test_an_unknown_country_gives_a_review_card(agent, ada, make_order, get_text, address):
    number = make_order(ada, address=address).number
    agent.say(ada, number, build_call_step("change_address", numbers=[number]))
    card = Card.objects.get()
    assert card.route == "review"
    assert "can't see which country" in get_text(ada, f"/cards/{card.id}/")
    assert click_card(ada, card, address=ADDRESS) == "sent_to_review"


def test_the_daily_limit_counts_repeated_changes_for_24_hours(agent, ada, deniz, get_text):
    earlier_card = create_card(ada, 1044, "address")
    assert [change_address(ada, 1042) for _attempt in range(3)] == ["address_changed"] * 3
    with expect_refusal("replaced"):
        click_card(ada, earlier_card, address=ADDRESS)

    turn = agent.say(ada, "1047", build_call_step("change_address", numbers=["1047"]))
    assert turn.cards.get().review_reason == "over_address_limit"
    assert "daily limit for address changes" in get_text(ada, get_chat_url(turn))
    assert change_address(ada, 1044) == "sent_to_review"
    assert change_address(deniz, 1048) == "address_changed"

    AddressChange.objects.update(created_at=timezone.now() - timedelta(hours=25))
    assert change_address(ada, 1042) == "address_changed"


def test_an_approved_change_does_not_count_towards_the_limit(ada, support, settings):
    settings.POLICY = replace(settings.POLICY, daily_address_changes=1)
    change_address(ada, 1045)
    approve_review(review=Review.objects.get(), amount=0, actor=as_staff(support))
    assert change_address(ada, 1042) == "address_changed"
    assert change_address(ada, 1044) == "sent_to_review"


def test_the_reader_sees_only_its_customers_address_changes(agent, ada, deniz, login):
    change_address(ada, 1042), change_address(deniz, 1048)
    reader = login("assistant_reader", create_queued_turn(agent, ada)[1])
    rows = reader.execute("SELECT customer_id FROM bookstore_addresschange").fetchall()
    assert rows == [(ada.pk,)]


def test_an_overtaken_change_is_reported_on_every_channel_once(
    agent, shop, ada, client_of, get_text
):
    previous = get_order(1042).address
    turn = agent.say(ada, "1042", build_call_step("change_address", numbers=["1042"]))
    card = Card.objects.get()
    click_card(ada, card, address=ADDRESS)
    paths = [get_chat_url(turn), f"/cards/{card.id}/", "/orders/"]
    open_pages = [OpenPage(client_of(ada), path) for path in paths]

    for status in ("shipped", "shipped", "delivered"):
        shop.put(1042, status=status)

    assert get_conflict_kinds() == ["address_overtaken"]
    assert (get_order(1042).address, get_pending_events(1042)) == (previous, [])
    assert all(OVERTAKEN in page.poll_text() for page in open_pages)
    reply = render_reply(
        agent.say(ada, "1042", build_call_step("get_my_orders", numbers=["1042"]))
    ).text
    (mail,) = render_customer_mail()
    api_text = client_of(ada).get("/api/v1/orders/1042/").text
    for text in [*(get_text(ada, path) for path in paths), reply, mail, api_text]:
        assert OVERTAKEN in text and ADDRESS["street"] not in text


def test_a_resolved_conflict_is_not_reopened(shop, ada, support, get_text):
    previous = get_order(1042).address
    change_address(ada, 1042)
    shop.put(1042, status="shipped", address=previous)
    seen = get_conflict_state(get_order(1042)).seen
    resolve_conflicts(
        order=get_order(1042), resolution="noted", seen=seen, note="", actor=as_staff(support)
    )
    shop.put(1042, status="delivered", address=previous)
    assert get_conflict_kinds() == ["address_overtaken"]
    assert "Support is looking into it" not in get_text(ada, "/orders/")


def test_an_acknowledged_change_is_not_overtaken(shop, ada, support):
    change_address(ada, 1042)
    acknowledge_change(1042, support)
    shop.put(1042, status="shipped")
    assert (get_conflict_kinds(), get_order(1042).address["street"]) == ([], ADDRESS["street"])


def test_a_shipment_dated_before_the_acknowledgement_overtakes(shop, ada, support):
    change_address(ada, 1042)
    acknowledge_change(1042, support)
    shop.put(1042, status="shipped", updated_at=timezone.now() - timedelta(minutes=5))
    assert get_conflict_kinds() == ["address_overtaken"]


def test_a_shipment_to_the_new_address_needs_no_acknowledgement(shop, ada):
    change_address(ada, 1042)
    shop.put(1042, status="shipped", address=ADDRESS | {"street": "MODA CD 3", "country": "TR"})
    shop.put(1042, status="delivered")
    assert (get_conflict_kinds(), get_pending_events(1042)) == ([], [])


def test_a_later_file_with_another_address_overtakes_an_acknowledged_change(shop, ada, support):
    change_address(ada, 1042)
    acknowledge_change(1042, support)
    shop.put(1042, status="shipped")
    known = get_order(1042)
    row = f"1042,{ada.email},shipped,{known.placed_at.isoformat()},650,Eski Sk. 1,Ankara"
    header = "number,email,status,placed_at,total,street,city"
    import_rows(row, header=header, dry_run=True)
    assert get_conflict_kinds() == []
    import_rows(row, header=header)
    assert get_conflict_kinds() == ["address_overtaken"]
    assert get_order(1042).address["street"] == "Eski Sk. 1"


def test_a_change_of_only_the_recipient_can_be_overtaken(shop, ada):
    previous = get_order(1042).address
    change_address(ada, 1042, previous | {"name": "Charles Babbage"})
    shop.put(1042, status="shipped", address=previous)
    assert get_conflict_kinds() == ["address_overtaken"]


def test_staff_report_restores_the_last_acknowledged_address(ada, support):
    change_address(ada, 1042)
    acknowledge_change(1042, support)
    change_address(ada, 1042, OTHER_ADDRESS)
    change_address(ada, 1042, ADDRESS | {"street": "Third St. 3"})
    report_shipped(order=get_order(1042), actor=as_staff(support))
    assert get_conflict_kinds() == ["address_overtaken"]
    assert get_order(1042).address["street"] == ADDRESS["street"]


def test_a_change_from_before_the_migration_can_be_overtaken(shop, ada, support, superuser_sql):
    change_address(ada, 1042), change_address(ada, 1044)
    acknowledge_change(1044, support)
    shop.put(1044, status="delivered")
    migration = import_module("bookstore.migrations.0004_address_changes")
    superuser_sql.execute("DELETE FROM bookstore_addresschange")
    superuser_sql.execute(migration.RECORD_EARLIER_CHANGES)

    shop.put(1042, status="shipped")
    shop.put(1044, status="delivered", address=OTHER_ADDRESS)
    assert list(Conflict.objects.values_list("order__number", flat=True)) == ["1042"]
    assert get_order(1042).address == {}


def test_erasure_removes_the_previous_address(ada, support):
    change_address(ada, 1042)
    acknowledge_change(1042, support)
    assert erase_customer(customer_id=ada.pk, actor=as_staff(support)) == []
    assert AddressChange.objects.get().previous_address == {}


@pytest.mark.parametrize("paid", [0, 100])
def test_a_cancelled_order_that_ships_is_reported_on_every_channel(
    agent, shop, ada, make_order, get_text, paid
):
    number = make_order(ada, paid=paid).number
    turn = agent.say(ada, number, build_call_step("preview_cancellation", numbers=[number]))
    card = Card.objects.get()
    click_card(ada, card)
    shop.put(number, status="shipped")
    shop.put(number, status="delivered")

    for path in (get_chat_url(turn), f"/cards/{card.id}/", "/orders/"):
        text = get_text(ada, path)
        assert SHIPPED_ANYWAY in text and "The order is cancelled." not in text
    for tool in ("get_my_orders", "check_refunds", "preview_cancellation"):
        assert (
            SHIPPED_ANYWAY
            in render_reply(agent.say(ada, number, build_call_step(tool, numbers=[number]))).text
        )
    assert sum(SHIPPED_ANYWAY in body for body in render_customer_mail()) == 1


def test_the_shops_own_refund_is_reported_on_every_channel(
    agent, shop, ada, grace, client_of, get_text
):
    shop.put(1042, refunded="200")
    expected = "The shop has recorded a refund of 200.00 TRY for order 1042"
    for step in (
        build_call_step("check_refunds"),
        build_call_step("check_refunds", numbers=["1042"]),
        build_call_step("get_my_orders", numbers=["1042"]),
    ):
        reply = render_reply(agent.say(ada, "1042", step)).text
        assert expected in reply and "No refund" not in reply
    assert (
        "200"
        not in render_reply(agent.say(grace, "refund?", build_call_step("check_refunds"))).text
    )

    assert expected in get_text(ada, "/orders/")
    card_text = get_text(ada, f"/cards/{create_card(ada, 1042).id}/")
    assert expected in card_text and "Refund 450.00 TRY" in card_text
    assert client_of(ada).get("/api/v1/orders/1042/").json()["shop_refunded"] == "200.00"


def test_a_return_card_warns_of_the_shops_refund(deniz, get_text):
    Order.objects.filter(number="1038").update(refunded_elsewhere=50)
    text = get_text(deniz, f"/cards/{create_card(deniz, 1038, 'return').id}/")
    assert "whether these books were already refunded" in text


@pytest.mark.parametrize("paid", [0, 100])
def test_a_card_with_a_doubt_promises_no_amount(ada, make_order, get_text, paid):
    number = make_order(ada, paid=paid, doubts=["pay_on_delivery"]).number
    text = get_text(ada, f"/cards/{create_card(ada, number).id}/")
    assert "seems to be paid on delivery" in text
    assert ("Refund of up to 100.00" if paid else "whether anything is to be refunded") in text


def test_a_return_card_uses_the_exact_line_total(ada, make_order, get_text):
    delivered = make_order(ada, status="delivered", delivered_at=timezone.now())
    delivered.lines.update(quantity=3)
    card = create_card(ada, delivered.number, "return")
    text = get_text(ada, f"/cards/{card.id}/")
    assert "100.00 TRY for 3" in text and "Refund of up to 100.00 TRY" in text
    click_card(ada, card, copies={delivered.lines.get().id: 3})
    assert Review.objects.get().refund.amount == 100
