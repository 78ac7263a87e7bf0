"""WooCommerce's own pitfalls. The contract tests cover what all platforms share."""

import ssl
from datetime import timedelta
from decimal import Decimal

import pytest
import trustme
from django.db import OperationalError, transaction
from django.test import Client
from django.urls import reverse

from audit.writer import SYSTEM
from bookstore.integrations import tasks
from bookstore.integrations.connectors import dispatch, ingest
from bookstore.integrations.connectors.protocol import CredentialsRejected
from bookstore.integrations.connectors.registry import get_connector
from bookstore.integrations.connectors.status import find_credentials_error, get_connector_status
from bookstore.integrations.connectors.woocommerce import client
from bookstore.models import Order, OrderLink, Product, ShopConnection
from bookstore.orders.services import conflicts, decisions, payments, returns
from bookstore.orders.services.holds import open_conflict
from tests.bookstore.integrations.connectors.fake_platform import Book, Response
from tests.bookstore.integrations.connectors.fake_woocommerce import format_time, set_metadata
from tests.bookstore.integrations.connectors.workers import (
    BOOKS,
    NUMBER,
    TOTAL,
    age_events,
    assert_settled,
    cancel_copies,
    get_support_mails,
    get_todo_items,
    run_workers,
)
from tests.support.actions import ADDRESS, as_staff, cancel_via_card, click_card, create_card

pytestmark = pytest.mark.parametrize("platform", ["woocommerce"], indirect=True)

NOW = format_time()
TRACKING = [{"key": "_wc_shipment_tracking_items", "value": [{"tracking_number": "T1"}]}]


def fetch_update(platform):
    return get_connector().fetch_order(str(platform.get_order(NUMBER)["id"])).update


def change_address(user, **fields):
    click_card(user, create_card(user, NUMBER, "address"), address=ADDRESS | fields)
    run_workers(1)


def test_statuses_and_payment_evidence(platform):
    cases = [
        ({"status": "pending", "date_paid_gmt": None}, ("pending", 0, [])),
        ({"status": "failed"}, ("pending", 0, [])),
        ({"status": "on-hold"}, ("pending", None, ["unknown_payment"])),
        ({"date_paid_gmt": None}, ("processing", None, ["unknown_payment"])),
        ({"payment_method": "cod"}, ("processing", None, ["pay_on_delivery"])),
        ({"status": "completed", "payment_method": "cod"}, ("delivered", 550, [])),
        ({"status": "packed"}, ("unknown", 550, [])),
        ({"date_completed_gmt": NOW}, ("processing", 550, ["unread_fulfilment"])),
        ({"status": "refunded", "date_completed_gmt": NOW}, ("delivered", 550, [])),
    ]
    for fields, expected in cases:
        platform.add_order(NUMBER, "a@example.org", BOOKS, **fields)
        update = fetch_update(platform)
        assert (update.status, update.paid, list(update.doubts)) == expected, fields


def test_partial_fulfilment_and_tracking_plugin_count_as_shipped(platform, order, ada):
    dune_id = platform.get_order(NUMBER)["line_items"][0]["id"]
    platform.ship_order(NUMBER, counts={dune_id: 2})
    platform.add_order("7002", ada.email, BOOKS, meta_data=TRACKING)
    tasks.sync_shop()
    assert set(Order.objects.filter(link__isnull=False).values_list("status")) == {("shipped",)}
    cancel_copies(ada, order, "Emma")
    run_workers(2)
    assert_settled(platform, order, [110])


def test_completed_order_has_no_unshipped_copy(platform):
    platform.add_order(NUMBER, "a@example.org", BOOKS, status="completed")
    platform.ship_order(NUMBER, counts={platform.get_order(NUMBER)["line_items"][0]["id"]: 1})
    assert [each.lines for each in fetch_update(platform).shipments] == [
        ((0, 1),),
        ((0, 1), (1, 1)),
    ]


def test_draft_or_unavailable_fulfilment(platform):
    platform.add_order(NUMBER, "a@example.org", BOOKS)
    platform.ship_order(NUMBER)
    platform.fulfillments[platform.get_order(NUMBER)["id"]][0]["is_fulfilled"] = "0"
    assert fetch_update(platform).shipments == []
    platform.fulfillments = None
    assert list(fetch_update(platform).doubts) == ["unread_fulfilment"]


