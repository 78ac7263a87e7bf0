import json

import pytest

from assistant.evaluation.case_file import (
    BUNDLED_CASE_FILES,
    InvalidCases,
    read_cases,
    sample_cases,
)
from assistant.llm.command_generation import CONFIG
from assistant.text.normalization import split_words

VALID_CASE = {"messages": ["cancel 1042"], "tool": ["preview_cancellation"]}
ORDER = {"number": "7", "titles": ["Emma"], "total": "9.50", "status": "shipped", "days_ago": 1}


def read_text_as_cases(tmp_path, text):
    (path := tmp_path / "cases.jsonl").write_bytes(text.encode())
    return read_cases([path])


def test_case_without_orders_gets_the_default_orders(tmp_path):
    [case] = read_text_as_cases(tmp_path, json.dumps(VALID_CASE))
    assert [order.number for order in case.orders] == ["1042", "1044", "1045", "1046", "1047"]
    assert case.cards is None


def test_read_cases_accepts_bom_crlf_blank_lines_and_extra_fields(tmp_path):
    line = json.dumps(VALID_CASE | {"messages": ["a\u2028b"], "cards": [1042], "note": "x"})
    cases = read_text_as_cases(
        tmp_path, f"\ufeff{line}\r\n\r\n{line}\r\n".replace("\\u2028", "\u2028")
    )
    assert [(case.place[-2:], case.cards) for case in cases] == [(":1", ["1042"]), (":3", ["1042"])]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"tool": ["cancel"]}, "tool: 'cancel' is not one of"),
        ({"messages": []}, "messages: List should have at least 1"),
        ({"messages": ["x" * 2001]}, "message_too_long"),
        ({"card": ["1042"]}, "did you mean 'cards'"),
        ({"cards": ["1043"]}, "'1043', which is not among the orders"),
        ({"orders": [ORDER, ORDER]}, "two orders have the same number"),
        ({"orders": [ORDER | {"total": "1.450,00"}]}, "orders.0.total"),
        ({"orders": [ORDER | {"status": "lost"}]}, "orders.0.status"),
    ],
)
def test_invalid_case_is_rejected_with_its_line_number(tmp_path, change, message):
    with pytest.raises(InvalidCases, match=f"cases.jsonl:2: .*{message}"):
        read_text_as_cases(
            tmp_path, f"{json.dumps(VALID_CASE)}\n{json.dumps(VALID_CASE | change)}\n"
        )


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "holds no cases"), ('{"messages": ', ":1: Expecting value"), ("[]", "not an object")],
)
def test_invalid_file_is_rejected(tmp_path, text, message):
    with pytest.raises(InvalidCases, match=message):
        read_text_as_cases(tmp_path, text)


def test_sample_cases_is_deterministic_for_a_seed():
    cases = read_cases(BUNDLED_CASE_FILES)
    assert sample_cases(cases, 40, 1) == sample_cases(cases, 40, 1) != sample_cases(cases, 40, 2)


def test_bundled_cases_are_not_prompt_examples():
    examples = {tuple(split_words(text)) for text, _ in CONFIG["examples"]}
    assert not [
        case
        for case in read_cases(BUNDLED_CASE_FILES)
        if tuple(split_words(case.messages[-1])) in examples
    ]
