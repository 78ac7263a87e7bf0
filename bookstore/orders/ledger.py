"""All refunds of one order, ours and the shop's own.

The shop reports only a total, which includes those of our refunds that it recorded on the order
and excludes those that it paid elsewhere. `Refund.in_shop_total` distinguishes them.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal

from bookstore.models import Order, Refund


@dataclass(frozen=True, slots=True)
class Ledger:
    shop_refunded: Decimal
    refunds: Sequence[Refund]

    @property
    def owed(self) -> Decimal:
        """Our refunds that are paid or still to be paid."""
        return sum_amounts(refund for refund in self.refunds if refund.status in Refund.OWED)

    @property
    def reported_total(self) -> Decimal:
        """The highest refund total that the shop has reported."""
        return self.shop_refunded + sum_amounts(r for r in self.refunds if r.in_shop_total)

    @property
    def paid_outside_total(self) -> list[Refund]:
        """Our paid refunds that no total of the shop's is known to include."""
        return [r for r in self.refunds if r.status == Refund.Status.PAID and not r.in_shop_total]

    def get_unreported(self, paid_before: datetime) -> list[Refund]:
        """Our paid refunds that no total has yet been seen to include or to exclude."""
        return [
            refund
            for refund in self.paid_outside_total
            if refund.in_shop_total is None and refund.paid_at and refund.paid_at < paid_before
        ]


def load_ledger(order: Order) -> Ledger:
    return Ledger(order.refunded_elsewhere, list(order.refunds.order_by("id")))


def sum_amounts(refunds: Iterable[Refund]) -> Decimal:
    return sum((refund.amount for refund in refunds), Decimal("0.00"))
