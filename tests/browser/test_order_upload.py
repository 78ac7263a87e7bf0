import os
import time

import pytest
from playwright.sync_api import expect

from bookstore.models import Order
from tests.bookstore.integrations.shop import HEADER, build_row


@pytest.fixture(scope="module")
def site(browser, running, django_db_setup):
    with running("shop", "web", env={"BOOKSTORE_IMPORT_MAX_MEGABYTES": "1"}) as stack:
        yield stack.url


def test_a_file_is_uploaded_checked_and_imported_by_the_worker(open_page, admin, tmp_path):
    (large := tmp_path / "large.csv").write_bytes(b"x" * 1_000_001)
    (old := tmp_path / "old.csv").write_text(f"{HEADER}\n{build_row(1)}")
    os.utime(old, (0, time.time() - 2 * 3600))
    page = open_page(admin)
    page.goto("/admin/bookstore/orderimport/add/")
    file_input = page.get_by_label("Order file")

    file_input.set_input_files(large)
    assert "up to 1 MB" in file_input.evaluate("input => input.validationMessage")

    file_input.set_input_files(old)
    page.get_by_role("button", name="Check it first").click()
    expect(page.get_by_text("not recently confirmed by the shop").first).to_be_visible(
        timeout=120_000
    )
    assert not Order.objects.filter(number="1").exists()

    page.get_by_role("button", name="Import these orders").click()
    expect(page.get_by_text("imported", exact=True)).to_be_visible(timeout=120_000)
    assert Order.objects.filter(number="1").exists()
