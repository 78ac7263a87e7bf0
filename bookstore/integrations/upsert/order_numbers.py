"""Matches order numbers that a spreadsheet has reformatted to the stored ones.

Leading zeros can be compared exactly. Other conversions lose information: a number cut to 15
digits or read as a date may also be another order's true number. Those match only an order that
the same customer placed at the same time.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Context, Decimal
from itertools import batched, chain, islice
from typing import NamedTuple

from django.db import connection
from django.utils import timezone
from django.utils.translation import gettext as _

from bookstore.core.errors import Refusal, RefusalCode
from bookstore.integrations.spooling import BATCH_SIZE, DiskMultimap, split_batches
from bookstore.integrations.updates import OrderUpdate

MAX_MESSAGES = 100
SIGNIFICANT_DIGITS = 15
MONTH_NAMES = {
    name: month
    for names in (
        "jan feb mar apr may jun jul aug sep oct nov dec",
        "oca şub mar nis may haz tem ağu eyl eki kas ara",
    )
    for month, name in enumerate(names.split(), 1)
}
DATE_PART = rf"(?:[0-9]{{1,4}}|(?:{'|'.join(MONTH_NAMES)})[^\W\d_]{{0,6}})"
DATE_LIKE = re.compile(rf"{DATE_PART}(?:(?:[-/.]|(?<!\d)|(?!\d)){DATE_PART}){{1,2}}", re.IGNORECASE)
# A spreadsheet stores a date as the number of days since this one.
DATE_SERIAL, SERIAL_EPOCH = re.compile(r"[345][0-9]{4}"), date(1899, 12, 30)
LONG_INTEGER = re.compile(rf"[0-9]{{{SIGNIFICANT_DIGITS + 1},}}")
DECIMAL = re.compile(r"[0-9]+\.[0-9]+|[0-9]+[Ee][0-9]")
# A date without a zone, or without its time, may be this far from the stored one.
MAX_TIME_OFFSET = timedelta(days=1)

SELECT_ORDERS = (
    "SELECT number, lower(email), placed_at FROM bookstore_order"
    " JOIN auth_user ON auth_user.id = customer_id WHERE "
)


class OrderIdentity(NamedTuple):
    number: str
    email: str
    placed_at: datetime


class AmbiguousOrderNumbers(Refusal):
    """`messages` has the cause by update number, for the first MAX_MESSAGES updates."""

    def __init__(self, messages: dict[str, str]) -> None:
        super().__init__(RefusalCode.CONTRADICTED, errors={"number": list(messages.values())})
        self.messages = messages

    @property
    def message(self) -> str:
        return next(iter(self.messages.values()))


def strip_leading_zeros(number: str) -> str:
    return number.lstrip("0") if number.isdigit() else number


def match_order_numbers(updates: Iterable[OrderUpdate]) -> dict[str, str]:
    """Return the stored number for each reformatted one, or raise AmbiguousOrderNumbers.

    `updates` is iterated more than once. The caller holds the intake lock.
    """
    matches: dict[str, tuple[str, ...]] = {}
    rejected_numbers = set()
    for update, order in _find_matches(updates):
        matches[update.number] = tuple({*matches.get(update.number, ()), order.number})
        if not _is_same_purchase(update, order):
            rejected_numbers.add(update.number)
    if not matches:
        return {}

    # A stored order may be claimed once: by one match, or by an update with its exact number.
    claim_counts = Counter(chain.from_iterable(matches.values()))
    claim_counts.update(update.number for update in updates if update.number in claim_counts)
    rejected_numbers.update(
        number
        for number, others in matches.items()
        if len(others) > 1 or claim_counts[others[0]] > 1
    )
    if not rejected_numbers:
        return {number: others[0] for number, others in matches.items()}
    message = _(
        "Order %(number)s may be order %(other)s, reformatted by a spreadsheet (leading "
        "zeros, lost digits or a date). Send each order once, with its original number."
    )
    numbers = islice((u.number for u in updates if u.number in rejected_numbers), MAX_MESSAGES)
    raise AmbiguousOrderNumbers(
        {number: message % {"number": number, "other": min(matches[number])} for number in numbers}
    )


def _find_matches(updates: Iterable[OrderUpdate]) -> Iterator[tuple[OrderIdentity, OrderIdentity]]:
    """Yield each update whose number is not stored, with each order that it may be."""
    identities = (OrderIdentity(u.number, u.email, u.placed_at) for u in updates)
    with DiskMultimap[OrderIdentity]() as convertible_by_email:
        for batch in batched(identities, BATCH_SIZE, strict=False):
            unpadded_numbers = {update.number.lstrip("0") for update in batch}
            stored = defaultdict(list)
            for order in _fetch_orders("ltrim(number, '0') = ANY(%s)", unpadded_numbers):
                stored[strip_leading_zeros(order.number)].append(order)
            for update in batch:
                orders = stored.get(strip_leading_zeros(update.number), [])
                if all(order.number != update.number for order in orders):
                    yield from ((update, order) for order in orders)
                    if update.email and _build_keys(update.number):
                        convertible_by_email.add(update.email, update)
        for groups in split_batches(map(list, convertible_by_email.iter_groups()), len):
            yield from _find_lossy_matches(list(chain.from_iterable(groups)))


def _fetch_orders(condition: str, values: set[str]) -> list[OrderIdentity]:
    if not values:
        return []
    with connection.cursor() as cursor:
        cursor.execute(SELECT_ORDERS + condition, [list(values)])
        return [OrderIdentity(*row) for row in cursor.fetchall()]


def _is_same_purchase(update: OrderIdentity, order: OrderIdentity) -> bool:
    has_same_owner = update.email == order.email or not (update.email and order.email)
    return has_same_owner and abs(update.placed_at - order.placed_at) <= MAX_TIME_OFFSET


def _find_lossy_matches(
    updates: Sequence[OrderIdentity],
) -> Iterator[tuple[OrderIdentity, OrderIdentity]]:
    """Compares `updates` with their customers' stored orders, and with each other."""
    orders = [*_fetch_orders("lower(email) = ANY(%s)", {u.email for u in updates}), *updates]
    index = defaultdict(list)
    for order in orders:
        for form, is_result in _build_keys(order.number):
            index[order.email, timezone.localdate(order.placed_at), form, is_result].append(order)
    for update in updates:
        day = timezone.localdate(update.placed_at)
        for form, is_result in _build_keys(update.number):
            for order in index.get((update.email, day, form, not is_result), ()):
                if order.number != update.number and _is_same_time(update.placed_at, order):
                    yield update, order


