"""The time and memory that a large file takes, and how long a customer's click waits meanwhile.

python -m tests.benchmarks.import_orders [--orders 100000] [--layout shopify] [--xlsx] [--dry-run]
"""

import csv
import os
import random
import resource
import subprocess
import sys
import time
from argparse import ArgumentParser
from contextlib import suppress
from statistics import median

import django
import openpyxl

from bookstore.runtime.stack import run_temporary_stack

# One order in OPEN_EVERY is still processing.
OPEN_EVERY = 10


def generate_own_rows(n, email, shipped, prices):
    for price in prices:
        yield {
            **{"number": n, "email": email, "name": "Elif Kaya", "placed_at": "2026-03-30 14:30"},
            "status": "shipped" if shipped else "processing",
            **{"total": f"{sum(prices)}.00", "paid": f"{sum(prices)}.00", "refunded": "0.00"},
            **{"street": f"Moda Cd. {n}", "city": "İstanbul", "country": "Türkiye"},
            **{"title": f"Kitap {price}", "quantity": 1, "unit_price": f"{price}.00"},
        }


def generate_shopify_rows(n, email, shipped, prices):
    order = {
        "Financial Status": "paid",
        "Fulfillment Status": "fulfilled" if shipped else "unfulfilled",
        **{"Currency": "TRY", "Subtotal": f"{sum(prices)}.00", "Total": f"{sum(prices)}.00"},
        **{"Taxes": "0.00", "Refunded Amount": "0.00", "Cancelled at": ""},
        **{"Billing Name": "Elif Kaya", "Shipping Name": "Elif Kaya", "Shipping Zip": "'34710"},
        **{"Shipping Address1": f"Moda Cd. {n}", "Shipping City": "İstanbul"},
        # A real export has 79 columns, most of which the importer ignores.
        **{f"Other {column}": "some words" for column in range(60)},
    }
    for price in prices:
        yield order | {
            **{"Name": f"#{n}", "Email": email, "Created at": "2026-03-30 14:30:00 +0300"},
            "Lineitem name": f"Kitap {price}",
            **{"Lineitem quantity": 1, "Lineitem price": f"{price}.00"},
        }
        order = {}


def generate_woocommerce_rows(n, email, shipped, prices):
    items = [f"name:Kitap {price}|quantity:1|total:{price}.00|tax:0" for price in prices]
    yield {
        **{"order_number": n, "billing_email": email, "order_date": "30-03-2026 14:30:00"},
        **{"paid_date": "30-03-2026 14:31:00", "refund_items": ""},
        "status": "completed" if shipped else "processing",
        **{"order_total": f"{sum(prices)}.00", "payment_method": "iyzico"},
        **{"billing_first_name": "Elif", "shipping_address_1": f"Moda Cd. {n}"},
        **{f"line_item_{i + 1}": items[i] if i < len(items) else "" for i in range(3)},
    }


LAYOUTS = {
    "own": generate_own_rows,
    "shopify": generate_shopify_rows,
    "woocommerce": generate_woocommerce_rows,
}


def write_order_file(path, layout, orders, price_increase=0):
    """Two lines per order and two orders per customer. `price_increase` changes every order."""
    rng, writer = random.Random(1), None
    with path.open("w", newline="", encoding="utf-8") as file:
        for n in range(1, orders + 1):
            prices = [rng.randint(50, 200) + price_increase for _ in range(rng.randint(1, 3))]
            email = f"customer{n % (orders // 2 + 1)}@example.com"
            for row in LAYOUTS[layout](n, email, n % OPEN_EVERY, prices):
                if not writer:
                    writer = csv.DictWriter(file, list(row))
                    writer.writeheader()
                writer.writerow(row)


def convert_to_workbook(path):
    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet()
    with path.open(newline="", encoding="utf-8") as file:
        for row in csv.reader(file):
            sheet.append([cell or None for cell in row])
    workbook.save(path)


def measure_children():
    """Return the CPU seconds of all finished child processes, and their highest peak in MB."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss // 1024


def time_clicks(process, numbers):
    """Seconds for each cancellation of an order that is in the file, four a second."""
    from bookstore.core.errors import Refusal
    from bookstore.models import Order
    from tests.support.actions import cancel_via_card

    latencies = []
    while process.poll() is None:
        if numbers:
            order = Order.objects.select_related("customer").get(number=numbers.pop())
            started = time.perf_counter()
            with suppress(Refusal):
                cancel_via_card(order.customer, order.number)
            latencies.append(time.perf_counter() - started)
        with suppress(subprocess.TimeoutExpired):
            process.wait(0.25)
    return latencies


def time_import(title, stack, path, *options, numbers=()):
    command = [sys.executable, "-m", "django", "import_orders", str(path), "--exported-at=now"]
    started, (cpu_before, _peak) = time.perf_counter(), measure_children()
    process = subprocess.Popen(
        [*command, *options], env=stack.build_environment("command"), stdout=subprocess.DEVNULL
    )
    latencies = time_clicks(process, numbers)
    assert process.returncode == 0
    line = f"{title:<22}{time.perf_counter() - started:6.1f} s"
    cpu_after, peak_megabytes = measure_children()
    line += f"   CPU {cpu_after - cpu_before:5.1f} s, peak so far {peak_megabytes} MB"
    if latencies:
        line += f"   {len(latencies)} clicks: median {median(latencies):.2f} s,"
        line += f" longest {max(latencies):.2f} s"
    print(line, flush=True)


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--orders", type=int, default=100_000)
    parser.add_argument("--layout", choices=LAYOUTS, default="shopify")
    parser.add_argument("--xlsx", action="store_true", help="write a workbook instead of CSV")
    parser.add_argument("--dry-run", action="store_true", help="stop after the dry run")
    options = parser.parse_args()
    with run_temporary_stack() as stack:
        os.environ.update(stack.build_environment("command"))
        django.setup()
        path = stack.data_dir.path / "orders"

        def write_file(price_increase):
            write_order_file(path, options.layout, options.orders, price_increase)
            if options.xlsx:
                convert_to_workbook(path)

        write_file(price_increase=0)
        print(f"{options.orders:,} orders, {options.layout}, {path.stat().st_size / 1e6:.0f} MB")
        numbers = [str(n) for n in range(OPEN_EVERY, options.orders + 1, OPEN_EVERY)]
        random.Random(1).shuffle(numbers)
        time_import("dry run", stack, path, "--dry-run")
        if options.dry_run:
            return
        time_import("all new", stack, path)
        time_import("none changed", stack, path, numbers=numbers)
        write_file(price_increase=1)
        time_import("every order changed", stack, path, numbers=numbers)


if __name__ == "__main__":
    main()
