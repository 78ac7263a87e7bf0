"""Cancelling some copies: the refund, the review, the shop's events and its later updates."""

from decimal import Decimal

import pytest
from django.urls import reverse

from assistant.cards.buttons import offer_card, renew_card
from assistant.cards.current import refresh_cards
from assistant.models import Card
from bookstore.integrations.mail.rendering import render_mail
from bookstore.integrations.webhooks import send_due_webhooks
from bookstore.models import Mail, ShopEvent
from bookstore.orders.policy import get_return_amount
from bookstore.orders.selectors import load_order_snapshot
from bookstore.orders.services import decisions
from bookstore.orders.services.conflicts import get_conflict_state, resolve_conflicts
from bookstore.orders.services.shop_events import mark_event_done
from bookstore.outbox.shop_events import enqueue_shop_event
from tests.bookstore.integrations.shop import get_pending_events
from tests.support.actions import (
    ADDRESS,
    as_staff,
    click_card,
    create_card,
    expect_refusal,
    get_audit_rows,
)


@pytest.fixture
def order(ada, make_order):
    """Three copies of Dune for 100, one of Emma for 200, and shipping for 30."""
    order = make_order(ada, 330, {"Dune": 100, "Emma": 200}, shipping_total=30)
    order.lines.filter(title="Dune").update(quantity=3, sku="D-1")
    return order


def get_line(order, title):
    return order.lines.get(title=title)


def offer_items(order, kind="item_cancellation", **counts):
    selected = {get_line(order, title).pk: count for title, count in counts.items()}
    return offer_card(
        customer_id=order.customer_id, number=order.number, kind=kind, selected=selected
    )


def cancel_items(order, **counts):
    outcome = click_card(order.customer.user, offer_items(order, **counts))
    order.refresh_from_db()
    return outcome


def get_amounts(order):
    return [str(refund.amount) for refund in order.refunds.order_by("id")]


def acknowledge_removals(order, agent):
    for event in order.events.filter(kind="order.items_cancelled", status="open"):
        mark_event_done(event=event, reference="removed", actor=as_staff(agent))


def ship_copies(order, **counts):
    order.shipments.create(copies=[[get_line(order, title).pk, n] for title, n in counts.items()])
    order.status = "shipped"
    order.save(update_fields=["status"])


def test_last_copy_cancels_the_order_and_refunds_shipping(order):
    outcomes = [cancel_items(order, Dune=1) for _ in range(3)] + [cancel_items(order, Emma=1)]
    assert outcomes == ["items_cancelled"] * 3 + ["cancelled"]
    assert get_amounts(order) == ["33.33", "33.33", "33.34", "230.00"]
    assert order.status == "cancelled"
    assert "230.00" in render_mail(Mail.objects.get(template="order_cancelled")).body
    body = render_mail(Mail.objects.filter(template="items_cancelled").latest("id")).body
    assert "1 × Dune" in body and "33.34" in body


def test_cancelled_and_returned_copies_sum_to_the_line_total(order):
    cancel_items(order, Dune=1)
    remainder = get_return_amount(load_order_snapshot(order), {get_line(order, "Dune").pk: 2})
    assert order.refunds.get().amount + remainder == 100


def test_refunds_wait_for_the_removal_and_have_distinct_payment_ids(order, support, client_of):
    cancel_items(order, Dune=1)
    cancel_items(order, Dune=1)
    assert get_pending_events(order) == ["order.items_cancelled"] * 2
    page = client_of(support).get(reverse("admin:bookstore_todo_changelist"))
    assert "1 × Dune (D-1)" in page.text
    acknowledge_removals(order, support)
    assert get_pending_events(order) == ["refund.due"] * 2
    assert len({event.payment_id for event in order.events.filter(kind="refund.due")}) == 2


@pytest.mark.parametrize("kind", ["order.items_cancelled", "order.replacement_due"])
def test_extra_events_reach_only_a_subscribed_receiver(kind, order, receiver, settings):
    receiver.start()
    copies = [[get_line(order, "Dune").pk, 2]]
    settings.WEBHOOK_EXTRA_EVENTS = [kind]
    enqueue_shop_event(kind, order, copies=copies)
    settings.WEBHOOK_EXTRA_EVENTS = []
    enqueue_shop_event(kind, order, copies=copies)
    send_due_webhooks()
    (message,) = receiver.messages
    assert message["data"]["lines"] == [{"sku": "D-1", "title": "Dune", "quantity": 2}]
    assert ShopEvent.objects.get(status="open").channel == "list"


def test_webhook_acknowledgement_requests_the_refund(order, receiver, settings):
    settings.WEBHOOK_EXTRA_EVENTS = ["order.items_cancelled"]
    receiver.start()
    cancel_items(order, Emma=1)
    send_due_webhooks()
    assert receiver.types(order) == ["order.items_cancelled", "refund.due"]


def test_refunds_of_one_order_count_together(ada, make_order, support):
    order = make_order(ada, 1300, {"Dune": 600, "Emma": 600, "Kim": 100})
    assert cancel_items(order, Dune=1) == "items_cancelled"
    assert cancel_items(order, Emma=1) == "sent_to_review"
    assert (order.status, order.reviews.get().reason) == ("held", "over_limit")
    decisions.approve_review(review=order.reviews.get(), amount=600, actor=as_staff(support))
    order.refresh_from_db()
    assert (order.status, get_line(order, "Emma").cancelled) == ("processing", 1)
    assert get_pending_events(order) == [*["order.items_cancelled"] * 2, "order.released"]


