from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from django.contrib import admin, messages
from django.core.exceptions import BadRequest
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils import timezone
from django.utils.translation import gettext as _

from assistant.models import Switch
from assistant.turns.questions import close_questions
from audit.admin_base import PageAdmin, Tile
from audit.filters import get_day_start
from bookstore.core.admin_pages import require_permission
from reviews.desk.labels import get_action_label
from reviews.models import Day
from reviews.monitoring import units
from reviews.monitoring.alerts import UNUSED_AFTER_DAYS, find_alerts
from reviews.monitoring.days import get_queue_state, load_daily_counters
from reviews.monitoring.overview import Overview
from reviews.monitoring.period import TOOL_NAMES, Period
from reviews.monitoring.summaries import has_summary_backlog, load_outcome_counters
from reviews.monitoring.unanswered import list_question_groups

PERIOD_LENGTHS = {"7": 7, "30": 30, "90": 90}
SHOWN_GROUP_COUNT = 5
# The questions are customers' words, so only staff who can answer them may read them.
ANSWER_QUESTIONS = "assistant.add_helparticle"


@admin.register(Day)
class DashboardAdmin(PageAdmin[Day]):
    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        if request.method == "POST":
            return self._ignore_questions(request)
        length = PERIOD_LENGTHS.get(request.GET.get("days", ""), 30)
        tool = requested if (requested := request.GET.get("tool", "")) in TOOL_NAMES else ""
        first = timezone.localdate() - timedelta(days=max(length, UNUSED_AFTER_DAYS))
        days, stalled_at = load_daily_counters(first)
        period = Period(days, length)
        waiting, oldest = get_queue_state()
        return self.render(
            request,
            "monitoring/dashboard",
            title=_("Dashboard"),
            lengths=PERIOD_LENGTHS.values(),
            length=length,
            tool=tool,
            period=period,
            overview=Overview(Period(load_outcome_counters(first), length)),
            has_summary_backlog=has_summary_backlog(),
            tool_charts=period.build_tool_charts(tool),
            stalled_at=stalled_at,
            # Days that have not been counted yet would look like days without calls.
            alerts=[] if stalled_at else find_alerts(days),
            switched_off=sorted(map(get_action_label, Switch.fetch_disabled_names())),
            waiting=waiting,
            oldest=units.format_seconds(round(oldest)),
            **_get_question_context(request, length),
        )

    def _ignore_questions(self, request: HttpRequest) -> HttpResponse:
        require_permission(request, ANSWER_QUESTIONS)
        if not (keys := request.POST.getlist("key")) or not "".join(keys).isprintable():
            raise BadRequest("The parameter key is missing or invalid.")
        close_questions(keys)
        messages.success(request, _("The question is off the list until it is asked again."))
        return redirect(request.get_full_path())

    def get_tiles(self, request: HttpRequest) -> Iterator[Tile]:
        yield Tile(_("Dashboard"), self.get_url(), _("Outcomes, ratings and unanswered questions"))


def _get_question_context(request: HttpRequest, length: int) -> dict[str, Any]:
    if not request.user.has_perm(ANSWER_QUESTIONS):
        return {"question_groups": None}
    groups = list_question_groups(get_day_start(timezone.localdate() - timedelta(days=length - 1)))
    shown = groups if request.GET.get("questions") == "all" else groups[:SHOWN_GROUP_COUNT]
    return {"question_groups": shown, "hidden_group_count": len(groups) - len(shown)}
