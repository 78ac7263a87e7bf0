"""The shop API, and what an update may and may not change."""

from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone

from bookstore.models import Approval, Conflict, Mail, Order, Review
from bookstore.orders.services import decisions
from tests.bookstore.integrations.shop import KEY, get_pending_events, get_refund
from tests.support.actions import (
    ADDRESS,
    as_staff,
    cancel_via_card,
    click_card,
    create_card,
    expect_refusal,
    get_audit_rows,
    get_order,
)


def test_put_creates_then_updates_order(shop):
    fields = {"paid": "100", "lines": [{"title": "Yaban", "unit_price": "100"}], "address": ADDRESS}
    responses = [shop.put(1, **fields), shop.put(1, **fields), shop.put(1, status="Shipped")]
    assert [(a.status_code, a.json()["outcome"], a.json()["status"]) for a in responses] == [
        (201, "created", "processing"),
        (200, "unchanged", "processing"),
        (200, "updated", "shipped"),
    ]
    order = get_order(1)
    assert (order.paid, order.address["city"], order.lines.get().title) == (100, "Kadıköy", "Yaban")
    assert len(get_audit_rows("id", tool="upsert_order", order="1")) == 3


def test_shop_api_accepts_only_shop_key(shop, settings, client_of, ada, admin):
    assert shop.put(1).status_code == 201
    wrong = [Client(headers={"Authorization": value}) for value in ("Bearer x", KEY, "Bearer ü")]
    for shop.client in (Client(), client_of(ada), client_of(admin), *wrong):
        assert shop.put(2).status_code == 401
    settings.SHOP_API_KEY, shop.client = "", Client(headers={"Authorization": "Bearer "})
    assert shop.put(2).status_code == 401


def test_shop_key_is_rejected_elsewhere(shop, ada):
    assert shop.client.get("/api/v1/orders/").status_code in (401, 403)
    assert (
        shop.client.post(f"/api/v1/cards/{create_card(ada, 1042).id}/confirm/").status_code == 403
    )


@pytest.mark.parametrize(
    "field",
    [
        *({"total": "-1"}, {"paid": "1.001"}, {"email": ""}, {"currency": "ZZZ"}, {"refund": "5"}),
        *({"placed_at": "0001-01-01T00:00:00Z"}, {"tracking": "\0"}, {"lines": [{"title": ""}]}),
    ],
)
def test_invalid_field_is_named(shop, field):
    response = shop.put(1, **field)
    assert (response.status_code, list(response.json()["errors"])) == (400, list(field))
    assert not Order.objects.filter(number="1").exists()


def test_order_owner_cannot_change(shop, ada):
    response = shop.put(1042, email="grace@example.com")
    assert (response.status_code, list(response.json()["errors"])) == (409, ["email"])
    assert get_order(1042).customer_id == ada.pk


def test_shop_api_is_in_schema(client, db):
    paths = client.get("/api/v1/schema/").json()["paths"]
    operations = [next(iter(paths[path].values())) for path in paths if "/shop/" in path]
    assert [operation["security"] for operation in operations] == [[{"shopKey": []}]] * 4


@pytest.mark.parametrize(
    ("statuses", "expected"),
    [
        ("pending processing pending", "pending"),
        ("processing failed", "pending"),
        ("shipped pending", "shipped"),
        ("delivered shipped processing cancelled", "delivered"),
        ("shipped cancelled packed", "shipped"),
        ("cancelled processing shipped", "cancelled"),
        ("processing packed", "unknown"),
        ("processing held", "unknown"),
    ],
)
def test_status_regresses_only_before_shipping(shop, statuses, expected):
    for status in statuses.split():
        shop.put(1, status=status)
    assert get_order(1).status == expected


def test_late_update_applies_only_shipment(shop):
    now = timezone.now()
    shop.put(1, paid="100", status="packed", updated_at=now)
    old = {"updated_at": now - timedelta(hours=1), "total": "650", "paid": "650"}
    assert shop.put(1, **old).json()["status"] == "unknown"
    assert shop.put(1, status="shipped", **old).json()["status"] == "shipped"
    assert (get_order(1).total, get_order(1).paid) == (100, 100)


def test_future_timestamp_does_not_block_later_updates(shop):
    shop.put(1, paid="100", updated_at=timezone.now() + timedelta(days=9))
    shop.put(1, paid="40")
    assert get_order(1).paid == 40


@pytest.mark.parametrize("status", ["processing", "packed"])
def test_update_does_not_undo_local_changes(shop, ada, status):
    old_address = get_order(1044).address
    cancel_via_card(ada, 1042), cancel_via_card(ada, 1045)
    click_card(ada, create_card(ada, 1044, "address"), address=ADDRESS)
    for number in (1042, 1044, 1045):
        assert shop.put(number, status=status, address=old_address).status_code == 200
    assert (get_order(1042).status, get_refund(1042).status) == ("cancelled", "due")
    assert (get_order(1045).status, Review.objects.get().status) == ("held", "open")
    assert get_order(1044).address["street"] == ADDRESS["street"]
    assert not Conflict.objects.exists()


@pytest.mark.parametrize("status", ["shipped", "cancelled"])
def test_final_status_closes_open_review(shop, ada, support, status):
    cancel_via_card(ada, 1045)
    shop.put(1045, status=status)
    review = Review.objects.get()
    assert (get_order(1045).status, review.status) == (status, "overtaken")
    assert (get_refund(1045).status, get_pending_events(1045)) == ("withdrawn", [])
    assert Mail.objects.filter(template="review_overtaken").count() == 1
    with expect_refusal("already_decided"):
        decisions.approve_review(review=review, amount=1450, actor=as_staff(support))


def test_shop_refund_reprices_review_and_voids_approval(shop, deniz, support):
    cancel_via_card(deniz, 1049)
    decisions.approve_review(review=Review.objects.get(), amount=6400, actor=as_staff(support))
    shop.put(1049, refunded="400")
    assert (get_refund(1049).amount, Approval.objects.count()) == (6000, 0)
    assert not Conflict.objects.exists()


def test_card_created_before_update_is_replaced(shop, ada):
    card = create_card(ada, 1042)
    shop.put(1042, refunded="50")
    with expect_refusal("replaced"):
        click_card(ada, card)
    cancel_via_card(ada, 1042)
    assert get_refund(1042).amount == 600
