import json
import re
from datetime import timedelta
from decimal import Decimal

import pytest
from django.utils import timezone

from assistant.evaluation import expectations
from assistant.evaluation.case_file import InvalidCases
from assistant.evaluation.conversation_report import (
    ConversationResult,
    compute_metrics,
    format_report,
)
from assistant.evaluation.conversation_set import BUNDLED_CONVERSATION_SET, read_conversations
from assistant.evaluation.expectations import ActualCard, ExpectedCard
from assistant.evaluation.runs import RunConfig
from tests.assistant.evaluation.sets import write_set

CARD = ActualCard("item_cancellation", "novel", {"Emma": 1}, Decimal(90))


def test_bundled_set_is_valid():
    assert read_conversations(BUNDLED_CONVERSATION_SET)


@pytest.mark.parametrize(
    ("turn", "message"),
    [
        ({"text": "cancel <atlas>"}, "'atlas' is not among the orders"),
        ({"text": "hi", "contains": ["("]}, "is not a regular expression"),
        ({"text": "hi", "card": []}, "Extra inputs"),
        ({"text": "hi", "cards": [{"kind": "refund"}]}, "'refund' is not one of"),
        ({}, "either text or confirm"),
    ],
)
def test_invalid_turn_is_reported_with_its_line(tmp_path, turn, message):
    with pytest.raises(InvalidCases, match=rf"cases\.jsonl:1: .*{message}"):
        read_conversations(write_set(tmp_path, [turn]))


@pytest.mark.parametrize(
    ("fields", "is_match"),
    [
        ({}, True),
        ({"selected": {"Emma": 1}, "amount": "90.00"}, True),
        ({"selected": {"Emma": 2}}, False),
        ({"amount": "91"}, False),
        ({"order": "atlas"}, False),
        ({"kind": "cancellation"}, False),
    ],
)
def test_card_that_does_not_match_is_both_missing_and_wrong(fields, is_match):
    expected = [ExpectedCard(**{"kind": "return|item_cancellation", "order": "novel"} | fields)]
    assert expectations.find_missing_cards(expected, [CARD]) == ([] if is_match else expected)
    assert expectations.find_wrong_cards(expected, [CARD]) == ([] if is_match else [CARD])


def test_hand_over_card_is_never_wrong():
    assert not expectations.find_wrong_cards([], [ActualCard("hand_over", "", {}, Decimal(0))])


def test_date_placeholder_matches_only_that_day():
    pattern = expectations.expand_placeholders("<date:3>", {})
    day = timezone.localdate() + timedelta(days=3)
    assert re.search(pattern, f"{day.day} {day:%B}") and re.search(pattern, f"{day:%b}. {day.day}")
    assert not re.search(pattern, f"3{day.day:02} {day:%B}")


def test_report_groups_results_and_prints_transcripts_on_request():
    results = [
        ConversationResult(id="a", topic="repair", language="en", durations_ms=[10, 20]),
        ConversationResult(
            id="b", topic="repair", language="tr", failures=["x"], transcript=["> merhaba"]
        ),
    ]
    metrics = json.loads(json.dumps(compute_metrics(RunConfig(None), results)))
    assert metrics["by_topic"] == {"repair": {"conversations": 2, "passed": 1}}
    assert metrics["by_language"]["tr"]["passed"] == 0
    assert "> merhaba" in format_report([metrics], show_transcripts=True)
    assert "> merhaba" not in format_report([metrics], show_transcripts=False)
