"""Builds an import's stored report, and formats it for display."""

from bisect import insort
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from django.conf import settings
from django.utils import timezone
from django.utils.text import format_lazy
from django.utils.translation import gettext_lazy as _

from bookstore.core.review_reasons import ReviewReason
from bookstore.integrations.importers.read import OrderFile
from bookstore.integrations.upsert.plan import UpsertPlan
from bookstore.models import Order
from bookstore.orders.policy import get_order_warnings
from bookstore.orders.selectors import build_order_snapshot

MAX_EXAMPLES = 10
MAX_DOUBT_NOTES = 30
# The column of our own layout that resolves a doubt, where the importer names none.
DEFAULT_COLUMNS = {
    ReviewReason.UNKNOWN_PAYMENT: "paid",
    ReviewReason.TOTAL_CHANGED: "paid",
    ReviewReason.SHOP_PENDING: "paid",
    ReviewReason.LEGACY_IMPORT: "paid",
    ReviewReason.REFUNDS_DECREASED: "refunded",
    ReviewReason.UNVERIFIED_REFUND: "refunded",
}

STAGES = {
    "reading": _("Reading"),
    "checking": _("Checking"),
    "comparing": _("Comparing and adding"),
    "updating": _("Updating"),
}
OUTCOMES = {
    "created": _("new"),
    "updated": _("updated"),
    "unchanged": _("unchanged"),
    "erased": _("left out: the customer was erased"),
    "contradicted": _("held for support: another e-mail address or currency than before"),
}
CANCELLABLE = {"self_service": _("by the customer alone")} | {
    reason.value: format_lazy("{}: {}", _("with support's approval"), reason.label)
    for reason in ReviewReason
}
NOT_CANCELLABLE = {
    "shipped": _("already shipped"),
    "delivered": _("already delivered"),
    "cancelled": _("already cancelled"),
    "pending": _("pending or on hold in the shop"),
    "held": _("already with support"),
    "unknown": _("status unknown or missing"),
}
LIST_NOTES = {
    "contradicted_orders": _(
        "Left as they were, and no longer self-service: orders %(list)s. If the customer "
        "has a new e-mail address, change it under Users and import again."
    ),
    "conflict_orders": _("Conflicts for support to settle, on orders: %(list)s."),
    "no_email_rows": _("No e-mail address, so only support can act, on rows: %(list)s."),
    "unknown_statuses": _("Unknown statuses, which --status can explain: %(list)s."),
    "unused_columns": _("Columns that were not read: %(list)s."),
}


class ReportBuilder:
    """Its size is independent of the number of plans, and its result of their order."""

    def __init__(self, order_file: OrderFile) -> None:
        self.order_file, self.now = order_file, timezone.now()
        self.outcomes: Counter[str] = Counter()
        self.cancellability: Counter[str] = Counter()
        self.doubts: Counter[tuple[str, str]] = Counter()
        # The index of each doubt's first order, which breaks ties between counts.
        self.doubt_indexes: dict[tuple[str, str], int] = {}
        # By report key, the first examples with their orders' indexes.
        self.examples: dict[str, list[tuple[int, object]]] = {
            key: [] for key in ("conflict_orders", "contradicted_orders", "no_email_rows")
        }

    def add_plan(self, index: int, plan: UpsertPlan) -> None:
        self.outcomes[plan.outcome] += 1
        if plan.conflict:
            self._add_example("conflict_orders", index, plan.update.number)
        if plan.contradiction:
            self._add_example("contradicted_orders", index, plan.update.number)
        if plan.outcome == "created" and not plan.update.email:
            self._add_example("no_email_rows", index, self.order_file.first_rows[index])
        if plan.outcome == "erased":
            return
        if plan.order["status"] != Order.Status.PROCESSING:
            self.cancellability[plan.order["status"]] += 1
            return
        snapshot = build_order_snapshot({"id": 0} | plan.order, (), plan.local_refund_total)
        offer = settings.POLICY.get_cancellation_offer(snapshot, Decimal(0), self.now)
        self.cancellability[offer.review_reason or "self_service"] += 1
        for code in get_order_warnings(snapshot):
            key = code, _get_column(ReviewReason(code), plan)
            self.doubts[key] += 1
            self.doubt_indexes[key] = min(index, self.doubt_indexes.get(key, index))

    def build_report(self) -> dict[str, Any]:
        doubts = sorted(self.doubts, key=lambda key: (-self.doubts[key], self.doubt_indexes[key]))
        return {
            "layout": self.order_file.header.layout.name,
            "outcomes": self.outcomes,
            "cancelling": self.cancellability,
            "doubts": [[*key, self.doubts[key]] for key in doubts[:MAX_DOUBT_NOTES]],
            **{key: [value for _index, value in pairs] for key, pairs in self.examples.items()},
            "unknown_statuses": self.order_file.unknown_statuses[:MAX_EXAMPLES],
            "unused_columns": self.order_file.unused_columns[:MAX_EXAMPLES],
        }

    def _add_example(self, key: str, index: int, value: object) -> None:
        insort(self.examples[key], (index, value))
        del self.examples[key][MAX_EXAMPLES:]


def _get_column(doubt: ReviewReason, plan: UpsertPlan) -> str:
    if doubt == ReviewReason.CONTRADICTED and plan.contradiction:
        return plan.contradiction[0]
    return plan.update.doubts.get(doubt) or DEFAULT_COLUMNS.get(doubt, "")


def get_sections(report: dict[str, Any]) -> Iterator[tuple[object, int, list[tuple[object, int]]]]:
    """Yield each section's heading, total count and per-label counts."""
    for heading, counts, labels in (
        (_("Orders in the file"), report["outcomes"], OUTCOMES),
        (_("Cancellable"), report["cancelling"], CANCELLABLE),
        (_("Not cancellable"), report["cancelling"], NOT_CANCELLABLE),
    ):
        parts: list[tuple[object, int]] = [(labels[k], counts[k]) for k in labels if k in counts]
        yield heading, sum(count for _label, count in parts), parts


def get_notes(report: dict[str, Any]) -> Iterator[str]:
    if report["seen_before"]:
        yield str(
            _(
                "These orders were imported before, so they count as no fresher than they were "
                "then. If this is a new export in which nothing has changed, use --exported-at."
            )
        )
    for code, column, count in report.get("doubts", []):
        note = _("Orders sent to review (%(reason)s): %(count)s.")
        details = {"reason": ReviewReason(code).label, "count": count, "column": column}
        hint = _("The column that would settle it: %(column)s.") % details if column else ""
        yield f"{note % details} {hint}".strip()
    for key, message in LIST_NOTES.items():
        if items := report.get(key):
            ellipsis = ["…"] if len(items) == MAX_EXAMPLES else []
            yield message % {"list": ", ".join(map(str, items + ellipsis))}


def get_progress_percent(stage: str, done: int, total: int) -> int:
    return int(100 * (list(STAGES).index(stage) + done / total) / len(STAGES))


def format_problem(problem: dict[str, Any]) -> str:
    if problem["column"]:
        return _("Row %(row)s, column %(column)s: %(message)s") % problem
    return _("Row %(row)s: %(message)s") % problem if problem["row"] else str(problem["message"])
