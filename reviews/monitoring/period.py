"""The dashboard's charts and tables for a range of days."""

from collections.abc import Callable, Mapping, Sequence
from datetime import date, timedelta
from decimal import Decimal
from functools import partial

from django.conf import settings
from django.contrib.auth.models import User
from django.utils import timezone
from django.utils.formats import date_format
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from assistant.models import Turn
from assistant.tools.registry import TOOLS
from bookstore.core.money import format_money
from bookstore.models import Refund
from reviews.desk.labels import BUDGET_LABELS, get_action_label
from reviews.monitoring import units
from reviews.monitoring.aggregation import UNKNOWN_TOOL
from reviews.monitoring.charts import Chart
from reviews.monitoring.counters import Counters
from reviews.monitoring.units import Unit, format_value, get_ratio

type Measure = Callable[[Counters], float | None]

TIER_LABELS = {**dict(Turn.Tier.choices), "none": gettext_lazy("no tier")}
TOOL_NAMES = [*TOOLS, UNKNOWN_TOOL]


def measure_total(series: str, label: str | None = None, divisor: float = 1) -> Measure:
    return lambda c: (c[series].total() if label is None else c[series][label]) / divisor


def measure_labels(series: str, names: Mapping[str, object]) -> dict[str, Measure]:
    """Return a measure for each label of `series` in `names`, keyed by its display name."""
    return {str(name): measure_total(series, label) for label, name in names.items()}


def measure_percentile(percent: int, *series: str, divisor: float = 1) -> Measure:
    return lambda c: None if (v := c.get_percentile(percent, *series)) is None else v / divisor


def build_tool_measures(tools: Sequence[str]) -> dict[str, Measure]:
    def sum_series(series: str, c: Counters) -> int:
        return sum(c[series][tool] for tool in tools)

    def count_errors(c: Counters) -> int:
        return sum(c[f"errors {tool}"].total() for tool in tools)

    count_calls = partial(sum_series, "calls")
    return {
        "calls": count_calls,
        "errors": lambda c: get_ratio(count_errors(c), count_calls(c)),
        "recovered": lambda c: get_ratio(sum_series("recovered", c), count_errors(c)),
        "empty": lambda c: get_ratio(sum_series("empty", c), count_calls(c) - count_errors(c)),
        "size": measure_percentile(95, *(f"size {tool}" for tool in tools)),
        "limited": lambda c: sum(c[f"errors {tool}"]["rate_limited"] for tool in tools),
    }


def measure_approval_rate(agent: str) -> Measure:
    return lambda c: get_ratio(c[f"agent {agent}"]["approved"], c[f"agent {agent}"].total())


