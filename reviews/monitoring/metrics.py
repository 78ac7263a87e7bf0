"""Prometheus metrics. They are read from PostgreSQL and the broker, never from a process's
memory, so every web process gives the same answer and a restart resets nothing."""

from collections.abc import Iterable, Iterator, Mapping

from django.conf import settings
from django.db.models import Count, QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.utils.crypto import constant_time_compare
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, core, generate_latest
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from assistant.models import Conversation, Switch, Turn
from assistant.turns import health
from audit.models import Seal
from audit.verification import get_last_result
from bookstore.models import Conflict, Mail, Refund, ShopEvent
from bookstore.runtime.model_names import NO_MODEL
from reviews.models import Day
from reviews.monitoring.counters import Counters
from reviews.monitoring.days import get_queue_state, load_total_counters
from reviews.monitoring.switches import SWITCH_NAMES

LATENCY_BUCKETS_MS = (50, 100, 150, 250, 500, 1000, 2500, 5000, 10_000, 30_000, 60_000, 300_000)


@never_cache
@require_safe
def serve_metrics(request: HttpRequest) -> HttpResponse:
    if not settings.METRICS_TOKEN:
        raise Http404
    authorization = request.headers.get("Authorization", "")
    if not constant_time_compare(authorization, f"Bearer {settings.METRICS_TOKEN}"):
        return HttpResponse(status=401, headers={"WWW-Authenticate": "Bearer"})
    return HttpResponse(generate_latest(ShopCollector()), content_type=CONTENT_TYPE_PLAIN_0_0_4)


class ShopCollector(Collector):
    def collect(self) -> Iterable[Metric]:
        counters = load_total_counters()
        yield from _collect_counters(counters)
        yield _build_latency_histogram(counters)
        yield from _collect_backlog()
        yield from _collect_health()


def _collect_counters(counters: Counters) -> Iterator[Metric]:
    # (metric name, series, label names, divisor, help text)
    for name, series, labels, divisor, help_text in [
        ("turns", "turns", ["tier", "status"], 1, "Turns that have ended"),
        ("tool_calls", "calls", ["tool"], 1, "Tool calls, refused ones included"),
        ("tool_errors", "errors", ["tool", "code"], 1, "Tool calls that were refused or failed"),
        ("tool_recoveries", "recovered", ["tool"], 1, "Errors put right within their turn"),
        ("tool_empty_results", "empty", ["tool"], 1, "Calls that worked and found nothing"),
        ("budgets_spent", "budgets", ["budget"], 1, "Turns ended by a budget"),
        ("tokens", "tokens", ["kind"], 1, "Tokens read and written by the model"),
        ("audit_entries", "decisions", ["decision"], 1, "Audit entries"),
        ("refunds", "refunds", ["route"], 1, "Refunds granted"),
        ("refund_amount", "cents", ["route", "currency"], 100, "Amounts granted"),
    ]:
        counter = core.CounterMetricFamily(f"bookstore_{name}", help_text, labels=labels)
        for subject in [[suffix] for suffix in counters.list_subjects(series)] or [[]]:
            for label, n in sorted(counters[" ".join([series, *subject])].items()):
                counter.add_metric([*subject, label], n / divisor)
        yield counter
    cost = counters["cost"].total() / 1e6
    yield core.CounterMetricFamily("bookstore_cost", "Cost of the tokens", cost)


def _build_latency_histogram(counters: Counters) -> Metric:
    name, help_text = "bookstore_turn_seconds", "From the message to the end of its turn"
    histogram = core.HistogramMetricFamily(name, help_text, labels=["tier"])
    for tier in counters.list_subjects("latency"):
        turns = counters[f"latency {tier}"]
        buckets = [
            (str(bound / 1000), sum(n for duration, n in turns.items() if int(duration) <= bound))
            for bound in LATENCY_BUCKETS_MS
        ]
        seconds = counters["milliseconds"][tier] / 1000
        histogram.add_metric([tier], [*buckets, ("+Inf", turns.total())], seconds)
    return histogram


def _collect_backlog() -> Iterator[Metric]:
    waiting, oldest = get_queue_state()
    yield _build_gauge("reviews_waiting", "Reviews that wait for support", waiting)
    yield _build_gauge("oldest_review_seconds", "How long the oldest of them has waited", oldest)
    chats = Conversation.objects.filter(state=Conversation.State.WAITING).count()
    yield _build_gauge("chats_waiting", "Chats that wait for a person", chats)
    conflicts = Conflict.objects.filter(resolved_at=None).count()
    yield _build_gauge("conflicts_open", "Disagreements with the shop's system", conflicts)
    events = ShopEvent.objects.filter(channel__in=ShopEvent.Channel.values)
    yield _count_by_status("shop_events", "Requests to the shop", events, *ShopEvent.UNFINISHED)
    yield _count_by_status("mail", "Unsent mail", Mail.objects.all(), "waiting", "failed")
    yield _count_by_status("unpaid_refunds", "Owed", Refund.objects.all(), "due", "held", "failed")


def _collect_health() -> Iterator[Metric]:
    is_running, model_state = health.is_worker_running(), health.get_model_state()
    yield _build_gauge("agent_worker_up", "1 while an agent worker reports", is_running)
    if model_state != NO_MODEL:
        yield _build_gauge("model_ready", "1 while the model can answer", model_state == "ready")
    lengths = {queue: health.get_queue_length(queue) for queue in (*Turn.Queue.values, "shop")}
    known = {queue: length for queue, length in lengths.items() if length is not None}
    yield _build_gauge("broker_up", "1 while the broker answers", bool(known))
    yield _build_gauges("queued_tasks", "Tasks that no worker has taken", "queue", known)
    off = Switch.fetch_disabled_names()
    states = {name: name not in off for name in SWITCH_NAMES}
    yield _build_gauges("switch_on", "0 while switched off", "name", states)

    if sealed_at := Seal.objects.order_by("position").values_list("at", flat=True).last():
        yield _build_gauge("audit_sealed_timestamp_seconds", "The last seal", sealed_at.timestamp())
    if result := get_last_result():
        yield _build_gauge(
            "audit_whole", "1 if the last verification passed", result.report.is_intact
        )
    if at := Day.objects.order_by("date").values_list("counted_at", flat=True).last():
        yield _build_gauge("counted_timestamp_seconds", "Counters go up to here", at.timestamp())


def _build_gauge(name: str, help_text: str, value: float) -> Metric:
    return core.GaugeMetricFamily(f"bookstore_{name}", help_text, value)


def _build_gauges(name: str, help_text: str, label: str, values: Mapping[str, float]) -> Metric:
    gauge = core.GaugeMetricFamily(f"bookstore_{name}", help_text, labels=[label])
    for subject, value in values.items():
        gauge.add_metric([subject], value)
    return gauge


def _count_by_status(
    name: str, help_text: str, rows: QuerySet[Mail | Refund | ShopEvent], *statuses: str
) -> Metric:
    counts = rows.filter(status__in=statuses).values_list("status").annotate(n=Count("*"))
    return _build_gauges(name, help_text, "status", dict.fromkeys(statuses, 0) | dict(counts))
