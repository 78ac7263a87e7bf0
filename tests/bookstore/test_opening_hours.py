from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from bookstore.core.opening_hours import parse_opening_hours

HOURS = "Mon-Fri 09:00-12:30, 13:30-18:00; sat 10:00-24:00; 2027-01-01, 2027-01-02 closed"


def parse_time(text, zone="Europe/Istanbul"):
    return text and datetime.fromisoformat(text).replace(tzinfo=ZoneInfo(zone))


@pytest.mark.parametrize(
    ("now", "expected"),
    [
        ("2027-01-08 08:59", "2027-01-08 09:00"),
        ("2027-01-08 09:00", None),
        ("2027-01-08 12:30", "2027-01-08 13:30"),
        ("2027-01-08 18:00", "2027-01-09 10:00"),
        ("2027-01-09 23:59", None),
        ("2027-01-10 00:00", "2027-01-11 09:00"),
        ("2026-12-31 19:00", "2027-01-04 09:00"),
    ],
)
def test_next_opening_follows_breaks_weekends_and_holidays(now, expected):
    assert parse_opening_hours(HOURS).get_next_opening(parse_time(now)) == parse_time(expected)


def test_no_hours_means_always_open():
    assert parse_opening_hours(" ").get_next_opening(parse_time("2027-01-10 03:00")) is None


def test_day_range_wraps_and_opening_keeps_wall_time_across_daylight_saving():
    now = parse_time("2027-03-27 20:00", "Europe/London")

    opens_at = parse_opening_hours("Sat-Mon 9:00-17:00").get_next_opening(now)

    assert opens_at.isoformat() == "2027-03-28T09:00:00+01:00"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Mon-Fri", "needs a time range"),
        ("Monday 09:00-18:00", "is not a day"),
        ("2027-02-30 closed", "is not a day"),
        ("Mon 9-18", "is not a time range"),
        ("Mon 09:00-24:30", "is not a time range"),
        ("Mon 22:00-02:00", "does not end after it starts"),
        ("Mon closed; 2027-01-01 09:00-10:00", "no weekday"),
    ],
)
def test_invalid_hours_are_refused(text, message):
    with pytest.raises(ValueError, match=message):
        parse_opening_hours(text)