class Period:
    def __init__(self, counters_by_day: Mapping[date, Counters], length: int) -> None:
        dates = [timezone.localdate() - timedelta(days=n) for n in reversed(range(length))]
        self.day_labels = [date_format(day, "j M") for day in dates]
        self.daily = [counters_by_day.get(day, Counters()) for day in dates]
        self.totals = Counters(*self.daily)
        ids = self.totals.list_subjects("agent")
        names = dict(User.objects.filter(pk__in=ids).values_list("pk", "username"))
        self.agents = dict(sorted((names.get(int(pk), f"#{pk}"), pk) for pk in ids))

    def build_chart(
        self, title: str, unit: Unit, measures: Mapping[str, Measure], *, is_stacked: bool = False
    ) -> Chart:
        series = {name: list(map(measure, self.daily)) for name, measure in measures.items()}
        overall = {name: measure(self.totals) for name, measure in measures.items()}
        return Chart(title, self.day_labels, series, overall, unit, is_stacked)

    def build_bar_chart(self, title: str, measures: Mapping[str, Measure]) -> Chart:
        return self.build_chart(title, units.format_number, measures, is_stacked=True)

    def build_turn_charts(self) -> list[Chart]:
        def build_latency_chart(title: str, tier: str) -> Chart:
            median, p95 = (measure_percentile(percent, f"latency {tier}") for percent in (50, 95))
            return self.build_chart(
                title, units.format_milliseconds, {_("median"): median, "p95": p95}
            )

        tiers = {str(name): measure_total(f"turns {tier}") for tier, name in TIER_LABELS.items()}
        tokens = measure_labels("tokens", {"prompt": _("prompt"), "output": _("output")})
        cost_title = _("Cost, in %(currency)s") % {"currency": settings.POLICY.currency}
        return [
            self.build_bar_chart(_("Turns by tier"), tiers),
            build_latency_chart(_("Latency of the router"), "router"),
            build_latency_chart(_("Latency of the model"), "model"),
            self.build_bar_chart(_("Tokens"), tokens),
            self.build_bar_chart(cost_title, {_("cost"): measure_total("cost", divisor=1e6)}),
            self.build_bar_chart(_("Spent budgets"), measure_labels("budgets", BUDGET_LABELS)),
        ]

    def _format_percentiles(self, series: str, unit: Unit) -> list[str]:
        return [format_value(self.totals.get_percentile(p, series), unit) for p in (50, 95)]

    def build_tier_rows(self) -> list[list[str]]:
        return [
            [
                str(name),
                units.format_number(turns.total()),
                format_value(get_ratio(turns["failed"], turns.total()), units.format_percent),
                *self._format_percentiles(f"latency {tier}", units.format_milliseconds),
            ]
            for tier, name in TIER_LABELS.items()
            if (turns := self.totals[f"turns {tier}"])
        ]

    def build_tool_charts(self, selected_tool: str) -> list[Chart]:
        tools = [selected_tool] if selected_tool else TOOL_NAMES
        measures = build_tool_measures(tools)
        rates = {_("errors"): measures["errors"], _("empty results"): measures["empty"]}
        recovered = {_("recovered"): measures["recovered"]}
        names = {tool: get_action_label(tool) for tool in tools}
        limited = {name: measure_total(f"errors {t}", "rate_limited") for t, name in names.items()}
        charts = [
            self.build_bar_chart(_("Calls"), measure_labels("calls", names)),
            self.build_chart(_("Errors and empty results"), units.format_percent, rates),
            self.build_chart(_("Recovery after an error"), units.format_percent, recovered),
            self.build_chart(_("Result size"), units.format_size, {"p95": measures["size"]}),
            self.build_bar_chart(_("Rate-limited calls"), limited),
        ]
        if not selected_tool:
            kinds = measure_labels("decisions", {"denied": _("denied"), "error": _("error")})
            charts.append(self.build_bar_chart(_("Refusals and errors in the whole trail"), kinds))
        return charts

    def build_tool_rows(self) -> list[list[str]]:
        number, percent = units.format_number, units.format_percent
        column_units = (number, percent, percent, percent, units.format_size, number)
        rows = []
        for tool in TOOL_NAMES:
            values = (measure(self.totals) for measure in build_tool_measures([tool]).values())
            rows.append([tool, *map(format_value, values, column_units, strict=True)])
        return rows

    def build_support_charts(self) -> list[Chart]:
        currency = settings.POLICY.currency
        amounts = {
            str(name): measure_total(f"cents {route}", currency, divisor=100)
            for route, name in Refund.Route.choices
        }
        agents = self.agents.items()
        rates = {name: measure_approval_rate(pk) for name, pk in agents}
        times = {n: measure_percentile(50, f"deciding {pk}", divisor=3600) for n, pk in agents}
        waits = {_("longest wait"): measure_percentile(100, "waited", divisor=3600)}
        title = _("Refunds granted, in %(currency)s") % {"currency": currency}
        return [
            self.build_bar_chart(title, amounts),
            self.build_chart(_("Queue age"), units.format_hours, waits),
            self.build_chart(_("Approval rate"), units.format_percent, rates),
            self.build_chart(_("Median time to decide"), units.format_hours, times),
        ]

    def build_route_rows(self) -> list[list[str]]:
        def format_amounts(route: str) -> str:
            cents = sorted(self.totals[f"cents {route}"].items())
            parts = [format_money(Decimal(n) / 100, currency) for currency, n in cents]
            return " + ".join(parts) or "–"

        return [
            [str(name), units.format_number(self.totals["refunds"][route]), format_amounts(route)]
            for route, name in Refund.Route.choices
        ]

    def build_agent_rows(self) -> list[list[str]]:
        return [
            [
                name,
                units.format_number(self.totals[f"agent {pk}"].total()),
                format_value(measure_approval_rate(pk)(self.totals), units.format_percent),
                *self._format_percentiles(f"deciding {pk}", units.format_seconds),
            ]
            for name, pk in self.agents.items()
        ]
