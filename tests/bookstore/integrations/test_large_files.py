"""Imports work in batches, and their results are those of the whole file."""

import gc
import io
import random
import tracemalloc

import pytest
from django.db import connection

from audit.writer import SHOP
from bookstore.integrations import spooling, uploads
from bookstore.integrations.importers import read
from bookstore.integrations.importers.options import Options
from bookstore.integrations.products import files, upsert
from bookstore.integrations.upsert import order_numbers
from bookstore.models import Order, OrderImport
from tests.bookstore.integrations.shop import build_row, import_rows
from tests.support.actions import cancel_via_card, get_order


@pytest.fixture
def set_batch_size(users, monkeypatch):
    def set_size(size):
        for module in (spooling, order_numbers, files, upsert):
            monkeypatch.setattr(module, "BATCH_SIZE", size)

    return set_size


def test_rows_of_one_order_may_be_batches_apart(set_batch_size):
    set_batch_size(2)
    job = import_rows(*map(build_row, range(1, 8)), "1,,,,,,,Emma")
    assert job.report["outcomes"] == {"created": 7}
    assert [line.title for line in get_order(1).lines.order_by("id")] == ["Book 1", "Emma"]
    assert get_order(1).customer_id == get_order(7).customer_id


def test_invalid_last_row_imports_nothing(set_batch_size):
    set_batch_size(2)
    order_count = Order.objects.count()
    job = import_rows(*map(build_row, range(1, 8)), build_row(8, total="many", paid=1))
    assert [problem["row"] for problem in job.problems] == [9]
    assert Order.objects.count() == order_count


def test_last_row_determines_the_decimal_mark_of_the_first_batch(set_batch_size):
    set_batch_size(2)
    import_rows(build_row(1, total="1.450"), *map(build_row, (2, 3)), build_row(4, total='"9,50"'))
    assert get_order(1).total == 1450


def test_reformatted_numbers_are_compared_across_batches(set_batch_size):
    set_batch_size(2)
    job = import_rows(*map(build_row, ("1001.10", 2, 3, 4, "1001.1")))
    assert [problem["row"] for problem in job.problems] == [2, 6]
    assert not Order.objects.filter(number="2")


def test_report_lists_examples_in_file_order(ada, set_batch_size):
    set_batch_size(2)
    import_rows(*(build_row(number, ada.email) for number in range(1, 13)))
    cancel_via_card(ada, 1)
    job = import_rows(*map(build_row, range(1, 13)))
    assert job.report["contradicted_orders"] == [str(number) for number in range(1, 11)]


def test_order_with_too_many_rows_is_rejected(db, monkeypatch):
    monkeypatch.setattr(read, "MAX_ROWS_PER_ORDER", 2)
    (problem,) = import_rows(build_row(1), "1,,,,,,,Emma", "1,,,,,,,Dune").problems
    assert (problem["row"], problem["message"]) == (4, "An order can have up to 2 rows.")


def import_orders(count):
    assert import_rows(*map(build_row, range(10_000 * count, 10_001 * count))).status == "imported"


def import_products(count):
    rows = "".join(f"book-{n},Book {n},10\n" for n in range(count))
    file = io.BytesIO(f"Handle,Title,Variant Price\n{rows}".encode())
    assert files.import_products(file, Options(), "", SHOP).total() == count


@pytest.mark.parametrize("import_file", [import_orders, import_products])
def test_peak_memory_grows_by_under_a_kilobyte_a_row(set_batch_size, import_file, monkeypatch):
    """This includes the test's own copies of the file."""
    set_batch_size(100)
    # Both sizes must exceed the point at which garbage is first collected.
    monkeypatch.setattr(gc, "set_threshold", lambda *thresholds: None)
    peaks = []
    for row_count in (1, 500, 2000):
        tracemalloc.start()
        try:
            import_file(row_count)
            peaks.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()
    assert peaks[2] - peaks[1] < 1500 * 1000


def test_upload_of_several_chunks_is_read_back_whole(db, monkeypatch):
    monkeypatch.setattr(uploads, "CHUNK_SIZE", 1000)
    content, job = random.Random(1).randbytes(3500), OrderImport()
    uploads.save_with_upload(job, io.BytesIO(content))
    with uploads.open_upload(job) as file:
        file.seek(0)
        assert file.read() == content
    with connection.cursor() as cursor:
        cursor.execute("SELECT count(*) FROM pg_largeobject_metadata")
        assert cursor.fetchone() == (0,)
