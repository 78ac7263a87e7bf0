"""Advisory locks. Every change locks in this order: intake, customer, card, order, refund."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connection

from bookstore.core.prepared import execute_prepared


def lock_intake() -> None:
    """Lock until the transaction ends. Imports, new orders from the API and erasure take it."""
    with connection.cursor() as cursor:
        # A two-key lock cannot collide with a customer's one-key lock.
        cursor.execute("SELECT pg_advisory_xact_lock(hashtext('intake'), 0)")


def lock_customer(customer_id: int) -> None:
    """Lock until the transaction ends.

    The lock is advisory because the agent worker has no privilege on the customer's row.
    """
    execute_prepared("SELECT pg_advisory_xact_lock($1::bigint)", [customer_id])


@contextmanager
def try_advisory_lock(name: str) -> Iterator[bool]:
    """Yield whether the lock `name` was acquired. It is held until exit or disconnection."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_try_advisory_lock(hashtext(%s), 0)", [name])
        (is_acquired,) = cursor.fetchone()
        try:
            yield is_acquired
        finally:
            if is_acquired:
                cursor.execute("SELECT pg_advisory_unlock(hashtext(%s), 0)", [name])
