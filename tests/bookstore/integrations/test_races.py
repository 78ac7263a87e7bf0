"""An import and a card confirmation, each on its own connection."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connections, transaction

from bookstore.core.locks import lock_intake
from bookstore.integrations.upsert import batch
from bookstore.models import Conflict, Refund
from tests.bookstore.integrations.shop import build_row, get_refund, import_rows
from tests.support.actions import (
    cancel_via_card,
    click_card,
    create_card,
    expect_refusal,
    get_order,
)


@pytest.fixture
def run_concurrently():
    """Starts a function on another connection."""

    def run(function):
        try:
            return function()
        finally:
            connections.close_all()

    with ThreadPoolExecutor(2) as pool:
        yield lambda function: pool.submit(run, function)


@pytest.fixture
def wait_until_blocked(superuser_sql):
    def wait(future):
        while not superuser_sql.execute("SELECT 1 FROM pg_locks WHERE NOT granted").fetchone():
            assert not future.done(), "it took no lock"
            time.sleep(0.01)
        return future

    return wait


def test_confirmation_waits_for_import_and_sees_shipment(ada, run_concurrently, wait_until_blocked):
    card = create_card(ada, 1042)
    with transaction.atomic():
        import_rows(build_row(1042, ada.email, "shipped", 650))
        future = wait_until_blocked(run_concurrently(lambda: click_card(ada, card)))
    with expect_refusal("replaced"):
        future.result()
    assert not Refund.objects.exists()


@pytest.mark.parametrize("guarded", [True, False], ids=["guarded", "control"])
def test_import_waits_for_confirmation_and_holds_refund(
    ada, run_concurrently, wait_until_blocked, monkeypatch, guarded
):
    if not guarded:
        monkeypatch.setattr(batch, "_lock_and_find_stale", lambda plans: set())
    with transaction.atomic():
        cancel_via_card(ada, 1042)
        future = run_concurrently(lambda: import_rows(build_row(1042, ada.email, "shipped", 650)))
        wait_until_blocked(future)
    future.result()
    outcome = (get_order(1042).status, get_refund(1042).status, Conflict.objects.count())
    assert outcome == (("cancelled", "held", 1) if guarded else ("shipped", "due", 0))


def test_import_sees_concurrent_return(deniz, run_concurrently, wait_until_blocked):
    with transaction.atomic():
        click_card(
            deniz, create_card(deniz, 1038, "return"), copies={get_order(1038).lines.first().pk: 1}
        )
        row = build_row(1038, deniz.email, "delivered", 530, refunded=420)
        future = wait_until_blocked(run_concurrently(lambda: import_rows(row)))
    assert future.result().report["conflict_orders"] == ["1038"]


def test_import_locks_only_changed_orders(ada, run_concurrently):
    import_rows(build_row(1, ada.email, "pending"))
    with transaction.atomic():
        import_rows(
            build_row(1, ada.email, "pending"),
            build_row(2, ada.email),
            build_row(1044, ada.email, "shipped"),
        )
        assert (
            run_concurrently(lambda: cancel_via_card(ada, 1042)).result(timeout=60) == "cancelled"
        )


def test_concurrent_imports_create_one_customer(db, run_concurrently, wait_until_blocked):
    with transaction.atomic():
        import_rows(build_row(1))
        second = wait_until_blocked(
            run_concurrently(lambda: import_rows(build_row(1), build_row(2)))
        )
    assert second.result().report["outcomes"] == {"unchanged": 1, "created": 1}
    assert get_order(1).customer_id == get_order(2).customer_id


def test_api_updates_but_does_not_create_during_import(shop, run_concurrently):
    with transaction.atomic():
        lock_intake()
        assert (
            run_concurrently(lambda: shop.put(1042, status="shipped")).result().status_code == 200
        )
        new = run_concurrently(lambda: shop.put(1)).result()
    assert (new.status_code, new["Retry-After"]) == (503, "10")
    assert shop.put(1).status_code == 201
