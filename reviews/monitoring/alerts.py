"""Dashboard alerts: a rise in refusals, and unused tools."""

from collections import Counter
from collections.abc import Mapping
from datetime import date, timedelta
from urllib.parse import urlencode

from django.urls import reverse
from django.utils import timezone
from django.utils.formats import date_format
from django.utils.translation import gettext as _

from assistant.models import Switch
from assistant.tools.registry import get_enabled_tools
from reviews.desk.labels import get_action_label
from reviews.monitoring.counters import Counters

UNUSED_AFTER_DAYS = 30
# An alert needs MIN_REFUSALS in a day, at MIN_RISE_FACTOR times the previous week's rate.
MIN_REFUSALS, MIN_RISE_FACTOR = 10, 2

# (message, URL of the page with the details)
type Alert = tuple[str, str]


def find_alerts(days: Mapping[date, Counters]) -> list[Alert]:
    today = timezone.localdate()
    # Yesterday too, or a rise in the evening would be gone by the morning.
    rises = [_check_refusal_rate(days, day) for day in (today, today - timedelta(days=1))]
    return [alert for alert in (*rises, _check_unused_tools(days, today)) if alert]


def _check_refusal_rate(days: Mapping[date, Counters], day: date) -> Alert | None:
    def sum_decisions(*days_back: int) -> Counter[str]:
        daily = (days.get(day - timedelta(days=n), Counters()) for n in days_back)
        return sum((counters["decisions"] for counters in daily), Counter())

    current, previous = sum_decisions(0), sum_decisions(*range(1, 8))
    if current["denied"] < MIN_REFUSALS or not previous:
        return None
    rate, baseline = current["denied"] / current.total(), previous["denied"] / previous.total()
    if rate < MIN_RISE_FACTOR * baseline:
        return None
    message = _(
        "Refusals rose on %(day)s: %(refused)s of %(entries)s audit entries, "
        "against %(usual)s in 100 the week before."
    ) % {
        "day": date_format(day, "MONTH_DAY_FORMAT"),
        "refused": current["denied"],
        "entries": current.total(),
        "usual": round(baseline * 100),
    }
    query = urlencode({"decision": "denied", "since": day, "until": day})
    return message, f"{reverse('admin:audit_auditentry_changelist')}?{query}"


def _check_unused_tools(days: Mapping[date, Counters], today: date) -> Alert | None:
    first = today - timedelta(days=UNUSED_AFTER_DAYS)
    if first not in days:
        return None  # The history is too short.
    called = {tool for day, counters in days.items() if day >= first for tool in counters["calls"]}
    unused = [
        tool.name
        for tool in get_enabled_tools(Switch.fetch_disabled_names())
        if tool.name not in called
    ]
    if not unused:
        return None
    message = _("Not called for %(days)s days: %(tools)s. A shorter menu is easier to choose from.")
    message %= {"days": UNUSED_AFTER_DAYS, "tools": ", ".join(map(get_action_label, unused))}
    return message, reverse("admin:assistant_switch_changelist")