def test_status_refunded_is_no_evidence_of_payment(platform, synced_order, ada):
    cancel_via_card(ada, NUMBER)
    platform.update_order(platform.get_order(NUMBER), {"status": "refunded"})
    tasks.sync_shop()
    assert synced_order.refunds.get().status == "held"
    assert synced_order.conflicts.get().kind == "unverified_refund"


def test_manual_cancellation_and_refund_complete_the_list(platform, synced_order, ada):
    cancel_via_card(ada, NUMBER)
    platform.refund_order(NUMBER, TOTAL)
    assert_settled(platform, synced_order, [TOTAL])


def test_marker_of_ended_hold_does_not_hide_shops_hold(platform, order):
    platform.update_order(platform.get_order(NUMBER), {"status": "on-hold"})
    set_metadata(platform.get_order(NUMBER), "bookstore_assistant", "held")
    tasks.sync_shop()
    order.refresh_from_db()
    assert order.status == "pending"


def test_cancellation_that_overwrites_completed_is_not_refunded(platform, order, ada):
    row = platform.get_order(NUMBER)
    platform.inject_faults("cancel", lambda: platform.update_order(row, {"status": "completed"}))
    cancel_via_card(ada, NUMBER)
    run_workers(1)
    assert (order.conflicts.get().kind, order.refunds.get().status) == ("shipped", "held")
    assert platform.request_counts["refund"] == 0


def test_removal_from_order_that_has_just_shipped_is_not_refunded(platform, order, ada):
    row = platform.get_order(NUMBER)
    platform.inject_faults("remove", lambda: platform.update_order(row, {"status": "completed"}))
    cancel_copies(ada, order, "Dune")
    run_workers(2)
    assert platform.request_counts["refund"] == 0
    assert (order.conflicts.get().kind, order.refunds.get().status) == ("items_shipped", "held")


def test_copy_that_shop_has_already_removed_is_not_removed_again(platform, order, ada):
    cancel_copies(ada, order, "Dune")
    row = platform.get_order(NUMBER)
    change = {"id": row["line_items"][0]["id"], "quantity": 1, "total": Decimal(200)}
    platform.update_order(row, {"line_items": [change]})
    run_workers(1)
    assert platform.get_order_state(NUMBER).quantities == {"Dune": 1, "Emma": 1}
    assert order.events.get(kind="order.items_cancelled").reason == "unsupported"


def test_removal_keeps_total_and_refund_names_tax(platform, order, ada):
    cancel_copies(ada, order, "Dune", 2)
    run_workers(2)
    row = platform.get_order(NUMBER)
    assert (row["total"], row["status"]) == (TOTAL, "processing")
    (item,) = platform.refunds[row["id"]][-1]["line_items"]
    assert (item["quantity"], item["refund_total"]) == (0, 400)
    assert item["refund_tax"] == [{"id": 1, "refund_total": 40}]


def test_refund_that_would_close_order_with_copies_left_is_not_sent(platform, order, ada):
    platform.add_order("7002", ada.email, [Book("Dune", 1, 220), Book("Bookmark", 1, 0)])
    tasks.sync_shop()
    cancel_copies(ada, Order.objects.get(number="7002"), "Dune")
    run_workers(2)
    assert get_todo_items() == [("refund.due", "unsupported")]
    assert not platform.get_order_state("7002").is_cancelled


def test_failure_of_products_alone_mails_staff_once(platform, synced_order, monkeypatch):
    def reject_request(cursor):
        raise CredentialsRejected("HTTP 403")

    monkeypatch.setattr(get_connector(), "fetch_products", reject_request)
    ShopConnection.objects.update(products_synced_at=None)
    tasks.sync_shop()
    tasks.sync_shop()
    assert get_support_mails() == ["sync_stopped"]


def test_lost_removal_is_not_resent(platform, order, ada):
    platform.inject_faults("remove", "lose")
    cancel_copies(ada, order, "Dune")
    run_workers(2)
    age_events(minutes=4)
    run_workers(1)
    assert get_todo_items() == [("order.items_cancelled", "unclear")]
    assert (platform.request_counts["remove"], platform.request_counts["refund"]) == (1, 0)


