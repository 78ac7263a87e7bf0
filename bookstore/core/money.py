from decimal import Decimal

from babel.numbers import format_currency
from django.utils.translation import get_language, to_locale


def format_money(amount: Decimal, currency: str) -> str:
    """`amount` in the active language: 1,450.00 TRY or 1.450,00 TRY."""
    locale = to_locale(get_language() or "en")
    return format_currency(amount, currency, "#,##0.00 ¤¤", locale, currency_digits=False)


def price_copies(total: Decimal, quantity: int, start: int, count: int) -> Decimal:
    """The value of `count` copies from index `start` of a line, whose copies sum to `total`.

    Equal to a slice of `allocate_amount(total, [1] * quantity)`, in constant time.
    """
    share, extra_cents = divmod(to_cents(total), quantity)
    return from_cents(share * count + max(min(extra_cents - start, count), 0))


def to_cents(amount: Decimal) -> int:
    return round(amount * 100)


def from_cents(cents: int) -> Decimal:
    return Decimal(cents).scaleb(-2)