def _is_same_time(placed_at: datetime, order: OrderIdentity) -> bool:
    """Of two times on one day. A spreadsheet may drop the seconds, or the whole time."""
    times = [timezone.localtime(value).time() for value in (placed_at, order.placed_at)]
    return time.min in times or abs(placed_at - order.placed_at) < timedelta(minutes=1)


def _build_keys(number: str) -> set[tuple[object, bool]]:
    """The forms that `number` may be converted to (False), and those that it may be (True)."""
    keys: set[tuple[object, bool]] = set()
    if LONG_INTEGER.fullmatch(number):
        for rounding in ("ROUND_DOWN", "ROUND_HALF_UP", "ROUND_HALF_EVEN"):
            value = int(Context(SIGNIFICANT_DIGITS, rounding).create_decimal(number))
            keys.add((value, value == int(number)))
    elif DECIMAL.fullmatch(number):
        # 1001.10 becomes 1001.1, and 12E3 becomes 12000.
        keys.add((Decimal(number), "." in number and "0" not in (number[0], number[-1])))
    elif number.isascii() and number.isdigit() and number.endswith("0"):
        keys.add((int(number), True))

    if DATE_SERIAL.fullmatch(number):
        day = SERIAL_EPOCH + timedelta(days=int(number))
        keys |= _build_date_keys([day.year % 100, day.month, day.day], is_original=False)
    elif DATE_LIKE.fullmatch(number):
        parts = [
            int(part) if part.isdigit() else MONTH_NAMES.get(part[:3].lower(), 0)
            for part in re.findall(r"\d+|[^\W\d_]+", number)
        ]
        parts = [part % 100 if 1900 <= part < 2100 else part for part in parts]
        if max(parts) < 100 and any(1 <= part <= 12 for part in parts):
            keys |= _build_date_keys(parts, is_original=True)
    return keys


def _build_date_keys(parts: list[int], is_original: bool) -> set[tuple[object, bool]]:
    """A conversion may reorder the parts, and adds the day or the year where there are two."""
    sorted_parts = tuple(sorted(parts))
    subsets = [sorted_parts[:i] + sorted_parts[i + 1 :] for i in range(3) if len(parts) == 3]
    keys: set[tuple[object, bool]] = {(form, True) for form in (sorted_parts, *subsets)}
    return keys | {(sorted_parts, False)} if is_original else keys
