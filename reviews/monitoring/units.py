"""Number formatting for the dashboard. None means that there is no data."""

from collections.abc import Callable

from django.utils.formats import number_format
from django.utils.translation import gettext as _

type Unit = Callable[[float], str]


def format_value(value: float | None, unit: Unit) -> str:
    return "–" if value is None else unit(value)


def get_ratio(part: float, total: float) -> float | None:
    return 100 * part / total if total else None


def format_number(value: float) -> str:
    """Round to an integer from 100 on, and to three significant digits below that."""
    if abs(value) >= 100 or value == int(value):
        return number_format(round(value), force_grouping=True)
    return number_format(float(f"{value:.3g}"))


def format_percent(value: float) -> str:
    return _("%(number)s%%") % {"number": format_number(round(value, 1))}


def format_size(value: float) -> str:
    return f"{format_number(value)} B"


def format_seconds(value: float) -> str:
    if value >= 3600:
        return _("%(number)s h") % {"number": format_number(round(value / 3600, 1))}
    if value >= 120:
        return _("%(number)s min") % {"number": format_number(round(value / 60))}
    return _("%(number)s s") % {"number": format_number(value)}


def format_milliseconds(value: float) -> str:
    return format_seconds(value / 1000) if value >= 1000 else f"{format_number(value)} ms"


def format_hours(value: float) -> str:
    return format_seconds(value * 3600) if value else "0"
