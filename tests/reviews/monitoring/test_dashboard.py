from datetime import timedelta
from xml.etree import ElementTree

import pytest
from django.db import connection
from django.db.models import Sum
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from assistant.dialogue.steps import Step, ToolCall, Usage
from assistant.models import Switch, Turn
from assistant.tools.registry import TOOLS
from audit.filters import get_day_start
from audit.models import AuditEntry
from bookstore.models import Refund, Review
from bookstore.orders.services.decisions import approve_review, decline_review
from reviews.models import Day
from reviews.monitoring import days, units
from reviews.monitoring.alerts import find_alerts
from reviews.monitoring.charts import BOTTOM, TOP
from reviews.monitoring.counters import Counters
from reviews.monitoring.days import aggregate_days, load_total_counters
from reviews.monitoring.period import Period, measure_total
from tests.support.actions import as_staff, cancel_via_card
from tests.support.agent import build_call_step
from tests.support.month import fill_month
from tests.support.turns import create_queued_turn


@pytest.fixture
def no_commit_delay(monkeypatch):
    monkeypatch.setattr(days, "COMMIT_DELAY", timedelta(0))


def index_by_name(rows):
    return {name: cells for name, *cells in rows}


def test_dashboard_shows_measures_of_each_tool(agent, ada, get_dashboard):
    agent.say(
        ada,
        "orders?",
        build_call_step("get_my_orders", nonsense=1),
        build_call_step("get_my_orders"),
    )
    agent.say(ada, "refunds?", build_call_step("check_refunds"))
    for _time in range(4):
        agent.say(ada, "cancel 1042", build_call_step("preview_cancellation", numbers=["1042"]))
    unknown_step = Step((ToolCall("fly", {}),), usage=Usage(100, 10))
    agent.say(ada, "fly", *[unknown_step] * 4)

    period = get_dashboard()["period"]
    tools = index_by_name(period.build_tool_rows())
    assert tools["get_my_orders"][:4] == ["2", "50%", "100%", "0%"]
    assert tools["check_refunds"] == ["1", "0%", "–", "100%", "24 B", "0"]
    cancellations = tools["preview_cancellation"]
    assert cancellations[:3] + cancellations[5:] == ["4", "25%", "0%", "1"]
    assert tools["unknown_tool"][:3] == ["4", "100%", "0%"]
    assert index_by_name(period.build_tier_rows())["model"][:2] == ["7", "14.3%"]
    assert period.totals["budgets"] == {"model_rounds": 1}
    assert period.totals["tokens"] == {"prompt": 400, "output": 40}


def test_dashboard_shows_amounts_and_decisions_by_agent(
    ada, deniz, support, support2, get_dashboard
):
    cancel_via_card(ada, 1042)
    cancel_via_card(ada, 1045)
    cancel_via_card(deniz, 1049)
    Review.objects.update(created_at=timezone.now() - timedelta(minutes=59))
    assert (get_dashboard()["waiting"], get_dashboard()["oldest"][-3:]) == (2, "min")

    decline_review(
        review=Review.objects.get(customer=ada.pk), reason="Packed.", actor=as_staff(support)
    )
    for approver in (support, support2):
        approve_review(
            review=Review.objects.get(customer=deniz.pk), amount=6400, actor=as_staff(approver)
        )

    period = get_dashboard()["period"]
    assert period.build_route_rows() == [
        ["self-service", "1", "650.00 TRY"],
        ["review", "1", "6,400.00 TRY"],
    ]
    assert [row[:4] for row in period.build_agent_rows()] == [
        ["support", "2", "50%", "1 h"],
        ["support2", "1", "100%", "1 h"],
    ]
    assert period.totals.get_percentile(100, "waited") == 3600


def test_a_month_adds_up_to_its_rows_in_a_fixed_number_of_queries(
    users, superuser_sql, get_dashboard, no_commit_delay
):
    fill_month(superuser_sql, users, days=10)
    assert get_dashboard()["stalled_at"]
    aggregate_days(seconds=600)
    aggregate_days()

    with CaptureQueriesContext(connection) as queries:
        page = get_dashboard()
    assert len(queries) < 25
    assert page["stalled_at"] is None
    self_served = Refund.objects.filter(route="self_service").aggregate(n=Sum("amount"))["n"]
    for counters in (page["period"].totals, load_total_counters()):
        assert (
            counters.merge_series(["turns router", "turns model"]).total() == Turn.objects.count()
        )
        assert counters["decisions"].total() == AuditEntry.objects.count()
        assert counters["cents self_service"]["TRY"] == self_served * 100