def test_return_is_refunded_with_its_copies(platform, order, ada, support):
    platform.update_order(platform.get_order(NUMBER), {"status": "completed"})
    tasks.sync_shop()
    click_card(ada, create_card(ada, NUMBER, "return"), copies={order.lines.first().pk: 1})
    review, actor = order.reviews.get(), as_staff(support)
    returns.accept_return(review=review, actor=actor)
    returns.receive_return(review=review, actor=actor)
    decisions.approve_review(review=review, amount=220, actor=actor)
    run_workers(1)
    assert_settled(platform, order, [220])
    assert order.lines.first().refunded_quantity == 1


def test_record_left_by_crash_goes_to_a_person(platform, order, ada, support, client_of):
    platform.gateway_faults[platform.get_order(NUMBER)["id"]] = "crash"
    cancel_via_card(ada, NUMBER)
    run_workers(2)
    age_events(minutes=4)
    run_workers(1)
    assert (order.refunds.get().status, get_todo_items()) == ("due", [("refund.due", "unclear")])
    url = reverse("admin:bookstore_todo_change", args=[order.events.latest("id").pk])
    page = client_of(support).get(url).text
    assert "may already have been paid" in page
    assert "Pay it in the shop" not in page
    client_of(support).post(url, {"step": "paid", "reference": "seen at the gateway"})
    assert_settled(platform, order, [TOTAL])


@pytest.mark.parametrize("is_record_deleted", [False, True])
def test_retry_is_sent_only_without_record_of_earlier_attempt(
    platform, order, ada, support, is_record_deleted
):
    row, actor = platform.get_order(NUMBER), as_staff(support)
    platform.gateway_faults[row["id"]] = "crash"
    cancel_copies(ada, order, "Emma")
    run_workers(2)
    age_events(minutes=4)
    run_workers(1)
    platform.gateway_faults.clear()
    if is_record_deleted:
        platform.refunds[row["id"]].pop()
    refund = payments.report_failed(request=order.events.latest("id"), reason="No", actor=actor)
    payments.retry_refund(refund=refund, attempt=refund.attempt, actor=actor)
    run_workers(1)
    expected = (2, []) if is_record_deleted else (1, [("refund.due", "unclear")])
    assert (platform.request_counts["refund"], get_todo_items()) == expected


def test_refused_refund_is_not_resent_after_database_failure(platform, order, ada, monkeypatch):
    def fail_hand_over(*arguments):
        raise OperationalError

    platform.refuse_refunds(NUMBER)
    cancel_via_card(ada, NUMBER)
    with monkeypatch.context() as patch, pytest.raises(OperationalError):
        patch.setattr(dispatch, "_hand_over", fail_hand_over)
        run_workers(1)
    run_workers(1)
    assert platform.request_counts["refund"] == 1


def test_refund_that_was_held_during_its_refusal_is_not_resent(
    platform, order, ada, support, monkeypatch
):
    def hold_and_send_refund(operation):
        with transaction.atomic():
            open_conflict(order, "new_doubt", SYSTEM)
        return send_refund(operation)

    send_refund = get_connector().send_refund
    monkeypatch.setattr(get_connector(), "send_refund", hold_and_send_refund)
    platform.refuse_refunds(NUMBER)
    cancel_via_card(ada, NUMBER)
    run_workers(1)
    seen, actor = conflicts.get_conflict_state(order).seen, as_staff(support)
    conflicts.resolve_conflicts(order=order, resolution="pay", seen=seen, note="", actor=actor)
    age_events(minutes=4)
    run_workers(2)
    assert platform.request_counts["refund"] == 1
    assert ("refund.due", "unclear") in get_todo_items()


def test_gateway_without_refunds_is_not_called(platform, order, ada):
    platform.get_order(NUMBER)["payment_method"] = "bacs"
    cancel_via_card(ada, NUMBER)
    run_workers(1)
    assert get_todo_items() == [("refund.due", "unsupported")]
    assert '"bacs" cannot pay refunds' in order.events.latest("id").error
    assert platform.request_counts["refund"] == 0


