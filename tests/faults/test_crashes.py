"""`kill -9` during traffic. `assert_consistent` checks afterwards that each accepted message has
one turn with a reply, and each confirmed card one refund and one audit entry."""

import json
import time

import pytest
import redis

from tests.bookstore.runtime.operator import wait_until
from tests.faults.traffic import MODEL_MESSAGE, ROUTER_MESSAGE


@pytest.mark.parametrize(
    ("targets", "table"),
    [
        (["web"], "bookstore_refund"),
        (["agent"], "assistant_card"),
        (["postgres"], "bookstore_refund"),
        (["valkey"], "assistant_card"),
        (["shop", "beat"], "bookstore_refund"),
    ],
    ids=lambda value: "+".join(value) if isinstance(value, list) else value,
)
def test_process_killed_during_a_transaction_loses_no_data(shop, targets, table):
    with shop.generate_traffic(ROUTER_MESSAGE) as visits:
        with shop.block_write(table):
            shop.kill(*targets)
        shop.wait_until_serving(ROUTER_MESSAGE)
    assert any(visit.confirm_statuses for visit in visits)
    assert all(shop.stack.processes[name].exit_count for name in targets)
    shop.assert_trail_verifies()


def test_message_lost_by_the_broker_gets_a_reply(shop):
    with shop.suspend_process("agent"):
        # The paused worker is already waiting on the queue, and takes the first.
        visits = [shop.send(ROUTER_MESSAGE) for _ in range(3)]
        shop.kill("valkey")
    shop.assert_consistent([shop.finish_visit(visit) for visit in visits])
    assert all(visit.turn["status"] == "done" for visit in visits)


def test_broker_outage_keeps_cards_working_and_messages_queued(shop):
    offered = shop.wait_for_reply(shop.send(ROUTER_MESSAGE))
    shop.stack.stop("valkey")
    try:
        assert shop.finish_visit(offered).confirm_statuses == [200]
        queued = shop.send(ROUTER_MESSAGE)
    finally:
        shop.stack.start("valkey")
    assert shop.finish_visit(queued).confirm_statuses == [200]
    shop.assert_consistent([offered, queued])


def test_task_delivered_twice_runs_once(shop):
    with redis.Redis.from_url(shop.stack.variables["REDIS_URL"]) as broker:
        with shop.suspend_process("agent"):
            visits = [shop.send(ROUTER_MESSAGE) for _ in range(3)]
            tasks = broker.lrange("quick", 0, -1)
            assert tasks
            for task in tasks:
                broker.rpush("quick", build_redelivery(task))
        for visit in visits:
            shop.finish_visit(visit)
        # And once more, after the turn has ended.
        broker.rpush("quick", *map(build_redelivery, tasks))
        wait_until(lambda: not broker.llen("quick") and not broker.hlen("unacked"))
    shop.assert_consistent(visits)
    for visit in visits:
        assert visit.confirm_statuses == [200]
        calls = "SELECT tool FROM audit_auditentry WHERE turn = %s AND tool ~ '^preview'"
        assert shop.run_query(calls, visit.turn["id"]) == [("preview_cancellation",)]


def build_redelivery(task):
    message = json.loads(task)
    message["properties"]["delivery_tag"] = str(time.monotonic_ns())
    return json.dumps(message)


def test_model_worker_killed_during_a_request_is_restarted(shop, ollama):
    with ollama.hanging() as has_pending_request:
        visit = shop.send(MODEL_MESSAGE)
        wait_until(has_pending_request)
        shop.kill("agent-model")
    shop.assert_consistent([shop.finish_visit(visit)])
    assert visit.turn["status"] == "done"


def test_hung_model_delays_only_its_own_turn(shop, ollama):
    with ollama.hanging() as has_pending_request:
        blocked = shop.send(MODEL_MESSAGE)
        wait_until(has_pending_request)
        router_visit = shop.run_visit(ROUTER_MESSAGE)
        shop.finish_visit(blocked)
    assert (blocked.turn["status"], router_visit.confirm_statuses) == ("done", [200])
    shop.assert_consistent([blocked, router_visit])
    shop.wait_until_model_responds()


def test_audit_trail_verifies_after_a_crash_during_sealing(shop):
    with shop.generate_traffic(ROUTER_MESSAGE):
        with shop.block_write("audit_seal"):
            shop.kill("shop", "postgres")
        shop.wait_until_serving(ROUTER_MESSAGE)
    shop.assert_trail_verifies()
