"""The contract of every connector for the outbox: nothing is lost, and nothing is paid twice."""

import os
import signal

import pytest

from audit.writer import SYSTEM
from bookstore.core.task_queue import app
from bookstore.integrations import tasks
from bookstore.integrations.connectors.connection import set_writing
from bookstore.integrations.connectors.registry import get_connector
from bookstore.models import ShopConnection, ShopEvent
from bookstore.orders.services.conflicts import get_conflict_state, resolve_conflicts
from bookstore.orders.services.decisions import approve_review, decline_review
from bookstore.orders.services.holds import open_conflict
from bookstore.orders.services.restore import mark_restored
from bookstore.outbox.shop_events import SEND_CONNECTOR_EVENTS, enqueue_shop_event
from tests.bookstore.integrations.connectors.fake_platform import Book
from tests.bookstore.integrations.connectors.workers import (
    NUMBER,
    TOTAL,
    age_events,
    assert_settled,
    cancel_copies,
    get_support_mails,
    get_todo_items,
    run_workers,
)
from tests.support.actions import (
    ADDRESS,
    as_staff,
    cancel_via_card,
    click_card,
    create_card,
    get_audit_rows,
    get_order,
)

NEW_ADDRESS = ADDRESS | {"city": "Kadıköy, İstanbul", "postcode": "34710"}


@pytest.fixture
def held_order(platform, order, ada):
    """An order over the self-service limit, whose cancellation awaits review."""
    platform.add_order("7002", ada.email, [Book("Atlas", 1, 1650)])
    tasks.sync_shop()
    assert cancel_via_card(ada, 7002) == "sent_to_review"
    run_workers()
    return get_order(7002)


def test_read_only_connector_writes_nothing(platform, synced_order, ada):
    cancel_via_card(ada, NUMBER)
    set_writing(is_enabled=True, actor=SYSTEM)
    run_workers()
    assert get_todo_items() == [("order.cancelled", "read_only"), ("refund.due", "read_only")]
    assert platform.request_counts.keys() <= {"read", "other"}


def test_switching_writing_off_moves_unsent_events_to_list(platform, order, ada):
    cancel_via_card(ada, NUMBER)
    set_writing(is_enabled=False, actor=SYSTEM)
    run_workers()
    assert get_todo_items() == [("order.cancelled", "read_only"), ("refund.due", "blocked")]
    assert platform.request_counts.keys() <= {"read", "other"}


def test_cancellation_is_executed_and_refunded_once(platform, order, ada):
    cancel_via_card(ada, NUMBER)
    run_workers()
    assert platform.get_order_state(NUMBER).is_cancelled
    assert_settled(platform, order, [TOTAL])
    assert order.refunds.get().in_shop_total
    assert ("sent", TOTAL) in get_audit_rows("result", "amount", tool="send_shop_event")


def test_removals_and_cancellation_refund_exactly_the_total(platform, order, ada):
    cancel_copies(ada, order, "Dune")
    run_workers()
    assert platform.get_order_state(NUMBER).quantities == {"Dune": 1, "Emma": 1}
    assert_settled(platform, order, [220])
    cancel_copies(ada, order, "Dune")
    run_workers()
    state = platform.get_order_state(NUMBER)
    assert (state.quantities, state.is_cancelled) == ({"Emma": 1}, False)
    cancel_via_card(ada, NUMBER)
    run_workers()
    assert_settled(platform, order, [220, 220, 132])


def test_remaining_copies_ship_without_conflict(platform, order, ada):
    cancel_copies(ada, order, "Dune", 2)
    run_workers()
    platform.ship_order(NUMBER)
    assert_settled(platform, order, [440])
    assert order.status == "shipped"


def test_equal_refund_of_shop_is_not_mistaken_for_ours(platform, order, ada):
    cancel_copies(ada, order, "Emma")
    platform.inject_faults("refund", lambda: platform.refund_order(NUMBER, 110))
    run_workers()
    tasks.sync_shop()
    assert get_order(NUMBER).refunded_elsewhere == 110
    assert list(order.refunds.values_list("status", "in_shop_total")) == [("paid", True)]


def test_address_is_changed(platform, order, ada):
    assert click_card(ada, create_card(ada, NUMBER, "address"), address=NEW_ADDRESS)
    platform.inject_faults("address", "drop")
    run_workers()
    assert platform.get_order_state(NUMBER).street == NEW_ADDRESS["street"]
    platform.ship_order(NUMBER)
    assert_settled(platform, order, [])


def test_hold_causes_no_doubt_and_is_released(platform, held_order, support):
    assert platform.get_order_state("7002").is_held
    assert (held_order.status, held_order.doubts) == ("held", [])
    decline_review(review=held_order.reviews.get(), reason="No", actor=as_staff(support))
    run_workers()
    assert not platform.get_order_state("7002").is_held
    assert (get_order(7002).status, get_order(7002).doubts) == ("processing", [])


def test_approved_cancellation_of_held_order_is_refunded(platform, held_order, support):
    approve_review(review=held_order.reviews.get(), amount=1650, actor=as_staff(support))
    run_workers()
    assert_settled(platform, held_order, [1650])


@pytest.mark.parametrize("fault", ["drop", "error", "hang", "throttle"])
@pytest.mark.parametrize("operation", ["remove", "cancel", "refund"])
def test_write_takes_effect_once_despite_fault(platform, order, ada, settings, operation, fault):
    if fault == "hang":
        settings.CONNECTOR_TIMEOUT_SECONDS = 1
    platform.inject_faults(operation, fault)
    if operation == "remove":
        cancel_copies(ada, order, "Dune")
    else:
        cancel_via_card(ada, NUMBER)
    run_workers(6)
    assert_settled(platform, order, [220 if operation == "remove" else TOTAL])
    if operation == "remove":
        assert platform.get_order_state(NUMBER).quantities == {"Dune": 1, "Emma": 1}


