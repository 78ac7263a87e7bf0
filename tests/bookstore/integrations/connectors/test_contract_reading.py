"""The contract of every connector for syncing, webhooks and the read before a change."""

import io
from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command
from django.db.models import F
from django.test import Client
from django.urls import reverse
from django.utils import timezone

from assistant.models import Card
from audit.models import AuditEntry
from bookstore.core.task_queue import app
from bookstore.integrations import tasks
from bookstore.integrations.connectors.status import (
    SyncState,
    find_credentials_error,
    get_connector_status,
)
from bookstore.integrations.mail.rendering import render_mail
from bookstore.models import Mail, Order, OrderLink, Product, RefreshRequest, ShopConnection
from tests.bookstore.integrations.connectors.fake_platform import Book
from tests.bookstore.integrations.connectors.workers import (
    BOOKS,
    NUMBER,
    TOTAL,
    get_support_mails,
    run_workers,
)
from tests.support.actions import ADDRESS, click_card, create_card, expect_refusal, get_order


def add_orders(platform, count):
    for index in range(count):
        platform.add_order(str(8000 + index), f"c{index}@example.org", [Book("Emma", 1, 110)])


def post_webhook(platform, headers, body):
    url = f"/connectors/{platform.name}/"
    return Client(enforce_csrf_checks=True).post(url, body, "application/json", headers=headers)


def run_sync_command(*arguments):
    output = io.StringIO()
    call_command("sync_shop", *arguments, stdout=output, stderr=io.StringIO())
    return output.getvalue()


def test_sync_stores_order_with_payment_lines_and_address(synced_order, ada):
    order = synced_order
    assert (order.status, order.total, order.paid, order.doubts) == ("processing", TOTAL, TOTAL, [])
    assert order.shipping_total == 22
    lines = order.lines.values_list("title", "quantity", "total")
    assert list(lines) == [("Dune", 2, 440), ("Emma", 1, 110)]
    assert order.address["street"]
    assert order.has_country
    assert not create_card(ada, NUMBER).review_reason
    assert get_connector_status().state == SyncState.SYNCED


def test_poll_reads_shipment_refund_and_product(platform, synced_order):
    platform.refund_order(NUMBER, 50)
    platform.ship_order(NUMBER, "TRACK9")
    platform.add_product("DUNE", "Dune & Co", 220, 7)
    ShopConnection.objects.update(products_synced_at=None)
    tasks.sync_shop()
    order = get_order(NUMBER)
    assert (order.status, order.refunded_elsewhere, order.doubts) == ("shipped", 50, [])
    assert order.shipments.get().tracking_number == "TRACK9"
    products = Product.objects.values_list("sku", "title", "price", "stock", "currency")
    assert list(products) == [("DUNE", "Dune & Co", 220, 7, "TRY")]


def test_repeated_poll_changes_and_audits_nothing(platform, synced_order):
    platform.refund_order(NUMBER, 50)
    tasks.sync_shop()
    entry_count = AuditEntry.objects.count()
    tasks.sync_shop()
    assert (get_order(NUMBER).refunded_elsewhere, AuditEntry.objects.count()) == (50, entry_count)


def test_first_sync_resumes_with_progress_after_failure_and_throttling(platform, monkeypatch):
    add_orders(platform, 260)
    monkeypatch.setattr(tasks, "TIME_SLICE_SECONDS", 0)
    tasks.sync_shop()
    stored_count = Order.objects.count()
    assert 0 < stored_count < 260
    assert get_connector_status().message.startswith(f"First sync: {stored_count} ")

    platform.inject_faults("read", "lose")
    tasks.sync_shop()
    assert get_connector_status().state == SyncState.FAILING
    platform.inject_faults("read", "throttle")
    platform.ship_order("8000")
    platform.ship_order("8259")
    monkeypatch.setattr(tasks, "TIME_SLICE_SECONDS", 60)
    tasks.sync_shop()
    assert get_connector_status().state == SyncState.SYNCED
    assert ShopConnection.objects.get().read_count < 260 + stored_count
    tasks.sync_shop()
    assert Order.objects.count() == OrderLink.objects.count() == 260
    assert Order.objects.filter(status="shipped").count() == 2


def test_order_of_another_customer_is_reported_and_never_linked(platform, ada, grace, make_order):
    make_order(grace, number=NUMBER)
    platform.add_order(NUMBER, ada.email, BOOKS)
    platform.add_order("7002", ada.email, BOOKS)
    tasks.sync_shop()
    problems = OrderLink.objects.exclude(problem="").values_list("order", "problem")
    assert list(problems) == [(None, "This order belongs to another customer.")]
    assert get_order(NUMBER).customer_id == grace.pk
    assert get_order(7002).link


@pytest.mark.parametrize(("age_days", "is_linked"), [(1, True), (30, False)])
def test_stored_order_is_linked_only_if_placed_at_the_same_time(
    platform, ada, make_order, age_days, is_linked
):
    make_order(ada, number=NUMBER, placed_at=timezone.now() - timedelta(days=age_days))
    platform.add_order(NUMBER, ada.email, BOOKS)
    tasks.sync_shop()
    link = OrderLink.objects.get()
    assert (bool(link.order), "another date" in link.problem) == (is_linked, not is_linked)
    assert get_order(NUMBER).total == (550 if is_linked else 100)


