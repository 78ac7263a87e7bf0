"""The metrics of one run, or of several in comparison, as data and as text."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict
from itertools import groupby
from math import ceil, comb
from typing import Any

from assistant.evaluation.runs import Run
from assistant.evaluation.scoring import CaseScore

type Metrics = dict[str, Any]

BREAKDOWNS: dict[str, Callable[[CaseScore], str]] = {
    # A case that accepts several tools counts under the first.
    "tool": lambda score: score.case.tool[0],
    "language": lambda score: score.case.lang,
    "tier": lambda score: score.played.tier,
    "source": lambda score: score.case.source,
    "kind": lambda score: "routing" if score.case.cards is None else "selection",
}
CONFIG_ROWS: dict[str, Callable[[Metrics], str]] = {
    "Model": lambda run: run["set_up"]["model"] or "none",
    "Mode": lambda run: run["set_up"]["mode"],
    "Router": lambda run: "on" if run["set_up"]["router"] else "off",
    "Tools left out": lambda run: ", ".join(run["set_up"]["without"]) or "-",
    "": lambda run: "",
}
TIME_ROWS: dict[str, Callable[[Metrics], str]] = {
    "Median time": "{p50_ms:,.0f} ms".format_map,
    "95th percentile": "{p95_ms:,.0f} ms".format_map,
}
SUMMARY_ROWS: dict[str, Callable[[Metrics], str]] = {
    **CONFIG_ROWS,
    "Correct": lambda run: format_ratio(run["correct"], run["cases"]),
    "Right tool": lambda run: format_ratio(run["right_tool"], run["cases"]),
    "False cards": lambda run: format_ratio(run["false_cards"], run["cases"]),
    "Recovered after an error": lambda run: format_ratio(run["recovered"], run["had_error"]),
    "Model calls": "{model_calls:,}".format_map,
    "Tokens": "{tokens:,}".format_map,
    **TIME_ROWS,
}
MAX_LISTED_MISTAKES = 30


def summarise_runs(runs: Sequence[Run]) -> Metrics:
    """The first run's metrics, with any others under `versus`."""
    first, *others = runs
    versus = [_compute_metrics(run) | _compare_scores(first.scores, run.scores) for run in others]
    return _compute_metrics(first) | ({"versus": versus} if versus else {})


def get_percentile(values: Sequence[float], quantile: float) -> float:
    return round(sorted(values)[ceil(quantile * len(values)) - 1], 1)


def _compute_metrics(run: Run) -> Metrics:
    scores = run.scores
    times = [score.played.ms for score in scores]
    confused = Counter((score.case.tool[0], score.tool) for score in scores if not score.right_tool)
    return {
        "set_up": asdict(run.config),
        **_count_correct(scores),
        "right_tool": sum(score.right_tool for score in scores),
        "false_cards": sum(score.false_card for score in scores),
        "had_error": sum(score.had_error for score in scores),
        "recovered": sum(score.recovered for score in scores),
        "model_calls": sum(score.played.model_calls for score in scores),
        "tokens": sum(score.played.tokens for score in scores),
        "p50_ms": get_percentile(times, 0.5),
        "p95_ms": get_percentile(times, 0.95),
        "total_ms": round(sum(score.played.total_ms for score in scores)),
        **{f"by_{name}": _group_scores(scores, key) for name, key in BREAKDOWNS.items()},
        "confused": [
            {"wanted": expected, "got": actual, "cases": count}
            for (expected, actual), count in confused.most_common()
        ],
        "mistakes": [_serialize_mistake(s) for s in scores if not s.correct or s.false_card],
    }


def _count_correct(scores: Sequence[CaseScore]) -> Metrics:
    return {"cases": len(scores), "correct": sum(score.correct for score in scores)}


def _group_scores(scores: Sequence[CaseScore], key: Callable[[CaseScore], str]) -> Metrics:
    groups = groupby(sorted(scores, key=key), key)
    return {name: _count_correct(list(group)) for name, group in groups}


def _serialize_mistake(score: CaseScore) -> Metrics:
    return {
        "place": score.case.place,
        "messages": score.case.messages,
        "wanted": score.case.tool,
        "got": score.tool,
        "wanted_cards": score.case.cards,
        "got_cards": score.cards,
        "false_card": score.false_card,
        "tier": score.played.tier,
        "reply": score.played.reply,
    }


def _compare_scores(before: Sequence[CaseScore], after: Sequence[CaseScore]) -> Metrics:
    pairs = Counter((old.correct, new.correct) for old, new in zip(before, after, strict=True))
    fixed, broken = pairs[False, True], pairs[True, False]
    # The exact sign test: how often chance alone would split the changed cases so unevenly.
    tail = sum(comb(fixed + broken, n) for n in range(min(fixed, broken) + 1))
    p_value = min(1, 2 * tail / 2 ** (fixed + broken))
    return {"fixed": fixed, "broken": broken, "p_value": round(p_value, 4)}


def format_report(metrics: Metrics) -> str:
    runs = [metrics, *metrics.get("versus", [])]

    rows = [[label, *map(format_cell, runs)] for label, format_cell in SUMMARY_ROWS.items()]
    if len(runs) > 1:
        changes = "{fixed} fixed, {broken} broken, p = {p_value}"
        rows.append(["Against the first", "", *map(changes.format_map, runs[1:])])
    for name in BREAKDOWNS:
        rows += [[], [f"By {name}"]]
        for group in sorted({group for run in runs for group in run[f"by_{name}"]}):
            scores = [run[f"by_{name}"].get(group, {"correct": 0, "cases": 0}) for run in runs]
            rows.append([f"  {group}", *(format_ratio(s["correct"], s["cases"]) for s in scores)])
    confused = [{(c["wanted"], c["got"]): c["cases"] for c in run["confused"]} for run in runs]
    if any(confused):
        rows += [[], ["Confused (wanted > got)"]]
        for pair in dict.fromkeys(pair for counts in confused for pair in counts):
            rows.append(["  " + " > ".join(pair), *(str(run.get(pair, 0)) for run in confused)])
    lists = [
        _format_mistakes(run["mistakes"], f" in column {number}" if len(runs) > 1 else "")
        for number, run in enumerate(runs, 1)
        if run["mistakes"]
    ]
    return "\n\n".join([format_table(rows), *lists])


def format_table(rows: Sequence[Sequence[str]]) -> str:
    columns = range(max(map(len, rows)))
    widths = [max(len(row[column]) for row in rows if len(row) > column) for column in columns]
    return "\n".join("   ".join(map(str.ljust, row, widths, strict=False)).rstrip() for row in rows)


def format_ratio(count: int, total: int) -> str:
    return f"{count}/{total} ({count / total:.1%})" if total else "-"


def _format_mistakes(mistakes: Sequence[Metrics], suffix: str) -> str:
    lines = [f"Mistakes{suffix}"]
    for mistake in mistakes[:MAX_LISTED_MISTAKES]:
        expected, actual = " or ".join(mistake["wanted"]), mistake["got"]
        if mistake["wanted_cards"] is not None or mistake["got_cards"]:
            expected += f" with cards {mistake['wanted_cards'] or []}"
            actual += f" with cards {mistake['got_cards']}"
        lines.append(f"  {mistake['place']} {' / '.join(map(repr, mistake['messages']))}")
        lines.append(f"    wanted {expected}; the {mistake['tier']} gave {actual}")
    if len(mistakes) > MAX_LISTED_MISTAKES:
        lines.append(f"  and {len(mistakes) - MAX_LISTED_MISTAKES} more, which --json lists")
    return "\n".join(lines)