def test_read_only_key_syncs_and_leaves_writes_to_staff(platform, order, ada):
    platform.permission = "read"
    ShopConnection.objects.update(webhooks_checked_at=None)
    tasks.sync_shop()
    assert get_connector_status().is_working
    assert ShopConnection.objects.get().webhook_error
    cancel_via_card(ada, NUMBER)
    run_workers(1)
    assert get_todo_items() == [("order.cancelled", "refused"), ("refund.due", "blocked")]


@pytest.mark.parametrize(
    ("city", "expected"),
    [("Kadıköy", ("Kadıköy", "TR34")), ("Çankaya / ankara", ("Çankaya", "TR06")), ("Bodrum", None)],
)
def test_address_change_keeps_state_consistent(platform, order, ada, city, expected):
    change_address(ada, city=city)
    shipping = platform.get_order(NUMBER)["shipping"]
    if expected:
        assert (shipping["city"], shipping["state"], get_todo_items()) == (*expected, [])
    else:
        assert get_todo_items() == [("order.address_changed", "unsupported")]


def test_address_in_another_country_is_left_to_staff(platform, order, ada, support):
    change_address(ada, country="Germany")
    decisions.approve_review(review=order.reviews.get(), amount=0, actor=as_staff(support))
    run_workers(1)
    expected = [("order.address_changed", "unsupported"), ("order.released", "blocked")]
    assert get_todo_items() == expected
    assert platform.get_order(NUMBER)["total"] == TOTAL


def test_recalculated_total_is_reported_and_payment_is_kept(platform, order, ada):
    platform.tax_rates["TR"] = Decimal("0.20")
    change_address(ada)
    order.refresh_from_db()
    assert "from 572.00 to 624.00" in order.events.get().error
    assert (order.paid, order.doubts) == (TOTAL, ["total_changed"])


def test_paging_misses_no_order_when_others_are_deleted(platform, monkeypatch):
    monkeypatch.setattr(client, "PAGE_SIZE", 4)
    for index in range(12):
        platform.add_order(index, "a@example.org", BOOKS, date_modified_gmt=NOW)
    platform.inject_faults("read", None, lambda: [platform.delete_order(n) for n in (8, 9, 10)])
    cursor, has_more, numbers = {}, True, []
    while has_more:
        orders, cursor, has_more, _total = get_connector().fetch_orders(cursor)
        numbers += [int(order.update.number) for order in orders]
    assert numbers == list(range(11, -1, -1))

    for index in range(12):
        platform.get_order(index)["date_modified_gmt"] = format_time(timedelta(minutes=index * 9))
    assert [each.update.number for each in get_connector().fetch_orders(cursor).content] == ["0"]


def test_short_page_does_not_end_pass(platform, monkeypatch):
    list_rows = platform._list_rows
    monkeypatch.setattr(
        platform, "_list_rows", lambda rows, query: list_rows(rows, query | {"per_page": 3})
    )
    for index in range(1, 8):
        platform.add_order(index, "a@example.org", BOOKS)
    tasks.sync_shop()
    assert OrderLink.objects.filter(problem="").count() == 7


@pytest.mark.parametrize("is_endless", [False, True])
def test_order_with_unreadable_refunds_is_retried_and_does_not_stop_sync(
    platform, monkeypatch, is_endless
):
    def fail_refunds(request):
        if not request.path.endswith("/refunds"):
            return handle_request(request)
        return Response([{}] * client.PAGE_SIZE) if is_endless else Response("Fatal error", 500)

    platform.add_order("1", "a@example.org", BOOKS)
    platform.add_order("2", "a@example.org", BOOKS)
    platform.refund_order("2", 50)
    handle_request = platform.handle_request
    with monkeypatch.context() as patch:
        patch.setattr(client, "MAX_LIST_LENGTH", 200)
        patch.setattr(platform, "handle_request", fail_refunds)
        tasks.sync_shop()
        run_workers(1)
    assert OrderLink.objects.get(problem="").order.number == "1"
    run_workers(1)
    assert Order.objects.get(number="2").refunded_elsewhere == 50


