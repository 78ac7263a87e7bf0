"""The requests, cost points, CPU time and peak memory of a first sync from the fake Shopify.

python -m tests.benchmarks.shopify_sync [--orders 10000] [--cost-model linear]
"""

import io
import os
import random
import re
import subprocess
import sys
import time
from argparse import SUPPRESS, ArgumentParser
from datetime import UTC, datetime, timedelta
from pathlib import Path

import django
from django.core.management import call_command

from bookstore.runtime.stack import run_temporary_stack

# The points that Shopify's smallest plan restores each second. The fake itself does not throttle.
RESTORE_RATE = 100
# One order in OPEN_EVERY is still unshipped.
OPEN_EVERY = 10


def run_sync():
    """Runs in its own process, so that its figures exclude the fake's."""
    django.setup()
    started = time.process_time()
    call_command("sync_shop", stderr=io.StringIO())
    # `ru_maxrss` would include the parent's memory at the time of the fork.
    peak = int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1])
    print(f"CPU time {time.process_time() - started:.1f} s, peak memory {peak // 1024} MB")


def add_orders(shopify, order_count):
    """Two lines per order and two orders per customer, on average."""
    from tests.bookstore.integrations.connectors.fake_platform import Book
    from tests.bookstore.integrations.connectors.shopify_records import format_time

    rng, now = random.Random(1), datetime.now(UTC)
    for number in range(1, order_count + 1):
        books = [Book(f"Kitap {n}", 1, rng.randint(50, 200)) for n in range(rng.randint(1, 3))]
        email = f"customer{number % (order_count // 2 + 1)}@example.com"
        order = shopify.add_order(number, email, books, shipping=20)
        if number % OPEN_EVERY:
            order.add_fulfillment(order.get_unfulfilled_copies(), f"TRACK{number}")
        order.fields["updatedAt"] = format_time(now - timedelta(minutes=order_count - number))


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--orders", type=int, default=10_000)
    parser.add_argument("--cost-model", choices=["linear", "logarithmic"], default="linear")
    parser.add_argument("--child", action="store_true", help=SUPPRESS)
    options = parser.parse_args()
    if options.child:
        run_sync()
        return
    with run_temporary_stack() as stack:
        environment = stack.build_environment("command")
        os.environ.update(environment)
        django.setup()
        from tests.bookstore.integrations.connectors.fake_shopify import FakeShopify

        with FakeShopify() as shopify:
            shopify.cost_model = options.cost_model
            add_orders(shopify, options.orders)
            command = [sys.executable, "-m", __spec__.name, "--child"]
            subprocess.run(command, env=environment | shopify.get_variables(), check=True)
        minutes = shopify.spent_points / RESTORE_RATE / 60
        print(
            f"{shopify.request_counts.total():,} requests, {shopify.spent_points:,} points "
            f"({options.cost_model}): {minutes:.1f} min at {RESTORE_RATE} points a second"
        )


if __name__ == "__main__":
    main()
