"""The requests, CPU time and peak memory of a first sync from the fake WooCommerce.

python -m tests.benchmarks.first_sync [--orders 1000 10000]
"""

import os
import subprocess
import sys
import time
from argparse import ArgumentParser

from bookstore.runtime.stack import run_temporary_stack
from tests.bookstore.integrations.connectors.fake_platform import Book
from tests.bookstore.integrations.connectors.fake_woocommerce import FakeWooCommerce

PRODUCT_COUNT = 500
# One order in each of these has a refund, or is still processing.
REFUND_INTERVAL, OPEN_INTERVAL = 50, 10
# A child's own ru_maxrss would include the memory of the parent that forked it.
SCRIPT = """
import re, runpy, sys
sys.argv = ["django", "sync_shop"]
runpy.run_module("django", run_name="__main__")
print("Peak memory:", re.search(r"VmHWM:\\s*(.*)", open("/proc/self/status").read())[1])
"""


def add_records(platform, order_count):
    for index in range(PRODUCT_COUNT):
        platform.add_product(f"BOOK{index}", f"Book {index}", 110, 5)
    for index in range(order_count):
        books = [Book(f"Book {(index + shift) % PRODUCT_COUNT}", 1, 110) for shift in (0, 7)]
        status = "completed" if index % OPEN_INTERVAL else "processing"
        platform.add_order(100_000 + index, f"c{index // 3}@example.org", books, 22, status=status)
        if index % REFUND_INTERVAL == 1:
            platform.refund_order(100_000 + index, 22)


def measure_sync(order_count):
    with FakeWooCommerce() as platform, run_temporary_stack(platform.get_variables()) as stack:
        add_records(platform, order_count)
        environment, before, start_time = (
            stack.build_environment("command"),
            os.times(),
            time.time(),
        )
        subprocess.run([sys.executable, "-c", SCRIPT], env=environment, check=True)
        cpu_seconds = sum(os.times()[2:4]) - sum(before[2:4])
        print(
            f"{order_count} orders: {platform.request_counts.total()} requests, "
            f"{cpu_seconds:.1f} s of CPU in the command, {time.time() - start_time:.1f} s in all",
            flush=True,
        )


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--orders", type=int, nargs="+", default=[1000, 10_000])
    for count in parser.parse_args().orders:
        measure_sync(count)