@pytest.mark.parametrize(
    ("line_fields", "shop_refunded", "reason"),
    [
        ({"type": "gift_card"}, 0, "digital_item"),
        ({"total": None}, 0, "unknown_price"),
        ({}, 5, "shop_refund"),
    ],
)
def test_doubts_need_review(order, line_fields, shop_refunded, reason):
    order.lines.filter(title="Emma").update(**line_fields)
    order.refunded_elsewhere = shop_refunded
    order.save(update_fields=["refunded_elsewhere"])
    assert offer_items(order, Emma=1).review_reason == reason


def test_whole_cancellation_with_a_digital_item_needs_review(order, ada):
    order.lines.filter(title="Emma").update(type="digital")
    assert create_card(ada, order).review_reason == "digital_item"


def test_half_shipped_order_offers_only_its_unshipped_copies(order):
    ship_copies(order, Dune=2)
    with expect_refusal("bad_cancelled_books"):
        offer_items(order, Dune=2)
    assert cancel_items(order, Dune=1, Emma=1) == "items_cancelled"
    assert (order.status, get_amounts(order)) == ("shipped", ["233.33"])


def test_withdrawal_card_restores_the_copies_and_releases_the_hold(order, ada, client_of):
    order.lines.filter(title="Emma").update(type="digital")
    cancel_items(order, Emma=1)
    card = create_card(ada, order, "withdrawal")
    assert "Cancellation of some books" in client_of(ada).get(reverse("card", args=[card.id])).text
    assert click_card(ada, card) == "withdrawn"
    order.refresh_from_db()
    assert (order.status, get_line(order, "Emma").cancelled) == ("processing", 0)
    assert get_audit_rows("card", tool="withdraw_review") == [(card.id,)]
    with expect_refusal("nothing_to_withdraw"):
        create_card(ada, order, "withdrawal")


def test_shipment_closes_the_review(order, shop):
    order.lines.filter(title="Emma").update(type="digital")
    cancel_items(order, Emma=1)
    shop.put(order.number, status="shipped")
    assert (order.reviews.get().status, get_line(order, "Emma").cancelled) == ("overtaken", 0)
    assert not order.conflicts.exists()


def test_shipment_before_the_removal_opens_one_conflict(order, shop, support):
    cancel_items(order, Emma=1)
    shop.put(order.number, status="shipped")
    assert (order.conflicts.get().kind, order.refunds.get().status) == ("items_shipped", "held")
    seen, actor = get_conflict_state(order).seen, as_staff(support)
    resolve_conflicts(order=order, resolution="withdraw", seen=seen, note="Sent.", actor=actor)
    shop.put(order.number, status="delivered")
    assert (order.conflicts.count(), get_line(order, "Emma").cancelled) == (1, 0)


def test_shipment_after_the_removal_opens_no_conflict(order, shop, support):
    cancel_items(order, Emma=1)
    acknowledge_removals(order, support)
    shop.put(order.number, status="shipped")
    assert (order.conflicts.count(), order.refunds.get().status) == (0, "due")


def test_api_creates_and_renews_a_card_with_its_selection(order, ada, client_of):
    client, line = client_of(ada), get_line(order, "Dune").pk

    def post_card(*books):
        body = {"order": order.number, "kind": "item_cancellation", "books": books}
        return client.post("/api/v1/cards/", body, "application/json")

    book = {"line": line, "quantity": 2}
    for books in ([], [book, book], [book | {"quantity": 4}], [book | {"line": 0}]):
        assert post_card(*books).status_code == 400
    card = post_card(book).json()
    assert (card["amount"], card["selected"]) == ("66.66", [book | {"title": "Dune"}])
    renewed = renew_card(customer_id=ada.pk, card_id=card["id"])
    with expect_refusal("selection_differs"):
        click_card(ada, renewed, copies={line: 1})
    assert renewed.copies == {line: 2}


@pytest.mark.parametrize("selected", ["text", [[0, 1]], [[1, 2, 3]], {"12": 1}])
def test_forged_selection_cancels_nothing(order, ada, selected):
    genuine = offer_items(order, Emma=1)
    Card.objects.filter(pk=genuine.pk).update(status="replaced")
    names = ("customer_id", "order_id", "kind", "amount", "contents", "expires_at")
    fields = {name: getattr(genuine, name) for name in names}
    forged = Card.objects.create(**fields, selected=selected, options=["x"])
    refresh_cards(ada.pk)
    with expect_refusal("replaced"):
        click_card(ada, forged)
    assert not order.refunds.exists()


def test_agent_sees_the_refund_before_cancelling(order, support, client_of):
    url = reverse("admin:bookstore_review_start_item_cancellation", args=[order.pk])
    dune, emma = get_line(order, "Dune").pk, get_line(order, "Emma").pk
    client, data = client_of(support), {f"copies_{dune}": 0, f"copies_{emma}": 1, "amount": 0}
    assert "A refund of <b>200.00" in client.post(url, data).text
    assert not order.refunds.exists()
    client.post(url, data | {"amount": "200.00", "shown_books": f"{emma}:1"})
    assert order.refunds.get().amount == Decimal(200)


def test_expired_card_of_a_shipped_order_has_no_renew_button(order, ada, client_of, settings):
    settings.CARD_SECONDS = -1
    url = reverse("card", args=[create_card(ada, order).id])
    assert "/renew/" in client_of(ada).get(url).text
    ship_copies(order, Dune=3, Emma=1)
    page = client_of(ada).get(url).text
    assert "/renew/" not in page and "has already shipped" in page


def test_finished_address_card_shows_the_entered_address(ada, make_order, client_of):
    order = make_order(ada, address=ADDRESS)
    click_card(ada, card := create_card(ada, order, "address"), address=ADDRESS | {"city": "Bursa"})
    click_card(ada, create_card(ada, order, "address"), address=ADDRESS | {"city": "Konya"})
    page = client_of(ada).get(reverse("card", args=[card.id])).text
    assert "Bursa" in page and "Konya" not in page
