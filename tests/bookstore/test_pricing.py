from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bookstore.core.money import price_copies
from bookstore.orders.pricing import allocate_amount, cap_line_totals

amounts = st.decimals(0, 100_000, places=2)


@pytest.mark.parametrize(
    ("amount", "weights", "expected"),
    [
        ("100", [1, 1, 1], ["33.34", "33.33", "33.33"]),
        ("0.05", [1, 3, 2], ["0.01", "0.02", "0.02"]),
        ("500", [Decimal(500), Decimal(0)], ["500", "0"]),
        ("1", [0, 0], ["0.50", "0.50"]),
    ],
)
def test_allocate_amount_gives_spare_cents_to_the_largest_remainders(amount, weights, expected):
    assert allocate_amount(Decimal(amount), weights) == list(map(Decimal, expected))


@settings(derandomize=True)
@given(amount=amounts, weights=st.lists(amounts, min_size=1, max_size=8).filter(any))
def test_allocate_amount_sums_exactly_and_stays_within_a_cent(amount, weights):
    shares = allocate_amount(amount, weights)
    assert sum(shares) == amount
    for share, weight in zip(shares, weights, strict=True):
        assert abs(share - amount * weight / sum(weights)) < Decimal("0.01")


@settings(derandomize=True)
@given(total=amounts, counts=st.lists(st.integers(1, 5), min_size=1, max_size=5))
def test_price_copies_sums_to_the_total_however_the_copies_are_split(total, counts):
    quantity = sum(counts)
    parts = [price_copies(total, quantity, sum(counts[:i]), n) for i, n in enumerate(counts)]
    assert sum(parts) == total
    assert parts[0] == sum(allocate_amount(total, [1] * quantity)[: counts[0]])


def test_cap_line_totals_scales_only_an_excess():
    totals = [Decimal(600), None, Decimal(400)]
    assert cap_line_totals(totals, Decimal(1030)) == totals
    assert cap_line_totals(totals, Decimal(500)) == [300, None, 200]
