"""Times marking a million orders, 2,000 of them with an unpaid refund, as restored.

python -m tests.benchmarks.restore_marking
"""

import time

import psycopg

from bookstore.runtime.roles import OWNER
from bookstore.runtime.stack import run_temporary_stack

INSERT_ROWS = """
    INSERT INTO bookstore_order (
        number, customer_id, status, currency, total, paid, placed_at, address
    )
    SELECT 'B' || n, customer_id, 'delivered', currency, total, paid,
        now() - n * interval '1 minute', address
    FROM bookstore_order, generate_series(1, 1000000) n WHERE number = '1042';

    INSERT INTO bookstore_refund (
        order_id, customer_id, kind, route, status, amount, currency, created_at
    )
    SELECT id, customer_id, 'return', 'review', 'due', paid, currency, now()
    FROM bookstore_order ORDER BY id DESC LIMIT 2000;

    INSERT INTO bookstore_shopevent (
        public_id, kind, order_id, refund_id, amount, refund_attempt, payment_id, channel, status,
        created_at, attempts, next_attempt_at, reference
    )
    SELECT gen_random_uuid(), 'refund.due', order_id, id, amount, 1, gen_random_uuid(), 'list',
        'open', now(), 0, now(), ''
    FROM bookstore_refund;
"""

if __name__ == "__main__":
    with run_temporary_stack() as stack:
        stack.run_management_command("seed_demo")
        with psycopg.connect(stack.get_database_url(OWNER)) as owner:
            owner.execute(INSERT_ROWS)
        start_time = time.monotonic()
        print(stack.mark_restored(), f"{time.monotonic() - start_time:.1f} s", sep="")