def test_days_are_cut_at_the_shops_midnight(db, no_commit_delay):
    day = timezone.localdate() - timedelta(days=2)
    for at in (
        get_day_start(day) - timedelta(microseconds=1),
        get_day_start(day),
        get_day_start(day),
    ):
        AuditEntry.objects.create(at=at, decision="denied")
    aggregate_days(seconds=600)

    daily = [Counters(row.figures)["decisions"]["denied"] for row in Day.objects.order_by("date")]
    assert daily == [1, 2, 0, 0]


def test_a_turn_that_ends_late_is_counted_once(agent, ada, no_commit_delay):
    turn, _token = create_queued_turn(agent, ada)
    aggregate_days()
    Turn.objects.filter(pk=turn.pk).update(status="done", tier="router")
    aggregate_days()
    aggregate_days()

    assert load_total_counters()["turns router"] == {"done": 1}


@pytest.mark.parametrize(
    "calls", ["x", [7], [{"tool": "<b>", "error": "ada@example.com", "count": 0, "size": 1}]]
)
def test_aggregation_tolerates_and_omits_untrusted_values(agent, ada, no_commit_delay, calls):
    create_queued_turn(agent, ada)
    Turn.objects.update(status="done", tier="<b>", calls=calls)
    aggregate_days()

    assert load_total_counters()["turns none"] == {"done": 1}
    assert "<b>" not in str(load_total_counters())
    assert "@" not in str(load_total_counters())


def test_percentiles_are_rounded_up_to_two_digits():
    counters = Counters()
    for value in range(1, 1001):
        counters.observe("ms", value + 0.5)

    assert [counters.get_percentile(p, "ms") for p in (1, 50, 95, 100)] == [11, 510, 960, 1100]
    assert counters.get_percentile(50, "other") is None


def build_daily_counters(length, **counters):
    today = timezone.localdate()
    return {today - timedelta(days=n): Counters(counters) for n in range(length)}


@pytest.mark.parametrize(
    ("allowed", "denied", "has_alert"), [(70, 30, True), (900, 100, False), (5, 9, False)]
)
def test_refusal_alert_depends_on_rate_not_count(db, allowed, denied, has_alert):
    daily = build_daily_counters(8, decisions={"allowed": 90, "denied": 10})
    daily |= build_daily_counters(1, decisions={"allowed": allowed, "denied": denied})

    assert [("Refusals rose" in message) for message, _url in find_alerts(daily)] == [
        True
    ] * has_alert


def test_alert_lists_tools_unused_for_30_days(db):
    calls = dict.fromkeys(TOOLS.keys() - {"start_return", "ask_human"}, 1)
    Switch.objects.create(name="ask_human", on=False)

    assert find_alerts(build_daily_counters(30, calls=calls)) == []
    [(message, _url)] = find_alerts(build_daily_counters(31, calls=calls))
    assert "30 days: Return." in message


def test_chart_is_scaled_and_escapes_names(db):
    period = Period(build_daily_counters(1, calls={"a": 30, "b": 10}), 7)
    measures = {"<a>": measure_total("calls", "a"), "b": measure_total("calls", "b")}
    svg = ElementTree.fromstring(
        period.build_chart("t", units.format_number, measures, is_stacked=True).render_svg()
    )

    lower, upper = (path.get("d") for path in svg if "bar" in path.get("class", ""))
    assert f"V{BOTTOM - (BOTTOM - TOP) * 0.75}H" in lower
    assert f"V{TOP:.1f}H" in upper
    assert svg.findall("rect/title")[-1].text.endswith("<a>: 30\nb: 10")


def test_dashboard_ignores_invalid_parameters(get_dashboard):
    page = get_dashboard(days="99999999", tool="\0")
    assert (page["length"], page["tool"]) == (30, "")
