"""The whole command, with its own stack and real workers. Only Ollama is mocked."""

import json
import os
import subprocess
import sys

from bookstore.models import Customer
from bookstore.runtime.environment import PROJECT_ROOT
from tests.assistant.evaluation.sets import write_set
from tests.bookstore.runtime.mock_ollama import mock_ollama

CASES = [
    {"messages": ["cancel 1042"], "tool": ["preview_cancellation"], "cards": ["1042"]},
    # The first customer's card and order numbers must not affect this case.
    {"messages": ["cancel 1044"], "tool": ["preview_cancellation"], "cards": ["1044"]},
    {"messages": ["where is 1047?"], "tool": ["get_my_orders"], "cards": []},
]


def run_eval(tmp_path, text, *options, **variables):
    (tmp_path / "cases.jsonl").write_text(text)
    command = [sys.executable, PROJECT_ROOT / "manage.py", "eval", "cases.jsonl", *options]
    return subprocess.run(
        command, cwd=tmp_path, env=os.environ | variables, capture_output=True, text=True
    )


def test_eval_compares_configurations_without_touching_the_shop(tmp_path, db):
    options = ["--json", "--model=tiny", "--router=on", "--router=off"]
    with mock_ollama(models=["tiny"], answer='"cancel order"') as ollama:
        text = "\n".join(map(json.dumps, CASES))
        process = run_eval(tmp_path, text, *options, OLLAMA_HOST=ollama.url)
    assert process.returncode == 0, process.stderr
    on = json.loads(process.stdout)
    [off] = on["versus"]
    assert (on["cases"], on["correct"], on["false_cards"], on["model_calls"]) == (3, 3, 0, 0)
    assert (off["correct"], off["model_calls"], off["tokens"], off["broken"]) == (2, 3, 45, 1)
    assert off["mistakes"][0]["place"] == "cases.jsonl:3"
    assert 0 < on["p50_ms"] <= on["p95_ms"]
    assert not Customer.objects.exists()


def test_eval_rejects_an_invalid_file_before_starting_the_stack(tmp_path):
    process = run_eval(tmp_path, json.dumps(CASES[0]) + "\n{oops")
    assert (process.returncode, process.stdout) == (1, "")
    assert process.stderr.startswith("CommandError: cases.jsonl:2: ")


def test_eval_plays_a_conversation_set(tmp_path):
    cancel = {"text": "cancel <novel>", "cards": [{"kind": "cancellation", "order": "novel"}]}
    refund = {"text": "where is my refund?", "contains": ["90"]}
    write_set(tmp_path, [cancel, {"confirm": "cancellation"}, refund], [{"text": cancel["text"]}])
    command = [sys.executable, PROJECT_ROOT / "manage.py", "eval", tmp_path, "--model=none"]
    process = subprocess.run([*command, "--json"], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    metrics = json.loads(process.stdout)
    assert (metrics["conversations"], metrics["passed"], metrics["wrong_cards"]) == (2, 1, 1)