def test_confirmation_needs_review_for_order_that_connector_has_not_read(platform, ada, make_order):
    make_order(ada, number=NUMBER)
    card = create_card(ada, NUMBER)
    assert not card.review_reason
    with expect_refusal("shop_unreachable"):
        click_card(ada, card)
    assert Card.objects.get(status="open").review_reason == "stale_import"


def test_webhook_prompts_a_fresh_read_and_its_body_is_ignored(platform, synced_order, settings):
    assert set(platform.get_webhook_urls()) == {f"{settings.SITE_URL}/connectors/{platform.name}/"}
    headers, body = platform.build_webhook(NUMBER)
    platform.ship_order(NUMBER)
    assert [post_webhook(platform, headers, body).status_code for _ in range(2)] == [200, 200]
    assert RefreshRequest.objects.count() == 1
    platform.inject_faults("read", "reject")
    run_workers(1)
    assert get_order(NUMBER).status == "processing"
    run_workers(1)
    assert get_order(NUMBER).status == "shipped"
    assert not RefreshRequest.objects.exists()


def test_webhook_with_invalid_signature_is_rejected(platform, synced_order):
    headers, body = platform.build_webhook(NUMBER)
    assert post_webhook(platform, headers, body + b" ").status_code == 401
    assert post_webhook(platform, {}, body).status_code == 401
    assert Client().post("/connectors/other/", body, "application/json").status_code == 404
    assert not RefreshRequest.objects.exists()


def test_registering_webhooks_again_adds_none(platform, synced_order):
    urls = platform.get_webhook_urls()
    run_sync_command()
    assert platform.get_webhook_urls() == urls


def test_stopped_sync_makes_orders_stale_and_mails_staff_once(platform, synced_order, ada):
    Order.objects.update(imported_at=F("imported_at") - timedelta(hours=2))
    platform.inject_faults("read", *["reject"] * 3)
    tasks.sync_shop()
    assert get_support_mails() == []
    ShopConnection.objects.update(progressed_at=timezone.now() - timedelta(hours=2))
    tasks.sync_shop()
    tasks.sync_shop()
    assert get_support_mails() == ["sync_stopped"]
    assert "503" in render_mail(Mail.objects.get()).body
    assert create_card(ada, NUMBER).review_reason == "stale_import"

    tasks.sync_shop()
    assert get_connector_status().is_working
    assert not create_card(ada, NUMBER).review_reason


def test_rejected_credentials_are_reported_at_once(platform, synced_order):
    assert find_credentials_error() == ""
    platform.revoke_credentials()
    tasks.sync_shop()
    assert find_credentials_error()
    assert get_support_mails() == ["sync_stopped"]
    with pytest.raises(CommandError):
        run_sync_command("--dry-run")


def test_dry_run_reports_what_the_sync_then_stores(platform):
    add_orders(platform, 2)
    platform.add_product("DUNE", "Dune", 220, 7)
    output = run_sync_command("--dry-run")
    assert "Orders: 2 new" in output
    assert "Products: 1 new" in output
    for model in (Order, Product, OrderLink, ShopConnection, AuditEntry):
        assert not model.objects.exists()
    assert platform.get_webhook_urls() == []
    assert "Orders: 2 new" in run_sync_command()
    assert "Orders: 0 new, 0 updated, 2 unchanged" in run_sync_command("--full")


@pytest.mark.parametrize("kind", ["cancellation", "address"])
def test_confirmation_tells_customer_that_order_has_just_shipped(platform, order, ada, kind):
    card = create_card(ada, NUMBER, kind)
    platform.ship_order(NUMBER)
    with expect_refusal("already_shipped"):
        click_card(ada, card, address=ADDRESS)
    assert not order.events.exists()


def test_confirmation_offers_new_amount_after_refund_in_shop(platform, order, ada):
    card = create_card(ada, NUMBER)
    platform.refund_order(NUMBER, 72)
    with expect_refusal("replaced"):
        click_card(ada, card)
    assert Card.objects.get(status="open").amount == TOTAL - 72


@pytest.mark.parametrize("failure", ["shop_down", "worker_down", "order_deleted"])
def test_confirmation_needs_review_unless_order_can_be_read(
    platform, order, ada, client_of, settings, monkeypatch, failure
):
    card = create_card(ada, NUMBER)
    if failure == "shop_down":
        platform.inject_faults("read", "lose")
    elif failure == "worker_down":
        settings.CONNECTOR_REREAD_SECONDS = 0
        monkeypatch.setattr(app, "send_task", lambda *arguments, **options: None)
    else:
        platform.delete_order(NUMBER)
    response = client_of(ada).post(reverse("confirm_card", args=[card.id]))
    assert "We could not check this order with the shop" in response.text
    assert not order.events.exists()
    assert click_card(ada, Card.objects.get(status="open")) == "sent_to_review"
    assert order.reviews.get().reason == "stale_import"


def test_doubt_from_failed_read_ends_with_next_read(platform, order, ada):
    platform.inject_faults("read", "lose")
    with expect_refusal("shop_unreachable"):
        click_card(ada, create_card(ada, NUMBER))
    run_workers(1)
    assert click_card(ada, create_card(ada, NUMBER)) == "cancelled"
