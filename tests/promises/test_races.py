"""Races on concurrent connections. Each has a control that shows the race without the guard."""

import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from decimal import Decimal
from functools import partial

import pytest
from django.db import connections
from django.db.models import Sum
from django.utils import timezone

from assistant.cards.current import refresh_cards
from assistant.models import Card, Turn
from assistant.turns.sweep import sweep_turns
from bookstore.core import locks
from bookstore.core.errors import Refusal
from bookstore.models import Refund, Review
from bookstore.orders.services import base, cancellations, decisions
from tests.support.actions import (
    as_staff,
    cancel_via_card,
    click_card,
    create_card,
    get_audit_rows,
    get_order,
)
from tests.support.agent import build_call_step

with_and_without_guard = pytest.mark.parametrize(
    "guarded", [True, False], ids=["guarded", "control"]
)


def run_concurrently(*actions):
    """Run each action on its own connection. Return results, refusal codes or exception names."""
    start = threading.Barrier(len(actions))

    def run_action(action):
        try:
            connections["default"].ensure_connection()
            start.wait()
            return action()
        except Refusal as refusal:
            return refusal.code
        except Exception as error:
            return type(error).__name__
        finally:
            connections.close_all()

    with ThreadPoolExecutor(len(actions)) as pool:
        return list(pool.map(run_action, actions))


@pytest.fixture
def replace_everywhere(monkeypatch):
    def replace(function, replacement):
        for name, module in list(sys.modules.items()):
            is_project_module = name.startswith(("assistant.", "bookstore."))
            if is_project_module and getattr(module, function.__name__, None) is function:
                monkeypatch.setattr(module, function.__name__, replacement)

    return replace


@pytest.fixture
def remove_locks(replace_everywhere):
    def remove(*, customer=True, order=True):
        if customer:
            replace_everywhere(locks.lock_customer, lambda customer_id: None)
        if order:
            replace_everywhere(base.lock_order, lambda order: order.refresh_from_db())

    return remove


@pytest.fixture
def synchronize_before(replace_everywhere):
    """Block a thread before `write` until a second thread arrives or the barrier times out."""

    def install_barrier(write, timeout):
        barrier = threading.Barrier(2, timeout=timeout)
        arrivals = iter(range(2))

        def wait_and_write(*args, **kwargs):
            if next(arrivals, None) is not None:
                with suppress(threading.BrokenBarrierError):
                    barrier.wait()
            return write(*args, **kwargs)

        replace_everywhere(write, wait_and_write)

    return lambda write, guarded: install_barrier(write, 0.5 if guarded else 20)


@with_and_without_guard
def test_concurrent_clicks_on_one_card_create_one_refund(
    ada, remove_locks, synchronize_before, guarded
):
    card = create_card(ada, 1042)
    synchronize_before(cancellations.create_refund, guarded)
    if not guarded:
        remove_locks()

    results = Counter(run_concurrently(*[partial(click_card, ada, card)] * 50))

    assert (results == {"cancelled": 1, "used": 49}) == guarded, results
    # Without the locks a second click gets as far as the write, and a constraint stops it.
    assert ("IntegrityError" in results) != guarded
    assert Refund.objects.get().amount == 650


@with_and_without_guard
def test_concurrent_cards_cannot_exceed_the_daily_limit(
    ada, make_order, remove_locks, replace_everywhere, synchronize_before, guarded
):
    cards = [create_card(ada, make_order(ada, 900)) for _ in range(2)]
    synchronize_before(cancellations.create_refund, guarded)
    if not guarded:
        remove_locks(order=False)
        # Each click would replace the other's card, and PostgreSQL would end that deadlock.
        replace_everywhere(refresh_cards, lambda customer_id: None)

    run_concurrently(*(partial(click_card, ada, card) for card in cards))

    assert Refund.objects.aggregate(sum=Sum("amount"))["sum"] == (900 if guarded else 1800)


@with_and_without_guard
def test_click_during_a_shipment_creates_no_refund(ada, login, remove_locks, guarded):
    card = create_card(ada, 1042)
    if not guarded:
        remove_locks(customer=False)
    shop, monitor = login("bookstore_app"), login("superuser")
    shop.execute("BEGIN; UPDATE bookstore_order SET status = 'shipped' WHERE number = '1042'")

    def commit_when_click_blocks():
        deadline = time.monotonic() + 20
        waiting = "SELECT 1 FROM pg_locks WHERE NOT granted"
        while not monitor.execute(waiting).fetchone() and time.monotonic() < deadline:
            time.sleep(0.01)
        shop.execute("COMMIT")

    run_concurrently(partial(click_card, ada, card), commit_when_click_blocks)

    actual = get_order(1042).status, Refund.objects.count()
    assert actual == (("shipped", 0) if guarded else ("cancelled", 1))


@with_and_without_guard
def test_concurrent_approvals_produce_one_decision(
    ada, support, support2, remove_locks, synchronize_before, guarded
):
    cancel_via_card(ada, 1045)
    synchronize_before(decisions.count_required_approvers, guarded)
    if not guarded:
        remove_locks()

    def build_approval(agent):
        review = Review.objects.select_related("order").get()
        return partial(
            decisions.approve_review, review=review, amount=Decimal(1450), actor=as_staff(agent)
        )

    results = sorted(run_concurrently(build_approval(support), build_approval(support2)))

    assert (results == ["already_decided", "approved"]) == guarded, results
    if guarded:
        assert get_order(1045).events.filter(kind="refund.due").count() == 1


@with_and_without_guard
def test_retry_revokes_the_previous_workers_token(agent, ada, superuser_sql, guarded):
    web = connections["default"]

    def expire_lease_during_step(context):
        superuser_sql.execute("CREATE TEMP TABLE old AS TABLE bookstore_customertoken")
        with agent.as_web(web):
            Turn.objects.update(lease_until=timezone.now())
            sweep_turns()
        if not guarded:
            superuser_sql.execute("INSERT INTO bookstore_customertoken TABLE old")
        superuser_sql.execute("DROP TABLE old")
        return build_call_step("preview_cancellation", numbers=["1044"])

    retry = build_call_step("preview_cancellation", numbers=["1042"])
    agent.say(ada, "hm", expire_lease_during_step, retry)

    expected_number = "1042" if guarded else "1044"
    assert [card.order.number for card in Card.objects.all()] == [expected_number]
    assert get_audit_rows("order", source="assistant") == [(expected_number,)]
