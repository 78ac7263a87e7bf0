"""Upserts any number of order updates atomically.

A card confirmation and an import serialise on the order's row lock, and the second rereads the
order. The customer lock is not taken: it guards cards and the daily limit, which no update changes,
and PostgreSQL cannot hold one for each customer of a large file. Row locks last until the commit,
so the slow work comes before them. Only one batch at a time is in memory uncompressed.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain

from django.db import connection, transaction

from audit.writer import Actor
from bookstore.core import bulk
from bookstore.core.locks import lock_intake
from bookstore.core.pubsub import publish_update
from bookstore.integrations.spooling import CompressedList, split_batches
from bookstore.integrations.updates import OrderUpdate, ProgressCallback
from bookstore.integrations.upsert.apply import apply_update, write_contents
from bookstore.integrations.upsert.customers import resolve_customer_ids
from bookstore.integrations.upsert.merge import UpdateSource
from bookstore.integrations.upsert.order_numbers import match_order_numbers
from bookstore.integrations.upsert.plan import (
    VERSION,
    UpsertPlan,
    filter_orders_with_requests,
    plan_upserts,
)
from bookstore.models import Order
from bookstore.orders.selectors import get_last_restore_time

# Open pages also poll, so a large import need not notify every customer.
MAX_PUBLISHED_CUSTOMERS = 200

# An update's index in the input, and its plan.
type IndexedPlan = tuple[int, UpsertPlan]


def ignore_progress(stage: str, done: int, total: int) -> None:
    pass


def upsert_orders(
    orders: Sequence[OrderUpdate], source: UpdateSource, actor: Actor
) -> list[UpsertPlan]:
    """Return each order's plan, with its outcome. The caller audits in the same transaction."""
    plans: dict[int, UpsertPlan] = {}
    stream_upserts(orders, source, actor, plans.__setitem__)
    return [plans[index] for index in range(len(orders))]


@transaction.atomic
def stream_upserts(
    orders: Sequence[OrderUpdate] | CompressedList[OrderUpdate],
    source: UpdateSource,
    actor: Actor,
    on_result: Callable[[int, UpsertPlan], None],
    *,
    dry_run: bool = False,
    progress: ProgressCallback = ignore_progress,
) -> None:
    """Call `on_result` with each order's index and final plan, in any order."""
    customer_ids: set[int] = set()

    def finish_plan(index: int, plan: UpsertPlan) -> None:
        has_changes = plan.outcome == "created" or plan.has_changes
        if has_changes and not dry_run and len(customer_ids) < MAX_PUBLISHED_CUSTOMERS:
            customer_ids.add(plan.order["customer_id"])
        on_result(index, plan)

    individual_plans = CompressedList[IndexedPlan]()
    bulk_plans, cancellable_plans = CompressedList[IndexedPlan](), CompressedList[IndexedPlan]()
    for batch in _plan_batches(orders, source):
        if not dry_run:
            _create_orders([plan for _index, plan in batch if plan.outcome == "created"])
        individual, in_bulk, cancellable = [], [], []
        for index, plan in batch:
            if (
                plan.conflict
                or plan.affects_refunds
                or (plan.has_local_changes and plan.has_changes)
            ):
                individual.append((index, plan))
            elif dry_run or plan.outcome == "created" or not (plan.changed or plan.has_changes):
                finish_plan(index, plan)
            elif plan.order["status"] == Order.Status.PROCESSING:
                cancellable.append((index, plan))
            else:
                in_bulk.append((index, plan))
        individual_plans.extend(individual)
        bulk_plans.extend(in_bulk)
        cancellable_plans.extend(cancellable)
        progress("comparing", batch[-1][0] + 1, len(orders))

    for index, plan in individual_plans:
        apply_update(plan, source, actor)
        on_result(index, plan)
    done_count = 0
    # Cancellable orders come last, so that they are locked for the shortest time.
    remaining_plans = chain(bulk_plans, cancellable_plans)
    for batch in split_batches(remaining_plans, lambda pair: len(pair[1].update.lines)):
        _update_orders([plan for _index, plan in batch], source, actor)
        for index, plan in batch:
            finish_plan(index, plan)
        done_count += len(batch)
        progress("updating", done_count, len(bulk_plans) + len(cancellable_plans))
    for customer_id in customer_ids:
        publish_update(customer_id)
    if dry_run:
        transaction.set_rollback(True)


def _plan_batches(
    orders: Sequence[OrderUpdate] | CompressedList[OrderUpdate], source: UpdateSource
) -> Iterator[list[IndexedPlan]]:
    stored_numbers = {}
    # An update of one existing order, such as its shipment, does not wait for an import.
    if source.is_file or len(orders) != 1 or not _is_stored(orders):
        lock_intake()
        stored_numbers = match_order_numbers(orders)
    restored_at = get_last_restore_time() if source.is_file else None
    start_index = 0
    for batch in split_batches(orders, lambda update: len(update.lines)):
        for update in batch:
            update.number = stored_numbers.get(update.number, update.number)
        plans = list(plan_upserts(batch, source))
        # An export from before a restore cannot confirm an order that the backup lacked.
        if restored_at and source.at <= restored_at:
            for plan in plans:
                if plan.outcome == "created":
                    plan.order["restored_at"] = restored_at
        yield list(enumerate(plans, start_index))
        start_index += len(batch)


def _is_stored(orders: Iterable[OrderUpdate]) -> bool:
    (update,) = orders
    return Order.objects.filter(number=update.number).exists()


def _create_orders(plans: list[UpsertPlan]) -> None:
    if not plans:
        return
    customer_ids = resolve_customer_ids([plan.update for plan in plans])
    for plan, customer_id in zip(plans, customer_ids, strict=True):
        plan.order["customer_id"] = customer_id
    ids = dict(bulk.insert_rows(Order, [plan.order for plan in plans], returning="number, id"))
    for plan in plans:
        plan.order["id"] = ids[plan.update.number]
    write_contents(plans)
    # Foreign keys would otherwise be checked at the commit, while row locks are held.
    connection.check_constraints()


def _update_orders(plans: list[UpsertPlan], source: UpdateSource, actor: Actor) -> None:
    stale_numbers = _lock_and_find_stale(plans)
    for plan in plans:
        if plan.update.number in stale_numbers:
            apply_update(plan, source, actor)
    current = [plan for plan in plans if plan.update.number not in stale_numbers]
    bulk.update_rows(Order, [{"id": plan.order["id"], **plan.changed} for plan in current])
    write_contents(current)


def _lock_and_find_stale(plans: Sequence[UpsertPlan]) -> set[str]:
    """Lock the orders of `plans`, and return the numbers of those modified since planning."""
    locked = Order.objects.filter(pk__in=bulk.build_id_array([plan.order["id"] for plan in plans]))
    locked = locked.select_for_update(no_key=True).annotate(version=VERSION)
    versions = dict(locked.values_list("id", "version"))
    # A return request does not modify its order's row.
    changed = (plan for plan in plans if plan.has_changes and not plan.has_local_changes)
    requested_ids = filter_orders_with_requests([plan.order["id"] for plan in changed])
    return {
        plan.update.number
        for plan in plans
        if versions[plan.order["id"]] != plan.order["version"] or plan.order["id"] in requested_ids
    }