def test_lost_refund_is_resent_only_with_idempotency_key(platform, order, ada):
    platform.inject_faults("refund", "lose")
    cancel_via_card(ada, NUMBER)
    run_workers(6)
    if get_connector().refund_idempotency_window:
        assert_settled(platform, order, [TOTAL])
        return
    assert get_todo_items() == []
    age_events(minutes=4)
    run_workers()
    assert get_todo_items() == [("refund.due", "unclear")]
    assert get_support_mails() == ["connector_handover"]
    assert platform.request_counts["refund"] == 1


def test_lost_refund_goes_to_a_person_after_idempotency_window(platform, order, ada):
    platform.inject_faults("refund", *["lose"] * 20)
    cancel_via_card(ada, NUMBER)
    run_workers()
    platform.clear_faults()
    age_events(days=2)
    run_workers()
    assert get_todo_items() == [("refund.due", "unclear")]
    assert platform.get_order_state(NUMBER).payments == []


def test_refund_waits_until_shop_has_accepted_cancellation(platform, order, ada):
    platform.inject_faults("cancel", *["throttle"] * 100)
    cancel_via_card(ada, NUMBER)
    run_workers(2)
    assert get_todo_items() == []
    age_events(minutes=16)
    run_workers(1)
    assert get_todo_items() == [("order.cancelled", "unreachable"), ("refund.due", "blocked")]
    assert platform.request_counts["refund"] == 0


@pytest.mark.parametrize("is_whole_order", [True, False])
def test_shipment_before_the_write_stops_it_and_the_refund(platform, order, ada, is_whole_order):
    if is_whole_order:
        cancel_via_card(ada, NUMBER)
    else:
        cancel_copies(ada, order, "Emma")
    platform.ship_order(NUMBER)
    run_workers()
    assert platform.request_counts.keys() <= {"read", "other"}
    assert (order.refunds.get().status, order.conflicts.count()) == ("held", 1)


def test_refund_of_shop_before_ours_holds_it(platform, order, ada):
    cancel_via_card(ada, NUMBER)
    platform.refund_order(NUMBER, 100)
    run_workers()
    assert platform.get_order_state(NUMBER).payments == [100]
    assert order.conflicts.get().kind == "unexplained_refund"


def test_refund_that_was_held_before_sending_is_paid_once(platform, order, ada, support):
    cancel_via_card(ada, NUMBER)
    open_conflict(order, "new_doubt", SYSTEM)
    run_workers()
    assert platform.get_order_state(NUMBER).payments == []
    seen = get_conflict_state(order).seen
    resolve_conflicts(order=order, resolution="pay", seen=seen, note="", actor=as_staff(support))
    run_workers()
    assert platform.get_order_state(NUMBER).payments == [TOTAL]
    assert order.refunds.get().status == "paid"


def test_refused_refund_goes_to_staff_and_is_not_retried(platform, order, ada):
    platform.refuse_refunds(NUMBER)
    cancel_via_card(ada, NUMBER)
    run_workers(6)
    # A platform may also record the gateway's refusal as a failed refund.
    is_failed = order.refunds.get().status == "failed"
    assert get_todo_items() == ([] if is_failed else [("refund.due", "refused")])
    assert len(get_support_mails()) == 1
    assert platform.request_counts["refund"] == 1


def test_replacement_goes_on_list_with_reason(order):
    enqueue_shop_event(ShopEvent.Kind.REPLACEMENT_DUE, order, copies=[(order.lines.first().pk, 1)])
    assert get_todo_items() == [("order.replacement_due", "unsupported")]


def test_events_of_removed_connector_move_to_list(order, ada, settings):
    cancel_via_card(ada, NUMBER)
    settings.CONNECTOR = settings.CONNECTOR_URL = ""
    run_workers(1)
    assert [kind for kind, _reason in get_todo_items()] == ["order.cancelled", "refund.due"]


def test_restore_sends_nothing_and_switches_writing_off(platform, order, ada):
    cancel_via_card(ada, NUMBER)
    mark_restored()
    run_workers()
    tasks.sync_shop()
    assert get_todo_items() == [("order.cancelled", "restored"), ("refund.held", "restored")]
    assert platform.request_counts.keys() <= {"read", "other"}
    assert not ShopConnection.objects.get().is_writing_enabled
    assert get_order(NUMBER).restored_at is None


def test_worker_killed_during_refund_pays_once(
    platform, order, ada, running, settings, monkeypatch, superuser_sql
):
    monkeypatch.undo()
    settings.CONNECTOR_REREAD_SECONDS = 120
    platform.inject_faults("refund", "hang")
    with running("shop", env=platform.get_variables()) as stack:
        # The real worker also serves the read that precedes the cancellation.
        assert cancel_via_card(ada, NUMBER) == "cancelled"
        for _attempt in range(120):
            if platform.hang_event.wait(0.5):
                break
            app.send_task(SEND_CONNECTOR_EVENTS, queue="shop")
        assert order.refunds.get().status == "due"
        os.killpg(stack.processes["shop"].pid, signal.SIGKILL)
    # This returns once PostgreSQL has released the dead worker's lock.
    superuser_sql.execute("SELECT pg_advisory_xact_lock(hashtext('connector-outbox'), 0)")
    run_workers()
    assert_settled(platform, order, [TOTAL])
    assert platform.request_counts["refund"] == 1
