"""Shopify's own cases, from the customer's click through the outbox to the ledger."""

import pytest

from audit.writer import SYSTEM
from bookstore.integrations import tasks
from bookstore.integrations.connectors.connection import set_writing
from bookstore.models import ShopEvent
from tests.bookstore.integrations.connectors.workers import (
    NUMBER,
    TOTAL,
    age_events,
    assert_settled,
    cancel_copies,
    get_todo_items,
    run_workers,
)
from tests.support.actions import cancel_via_card, create_card, get_order

pytestmark = pytest.mark.parametrize("platform", ["shopify"], indirect=True)


@pytest.mark.parametrize(("status", "expected"), [("SUCCESS", "paid"), ("FAILURE", "failed")])
def test_pending_refund_is_reported_only_when_it_settles(platform, order, ada, status, expected):
    record = platform.get_order(NUMBER)
    record.refund_status = "PENDING"
    cancel_via_card(ada, NUMBER)
    run_workers()
    age_events(days=2)
    run_workers(1)
    assert (order.refunds.get().status, get_todo_items()) == ("due", [])
    record.transactions[-1]["status"] = status
    run_workers(1)
    assert (order.refunds.get().status, platform.request_counts["refund"]) == (expected, 1)
    assert not order.conflicts.exists()


def test_refund_with_gateway_error_goes_to_a_person(platform, order, ada):
    platform.get_order(NUMBER).refund_status = "ERROR"
    cancel_via_card(ada, NUMBER)
    run_workers()
    age_events(minutes=4)
    run_workers(1)
    assert get_todo_items() == [("refund.due", "unclear")]
    assert (order.refunds.get().status, platform.request_counts["refund"]) == ("due", 1)


def test_late_retry_finds_the_refund_by_its_note(platform, order, ada):
    platform.inject_faults("refund", lambda: platform.inject_faults("read", *["reject"] * 50))
    platform.get_order(NUMBER).refund_status = "PENDING"
    cancel_via_card(ada, NUMBER)
    run_workers()
    # As if the worker had died before it stored the response.
    ShopEvent.objects.filter(kind="refund.due").update(job_id="")
    platform.clear_faults()
    platform.elapsed_seconds = 30 * 3600
    age_events(hours=30)
    platform.get_order(NUMBER).transactions[-1]["status"] = "SUCCESS"
    run_workers()
    assert_settled(platform, order, [TOTAL])
    assert platform.request_counts["refund"] == 1


def test_failed_cancellation_job_blocks_the_refund(platform, order, ada):
    fields = platform.get_order(NUMBER).fields
    platform.inject_faults("cancel", lambda: fields.update(returnStatus="IN_PROGRESS"))
    cancel_via_card(ada, NUMBER)
    run_workers()
    assert get_todo_items()[0][0] == "order.cancelled"
    assert "Cannot cancel" in order.events.get(kind="order.cancelled").error
    assert platform.request_counts["refund"] == 0


def test_chargeback_before_the_refund_holds_it(platform, order, ada):
    cancel_via_card(ada, NUMBER)
    platform.get_order(NUMBER).fields["disputes"] = [{"status": "NEEDS_RESPONSE"}]
    run_workers()
    assert (order.refunds.get().status, platform.request_counts["refund"]) == ("held", 0)


def test_discounted_and_taxed_copies_refund_exactly_what_was_paid(platform, ada):
    record = platform.create_order(NUMBER, ada.email, taxesIncluded=False)
    record.add_line("Dune", 3, 100, discount="30.01", tax="27.00")
    record.add_shipping(20, tax=4)
    record.add_transaction("SALE", record.total)
    tasks.sync_shop()
    set_writing(is_enabled=True, actor=SYSTEM)
    order = get_order(NUMBER)
    for _copy in range(2):
        cancel_copies(ada, order, "Dune")
        run_workers()
    cancel_via_card(ada, NUMBER)
    run_workers()
    payments = platform.get_order_state(NUMBER).payments
    assert list(map(str, payments)) == ["98.99", "99.00", "123.00"]
    assert_settled(platform, order, payments)


def test_cancellation_after_the_shop_edited_and_refunded_pays_the_rest(platform, order, ada):
    record = platform.get_order(NUMBER)
    record.add_refund(copies=[(record.lines[1], 1)])
    platform.refund_order(NUMBER, 110)
    tasks.sync_shop()
    assert list(order.lines.values_list("title", flat=True)) == ["Dune"]
    cancel_via_card(ada, NUMBER)
    run_workers()
    assert platform.get_order_state(NUMBER).payments == [110, TOTAL - 110]
    assert not order.conflicts.exists()


def test_unshipped_copy_of_partly_shipped_order_is_removed(platform, order, ada):
    record = platform.get_order(NUMBER)
    record.add_fulfillment([(record.lines[0], 1)])
    tasks.sync_shop()
    cancel_copies(ada, order, "Dune")
    run_workers()
    platform.ship_order(NUMBER, "TRACK2")
    assert_settled(platform, order, [220])
    assert platform.get_order_state(NUMBER).quantities == {"Dune": 1, "Emma": 1}


def test_order_in_another_currency_needs_review(platform, ada):
    record = platform.create_order(NUMBER, ada.email, presentmentCurrencyCode="EUR")
    record.add_line("Dune", 1, 9)
    record.add_transaction("SALE", 9)
    tasks.sync_shop()
    card = create_card(ada, NUMBER)
    assert (card.amount, card.review_reason) == (9, "other_currency")


def test_order_that_the_scopes_no_longer_cover_is_left_to_staff(platform, order, ada):
    cancel_via_card(ada, NUMBER)
    platform.scopes.remove("read_all_orders")
    platform.get_order(NUMBER).fields["processedAt"] = "2020-01-01T00:00:00Z"
    run_workers()
    assert get_todo_items()[0] == ("order.cancelled", "unreadable")
    assert platform.request_counts.keys() <= {"read", "other"}
