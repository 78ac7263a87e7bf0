import pytest

from assistant.evaluation import report
from assistant.evaluation.case_file import Case
from assistant.evaluation.runs import Run, RunConfig
from assistant.evaluation.scoring import CaseResult, CaseScore, OpenCard

CANCEL, LOOKUP = "preview_cancellation", "get_my_orders"


def build_score(expected, cards=None, *, calls=(), card_orders=(), failed=False, ms=1):
    """A call is a tool's name, or a name and an error."""
    pairs = [(call, "") if isinstance(call, str) else call for call in calls]
    result = CaseResult(
        calls=[{"tool": tool, "error": error} for tool, error in pairs],
        cards=[
            OpenCard(order=number, tool=CANCEL, from_last_message=True) for number in card_orders
        ],
        **{"failed": failed, "reply": "", "tier": "model", "ms": ms, "total_ms": ms},
        **{"model_calls": 1, "tokens": 10},
    )
    return CaseScore(Case(messages=["hi"], tool=[expected], cards=cards), result)


@pytest.mark.parametrize(
    ("score", "correct", "false_card"),
    [
        (build_score(CANCEL, ["1042"], calls=[CANCEL], card_orders=["1042"]), True, False),
        (build_score(CANCEL, ["1042", "1044"], calls=[CANCEL], card_orders=["1042"]), False, False),
        (build_score(CANCEL, [], calls=[CANCEL], card_orders=["1042"]), False, True),
        (build_score(CANCEL, calls=[CANCEL], card_orders=["1042"]), True, False),
        (build_score(CANCEL, calls=[LOOKUP, CANCEL]), False, False),
        (build_score(LOOKUP, calls=[LOOKUP, CANCEL], card_orders=["1042"]), True, True),
        (build_score("none"), True, False),
        (build_score("none", failed=True), False, False),
        (build_score("none", calls=[("unknown_tool", "unknown_tool")]), False, False),
    ],
)
def test_case_is_scored_on_its_first_tool_and_its_cards(score, correct, false_card):
    assert (score.correct, score.false_card) == (correct, false_card)


def test_report_counts_confusions_recoveries_and_percentiles():
    scores = [
        build_score(LOOKUP, calls=[(LOOKUP, "bad_argument"), LOOKUP], ms=30),
        build_score(LOOKUP, calls=[(LOOKUP, "bad_argument")], ms=10),
        build_score(LOOKUP, calls=[CANCEL], ms=20),
    ]
    metrics = report.summarise_runs([Run(RunConfig("tiny"), scores)])
    assert (metrics["had_error"], metrics["recovered"]) == (2, 1)
    assert (metrics["p50_ms"], metrics["p95_ms"]) == (20, 30)
    assert metrics["confused"] == [{"wanted": LOOKUP, "got": CANCEL, "cases": 1}]
    assert metrics["by_tool"] == {LOOKUP: {"cases": 3, "correct": 2}}


def test_report_compares_runs_case_by_case():
    correct, incorrect = build_score(LOOKUP, calls=[LOOKUP]), build_score(LOOKUP)
    runs = [
        Run(RunConfig("a"), [incorrect] * 7 + [correct]),
        Run(RunConfig("b"), [correct] * 7 + [incorrect]),
    ]
    text = report.format_report(report.summarise_runs(runs))
    assert "1/8 (12.5%)" in text and "7/8 (87.5%)" in text
    assert "7 fixed, 1 broken, p = 0.0703" in text
