"""An unresponsive shop blocks one worker process for each connector task, and no more."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from bookstore.core.task_queue import app
from bookstore.integrations import tasks
from bookstore.integrations.connectors.refresh import REFRESH_ORDER
from bookstore.models import OrderLink, RefreshRequest
from bookstore.runtime.processes import PROCESSES
from tests.bookstore.integrations.connectors.workers import NUMBER
from tests.support.actions import cancel_via_card

pytestmark = pytest.mark.parametrize("platform", ["woocommerce"], indirect=True)


def run_task(task):
    try:
        task()
    finally:
        connection.close()


def test_hanging_shop_leaves_a_worker_process_free(platform, order, ada, monkeypatch):
    def reread_order():
        tasks.refresh_order(external_id)

    cancel_via_card(ada, NUMBER)
    external_id, sent_tasks = order.link.external_id, []
    for each in ("1", "2", external_id):
        RefreshRequest.objects.create(resource="order", external_id=each)
    monkeypatch.setattr(app, "send_task", lambda name, *_, **options: sent_tasks.append(name))
    platform.inject_faults("read", *["hang"] * 4)
    shop_tasks = [tasks.sync_shop, tasks.refresh_records, tasks.send_connector_events, reread_order]
    with ThreadPoolExecutor(len(shop_tasks)) as pool:
        futures = []
        try:
            for task in shop_tasks:
                platform.hang_event.clear()
                futures.append(pool.submit(run_task, task))
                # The last of these shows that the other three do not block a confirmation's read.
                assert platform.hang_event.wait(20)
            request_count = platform.request_counts.total()
            for task in shop_tasks:
                task()
            assert platform.request_counts.total() == request_count
            assert sent_tasks == [REFRESH_ORDER]
        finally:
            platform.resume_event.set()
    for future in futures:
        future.result()
    (option,) = (each for each in PROCESSES["shop"].command if each.startswith("--concurrency="))
    assert int(option.partition("=")[2]) > len(shop_tasks)


def test_reread_that_has_timed_out_is_left_to_refresh_records(platform, order):
    link, requested_at = order.link, timezone.now() - timedelta(minutes=1)
    RefreshRequest.objects.create(
        resource="order", external_id=link.external_id, requested_at=requested_at
    )
    tasks.refresh_order(link.external_id)
    assert OrderLink.objects.get().read_at == link.read_at
    tasks.refresh_records()
    assert OrderLink.objects.get().read_at > link.read_at
