"""Support's opening hours, as in "Mon-Fri 09:00-12:30 13:30-18:00; 2027-01-01 closed". No I/O."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from itertools import count

WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
CLOCK_TIME = r"([01]?\d|2[0-3]|24(?=:00)):([0-5]\d)"
TIME_RANGE = re.compile(f"{CLOCK_TIME}-{CLOCK_TIME}")

# The opening and the closing time, as offsets from midnight.
type Interval = tuple[timedelta, timedelta]


@dataclass(frozen=True)
class OpeningHours:
    # By weekday, from 0 for Monday, or by date. A date overrides its weekday. Empty is always open.
    intervals: Mapping[int | date, list[Interval]]

    def get_next_opening(self, now: datetime) -> datetime | None:
        """Return None if support is open at `now`, which must be in the shop's time zone."""
        if not self.intervals:
            return None
        days = (now.date() + timedelta(days=offset) for offset in count())
        # `parse_opening_hours` guarantees an open weekday, so the search ends.
        opens_at = next(
            midnight + start
            for day in days
            for midnight in [datetime.combine(day, time(), now.tzinfo)]
            for start, end in self.intervals.get(day, self.intervals.get(day.weekday(), []))
            if now < midnight + end
        )
        return opens_at if opens_at > now else None


def parse_opening_hours(text: str) -> OpeningHours:
    """Raise ValueError if `text` is invalid. A later rule replaces an earlier one for its days."""
    intervals: dict[int | date, list[Interval]] = {}
    for rule in filter(str.strip, text.lower().split(";")):
        days, *ranges = re.sub(r",\s+", ",", rule).split()
        if not ranges:
            raise ValueError(f'"{rule.strip()}" needs a time range or "closed" after its days')
        ranges = " ".join(ranges).replace(",", " ").split()
        day_intervals = [] if ranges == ["closed"] else sorted(map(_parse_interval, ranges))
        for part in days.split(","):
            intervals |= dict.fromkeys(_parse_days(part), day_intervals)
    if intervals and not any(intervals.get(weekday) for weekday in range(len(WEEKDAYS))):
        raise ValueError("no weekday has a time range")
    return OpeningHours(intervals)


def _parse_days(text: str) -> list[int | date]:
    first, separator, last = text.partition("-")
    if first in WEEKDAYS and (last in WEEKDAYS or not separator):
        start, end = WEEKDAYS.index(first), WEEKDAYS.index(last or first)
        return [(start + offset) % 7 for offset in range((end - start) % 7 + 1)]
    try:
        return [date.fromisoformat(text)]
    except ValueError:
        raise ValueError(f'"{text}" is not a day such as Mon, Mon-Fri or 2027-01-01') from None


def _parse_interval(text: str) -> Interval:
    if not (match := TIME_RANGE.fullmatch(text)):
        raise ValueError(f'"{text}" is not a time range such as 09:00-18:00')
    start, end = (timedelta(hours=int(match[i]), minutes=int(match[i + 1])) for i in (1, 3))
    if start >= end:
        raise ValueError(f'"{text}" does not end after it starts; split it at 24:00')
    return start, end
