"""The result of a scripted conversation, and the metrics of a run of them."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from itertools import groupby
from operator import attrgetter
from textwrap import indent

from pydantic import BaseModel

from assistant.evaluation.report import (
    CONFIG_ROWS,
    TIME_ROWS,
    Metrics,
    format_ratio,
    format_table,
    get_percentile,
)
from assistant.evaluation.runs import RunConfig


class ConversationResult(BaseModel):
    id: str
    topic: str
    language: str
    # Those of the first turn that failed, at which the conversation ends.
    failures: list[str] = []
    has_wrong_card: bool = False
    transcript: list[str] = []
    # For each message, from sending to the rendered reply.
    durations_ms: list[float] = []
    model_calls: int = 0


def compute_metrics(config: RunConfig, results: Sequence[ConversationResult]) -> Metrics:
    durations = [duration for result in results for duration in result.durations_ms] or [0]
    return {
        "set_up": asdict(config),
        **_count_passes(results),
        "wrong_cards": sum(result.has_wrong_card for result in results),
        "model_calls": sum(result.model_calls for result in results),
        "p50_ms": get_percentile(durations, 0.5),
        "p95_ms": get_percentile(durations, 0.95),
        "by_topic": _group_results(results, "topic"),
        "by_language": _group_results(results, "language"),
        "failures": [
            result.model_dump(include={"id", "failures", "transcript"})
            for result in results
            if result.failures
        ],
    }


def _count_passes(results: Sequence[ConversationResult]) -> Metrics:
    return {"conversations": len(results), "passed": sum(not r.failures for r in results)}


def _group_results(results: Sequence[ConversationResult], field: str) -> Metrics:
    key = attrgetter(field)
    return {name: _count_passes(list(g)) for name, g in groupby(sorted(results, key=key), key)}


def format_report(runs: Sequence[Metrics], *, show_transcripts: bool) -> str:
    rows = [[label, *map(format_cell, runs)] for label, format_cell in SUMMARY_ROWS.items()]
    for name in ("topic", "language"):
        rows += [[], [f"By {name}"]]
        for group in runs[0][f"by_{name}"]:
            rows.append([f"  {group}", *(_format_passes(run[f"by_{name}"][group]) for run in runs)])
    sections = [format_table(rows)]
    for number, run in enumerate(runs, 1):
        lines = [f"Failures in column {number}" if len(runs) > 1 else "Failures"]
        for failure in run["failures"]:
            lines.append(f"  {failure['id']}: {'; '.join(failure['failures'])}")
            if show_transcripts:
                lines += [indent(entry, "      ") for entry in failure["transcript"]]
        if run["failures"]:
            sections.append("\n".join(lines))
    return "\n\n".join(sections)


def _format_passes(counts: Metrics) -> str:
    return format_ratio(counts["passed"], counts["conversations"])


SUMMARY_ROWS: dict[str, Callable[[Metrics], str]] = {
    **CONFIG_ROWS,
    "Passed": _format_passes,
    "With a wrong card": lambda run: format_ratio(run["wrong_cards"], run["conversations"]),
    "Model calls": "{model_calls:,}".format_map,
    **TIME_ROWS,
}
