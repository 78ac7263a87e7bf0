"""Splits amounts without losing or adding a cent. No I/O here."""

from collections.abc import Sequence
from decimal import Decimal

from bookstore.core.money import from_cents, to_cents


def allocate_amount(amount: Decimal, weights: Sequence[Decimal | int]) -> list[Decimal]:
    """Split `amount` in proportion to `weights`, by largest remainder.

    The shares sum to `amount`. Ties go to the lower index, and all-zero weights count as equal.
    """
    units = [int(weight * 10**6) for weight in weights] if any(weights) else [1] * len(weights)
    cents, unit_sum = to_cents(amount), sum(units)
    quotas = [divmod(cents * unit, unit_sum) for unit in units]
    shares = [share for share, _remainder in quotas]
    by_remainder = sorted(range(len(units)), key=lambda index: -quotas[index][1])
    for index in by_remainder[: cents - sum(shares)]:
        shares[index] += 1
    return [from_cents(share) for share in shares]


def cap_line_totals(totals: Sequence[Decimal | None], limit: Decimal) -> list[Decimal | None]:
    """Treat any excess of `totals` over `limit` as an order-level discount. None stays None."""
    known = [total for total in totals if total is not None]
    if sum(known) <= limit:
        return list(totals)
    shares = iter(allocate_amount(max(limit, Decimal(0)), known))
    return [None if total is None else next(shares) for total in totals]
