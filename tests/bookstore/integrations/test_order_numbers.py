import pytest
from django.db import connection, transaction

from bookstore.integrations.upsert.order_numbers import SELECT_ORDERS
from bookstore.models import Order
from tests.bookstore.integrations.shop import build_row, import_rows

REFORMATTED_NUMBERS = [
    ("0003105", "3105"),
    ("123456789012345678", "123456789012345000"),
    ("123456789012345678", "123456789012346000"),
    ("2027-01", "Jan-27"),
    ("2027-01", "01.01.2027"),
    ("2027-01", "46388"),
    ("3-14", "14.Mar"),
    ("MAR5", "5-Mar"),
    ("2027-01-05", "1/5/2027"),
    ("1001.10", "1001.1"),
    ("12E3", "12000"),
]


def get_statuses():
    return dict(Order.objects.values_list("number", "status"))


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("numbers", REFORMATTED_NUMBERS)
def test_a_reformatted_number_updates_the_stored_order(db, numbers, step):
    stored_number, other_number = numbers[::step]
    import_rows(build_row(stored_number))
    assert not import_rows(build_row(other_number, status="shipped")).problems
    assert get_statuses() == {stored_number: "shipped"}


@pytest.mark.parametrize("numbers", REFORMATTED_NUMBERS[1:])
def test_both_forms_in_one_file_are_rejected(db, numbers):
    job = import_rows(*map(build_row, numbers))
    assert [(p["row"], p["column"]) for p in job.problems] == [(2, "number"), (3, "number")]
    assert get_statuses() == {}


def test_similar_numbers_of_different_purchases_stay_apart(db):
    import_rows(build_row("123456789012345678"), build_row("2027-01"), build_row("A1"))
    later_row = build_row("123456789012345000").replace("14:30", "15:30")
    import_rows(later_row, build_row("123456789012345679"), build_row("2027-02"), build_row("0A1"))
    assert len(get_statuses()) == 7


def test_a_padded_number_of_another_customer_is_rejected(shop):
    import_rows(build_row("007"))
    assert "leading zeros" in import_rows(build_row(7, "b@example.com")).problems[0]["message"]
    response = shop.put(7, email="b@example.com")
    assert response.status_code == 409 and "leading zeros" in response.content.decode()
    assert not Order.objects.filter(number="7").exists()


def test_the_lookup_uses_the_index(db):
    import_rows(*(build_row(number) for number in range(1, 50)))
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SET LOCAL enable_seqscan = off")
        cursor.execute(f"EXPLAIN {SELECT_ORDERS} ltrim(number, '0') = ANY(%s)", [["7"]])
        assert "order_by_unpadded_number" in str(cursor.fetchall())