def test_exception_in_upsert_of_one_order_does_not_stop_sync(platform, monkeypatch):
    def reject_second_order(updates, *arguments):
        if any(update.number == "2" for update in updates):
            raise IndexError("a@example.org")
        return upsert_orders(updates, *arguments)

    upsert_orders = ingest.upsert_orders
    monkeypatch.setattr(ingest, "upsert_orders", reject_second_order)
    for number in "123":
        platform.add_order(number, "a@example.org", BOOKS)
    tasks.sync_shop()
    assert dict(OrderLink.objects.values_list("order__number", "problem")) == {
        "1": "",
        "3": "",
        None: "This order could not be stored (IndexError).",
    }


def test_malformed_orders_are_listed_and_do_not_stop_sync(platform, admin, client_of):
    platform.add_order("1", "a@example.org", [Book("<b>A\0</b>" + "x" * 400, 1, 110)])
    platform.add_order("<i>2</i>", "a@example.org", BOOKS)
    platform.add_order("3", "a@example.org", BOOKS, total="-5")
    platform.add_order("4", "a@example.org", BOOKS, date_created_gmt=None)
    platform.add_order("5", "a@example.org", BOOKS, status="checkout-draft")
    platform.add_order("7", "a@example.org", BOOKS, total="NaN")
    platform.add_order("8", "a@example.org", BOOKS, line_items=None)
    platform.add_order("9", "a@example.org", BOOKS, line_items=[{"product_id": None}])
    platform.add_order("6", "a@example.org", BOOKS)
    platform.add_order("6", "b@example.org", BOOKS)
    tasks.sync_shop()
    assert set(OrderLink.objects.values_list("order__number", flat=True)) == {"1", "6", None}
    assert OrderLink.objects.exclude(problem="").count() == 7
    page = client_of(admin).get(reverse("admin:bookstore_shopconnection_changelist")).text
    assert "also has the number 6" in page


def test_products_variations_and_digital_lines(platform, ada):
    author = [{"name": "Author", "options": ["James Joyce"]}]
    parent_id = platform.add_product("U", "Ulysses", 0, None, type="variable", attributes=author)
    variation = {"type": "variation", "parent_id": parent_id, "attributes": [{"option": "EPUB"}]}
    platform.add_product("EPUB", "EPUB", 44, None, virtual=True, **variation)
    platform.add_product("EMMA", "Emma", 110, 3, global_unique_id="978-0-441-17271-9")
    platform.add_order(NUMBER, ada.email, [Book("EPUB", 1, 44), Book("Emma", 1, 110)])
    tasks.sync_shop()
    assert list(
        Product.objects.order_by("sku").values_list("title", "author", "isbn", "stock")
    ) == [
        ("Emma", "", "9780441172719", 3),
        ("Ulysses - EPUB", "James Joyce", "", 1),
    ]
    assert create_card(ada, NUMBER).review_reason == "digital_item"
    platform.find_product("EMMA")["status"] = "draft"
    ShopConnection.objects.update(products_synced_at=None)
    tasks.sync_shop()
    assert Product.objects.get().sku == "EPUB"


def test_ping_gets_200_and_disabled_webhook_is_enabled_again(platform, synced_order):
    form_type = "application/x-www-form-urlencoded"
    assert Client().post("/connectors/woocommerce/", "webhook_id=1", form_type).status_code == 200
    for webhook in platform.webhooks.values():
        webhook["status"] = "disabled"
    ShopConnection.objects.update(webhooks_checked_at=None)
    tasks.sync_shop()
    assert len(platform.get_webhook_urls()) == len(platform.webhooks) == 6


def test_errors_name_their_cause(platform, settings, monkeypatch):
    monkeypatch.setattr(platform, "handle_request", lambda request: Response("<html>", 404))
    assert "permalinks" in find_credentials_error()
    settings.WOOCOMMERCE_SECRET = ""
    get_connector.cache_clear()
    assert find_credentials_error() == "BOOKSTORE_WOOCOMMERCE_SECRET must be set."


def test_https_uses_basic_authentication(platform, settings, monkeypatch, tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    platform.enable_tls(context)
    settings.CONNECTOR_URL = platform.url
    assert find_credentials_error() == ""
