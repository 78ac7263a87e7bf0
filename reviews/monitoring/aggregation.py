"""Aggregates the activity of a time interval into counters, which identify no customer.

Series              Labels
turns TIER          done, failed
latency TIER        a distribution, in milliseconds; `milliseconds` has each tier's sum
calls, empty        the tool
errors TOOL         the error's code
recovered           the tool
size TOOL           a distribution, in bytes
tokens              prompt, output
cost                millionths
decisions           allowed, denied, error
budgets             the exhausted budget
cents ROUTE         the currency; `refunds` has each route's number
agent ID            approved, declined
deciding ID         a distribution, in seconds
waited              a distribution of the longest waits in the queue, in seconds
"""

from datetime import datetime
from typing import Annotated

from django.db.models import Count, F, Max, Q, Sum, Value
from django.db.models.functions import Least
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from assistant.models import Turn
from assistant.tools.registry import TOOLS
from assistant.turns.outcomes import Count as BoundedCount
from audit.codes import AuditAction
from audit.models import AuditEntry
from bookstore.models import Refund, Review
from reviews.desk.selectors import WAITING_SINCE
from reviews.monitoring.counters import Counters

UNKNOWN_TOOL = AuditAction.UNKNOWN_TOOL.value
ERROR_CODES = {
    *("bad_argument", "unknown_tool", "repeated_call", "budget_spent", "tool_off"),
    *("rate_limited", "limiter_down", "timed_out", "tool_failed"),
}
TURN_COLUMNS = (
    *("tier", "status", "created_at", "finished_at", "calls"),
    *("prompt_tokens", "output_tokens", "cost"),
)
BUDGETS = ("model_rounds", "tool_calls", "tokens", "time", "daily_tokens")
DECISION_LABELS = {
    AuditAction.APPROVE_REVIEW.value: "approved",
    AuditAction.DECLINE_REVIEW.value: "declined",
}


class StoredCall(BaseModel):
    tool: str
    error: str
    count: BoundedCount
    size: BoundedCount


CALLS_ADAPTER = TypeAdapter[list[StoredCall]](Annotated[list[StoredCall], Field(max_length=1000)])


def aggregate_period(start: datetime, end: datetime) -> Counters:
    counters = Counters()
    _count_turns(counters, start, end)
    _count_entries(counters, start, end)
    _count_refunds(counters, start, end)
    _count_decisions(counters, start, end)
    _count_queue_wait(counters, start, end)
    return counters


def _count_turns(counters: Counters, start: datetime, end: datetime) -> None:
    # The agent worker wrote these columns, so only known values become labels.
    turns = Turn.objects.filter(created_at__gte=start, created_at__lt=end)
    tiers = set(Turn.Tier.values)
    rows = turns.filter(status__in=["done", "failed"]).values_list(*TURN_COLUMNS, named=True)
    for turn in rows.iterator():
        tier = turn.tier if turn.tier in tiers else "none"
        counters[f"turns {tier}"][turn.status] += 1
        if turn.finished_at:
            milliseconds = max((turn.finished_at - turn.created_at).total_seconds() * 1000, 0)
            counters.observe(f"latency {tier}", milliseconds)
            counters["milliseconds"][tier] += round(milliseconds)
        counters["tokens"]["prompt"] += turn.prompt_tokens
        counters["tokens"]["output"] += turn.output_tokens
        counters["cost"]["millionths"] += int(turn.cost * 1_000_000) if turn.cost.is_finite() else 0
        _count_calls(counters, turn.calls)


def _count_calls(counters: Counters, column: object) -> None:
    try:
        calls = CALLS_ADAPTER.validate_python(column)
    except ValidationError:
        return
    for index, call in enumerate(calls):
        tool = call.tool if call.tool in TOOLS else UNKNOWN_TOOL
        counters["calls"][tool] += 1
        if call.error:
            counters[f"errors {tool}"][call.error if call.error in ERROR_CODES else "other"] += 1
            later_successes = {later.tool for later in calls[index + 1 :] if not later.error}
            if tool in later_successes or (later_successes and tool == UNKNOWN_TOOL):
                counters["recovered"][tool] += 1
        else:
            counters["empty"][tool] += not call.count
            counters.observe(f"size {tool}", call.size)


def _count_entries(counters: Counters, start: datetime, end: datetime) -> None:
    entries = AuditEntry.objects.filter(at__gte=start, at__lt=end)
    decided = entries.filter(decision__in=AuditEntry.Decision.values)
    counters["decisions"].update(dict(decided.values_list("decision").annotate(n=Count("*"))))
    denied_turns = entries.filter(decision=AuditEntry.Decision.DENIED, tool=AuditAction.TURN)
    for reason, result, n in denied_turns.values_list("reason", "result").annotate(n=Count("*")):
        # A daily budget that was exhausted before the turn began is recorded only in `reason`.
        if (budget := result or reason) in BUDGETS:
            counters["budgets"][budget] += n


def _count_refunds(counters: Counters, start: datetime, end: datetime) -> None:
    self_served = Q(route="self_service", created_at__gte=start, created_at__lt=end)
    approved = Q(
        review__status="approved", review__decided_at__gte=start, review__decided_at__lt=end
    )
    for route, condition in (("self_service", self_served), ("review", approved)):
        refunds = Refund.objects.filter(condition).values_list("currency")
        for currency, amount, n in refunds.annotate(sum=Sum("amount"), n=Count("*")):
            counters[f"cents {route}"][currency] += int(amount * 100)
            counters["refunds"][route] += n


def _count_decisions(counters: Counters, start: datetime, end: datetime) -> None:
    """Read the audit trail, which unlike a review also records the first of two approvers."""
    entries = AuditEntry.objects.filter(at__gte=start, at__lt=end, source=AuditEntry.Source.STAFF)
    decisions = entries.filter(tool__in=DECISION_LABELS, decision=AuditEntry.Decision.ALLOWED)
    reviews = Review.objects.filter(pk__in=decisions.values("review"))
    since = dict(reviews.values_list("pk", WAITING_SINCE))
    for agent, tool, at, review in decisions.values_list("user_id", "tool", "at", "review"):
        counters[f"agent {agent}"][DECISION_LABELS[tool]] += 1
        if review in since:
            counters.observe(f"deciding {agent}", (at - since[review]).total_seconds())


def _count_queue_wait(counters: Counters, start: datetime, end: datetime) -> None:
    reviews = Review.objects.filter(
        Q(status__in=Review.WAITING_FOR_SUPPORT) | Q(decided_at__gte=start)
    ).annotate(since=WAITING_SINCE)
    # LEAST ignores the NULL of a review that is still waiting.
    until = Least("decided_at", Value(end))
    if longest := reviews.filter(since__lt=end).aggregate(wait=Max(until - F("since")))["wait"]:
        counters.observe("waited", longest.total_seconds())
