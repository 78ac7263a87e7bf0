"""Updates the stored daily counters, and loads them for the dashboard and the metrics."""

import time
from collections.abc import Iterator
from datetime import date, datetime, timedelta

from django.db.models import Count, Min
from django.utils import timezone

from assistant.models import Turn
from audit.filters import get_day_start
from audit.models import AuditEntry
from bookstore.core.locks import try_advisory_lock
from reviews.desk.selectors import WAITING_SINCE, get_waiting_reviews
from reviews.models import Day
from reviews.monitoring.aggregation import aggregate_period
from reviews.monitoring.counters import Counters

# A row's timestamp precedes its commit.
COMMIT_DELAY = timedelta(seconds=20)
# Readers aggregate the remainder themselves, unless the shop worker lags by more than this.
MAX_LAG = timedelta(minutes=30)


def aggregate_days(seconds: float = 20) -> None:
    """Aggregate new rows for about `seconds` at most. The next run continues a backlog."""
    deadline = time.monotonic() + seconds
    with try_advisory_lock("days") as is_locked:
        while is_locked and _aggregate_next_day() and time.monotonic() < deadline:
            pass


def _aggregate_next_day() -> bool:
    """Return whether a backlog remains."""
    # A turn is counted once, so counting stops at the first that has not ended.
    running = Turn.objects.filter(status__in=Turn.UNFINISHED).values_list("created_at", flat=True)
    settled = min([timezone.now() - COMMIT_DELAY, *running])
    last = Day.objects.order_by("date").last()
    since = last.counted_at if last else _get_first_timestamp()
    for day, start, end in _split_by_day(since, settled):
        new = aggregate_period(start, end)
        counters = Counters(new, last.figures if last and last.date == day else {})
        Day(day, counters, Counters(new, last.totals if last else {}), counted_at=end).save()
        return end < settled
    return False


def _get_first_timestamp() -> datetime:
    timestamps = [
        AuditEntry.objects.order_by("at").values_list("at", flat=True).first(),
        Turn.objects.order_by("created_at").values_list("created_at", flat=True).first(),
    ]
    return min(filter(None, timestamps), default=timezone.now())


def _split_by_day(start: datetime, end: datetime) -> Iterator[tuple[date, datetime, datetime]]:
    """Split the interval from `start` to `end` at midnight in the shop's time zone."""
    while start < end:
        day = timezone.localdate(start)
        until = min(get_day_start(day + timedelta(days=1)), end)
        yield day, start, until
        start = until


def load_daily_counters(first: date) -> tuple[dict[date, Counters], datetime | None]:
    """Return the counters by day from `first` on, and the time at which aggregation stalled."""
    rows = Day.objects.order_by("date").values_list("date", "figures", "counted_at")
    stored = list(rows.filter(date__gte=first)) or list(rows.reverse()[:1])
    days = {day: Counters(counters) for day, counters, _at in stored if day >= first}
    since, now = stored[-1][2] if stored else _get_first_timestamp(), timezone.now()
    if now - since > MAX_LAG:
        return days, since
    for day, start, end in _split_by_day(since, now):
        days[day] = Counters(aggregate_period(start, end), days.get(day, {}))
    return days, None


def load_total_counters() -> Counters:
    """Return the stored totals. They exclude the unaggregated remainder, so never decrease."""
    return Counters(Day.objects.order_by("date").values_list("totals", flat=True).last() or {})


def get_queue_state() -> tuple[int, float]:
    """Return the number of waiting reviews, and the age of the oldest in seconds."""
    queue = get_waiting_reviews().aggregate(n=Count("*"), since=Min(WAITING_SINCE))
    return queue["n"], (timezone.now() - queue["since"]).total_seconds() if queue["n"] else 0
