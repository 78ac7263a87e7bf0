"""Mutations that each remove one guard of a promise, with the test that must then fail.

CI runs the first mutation of each promise. `python -m tests.promises.mutations` runs all of them
and exits with 1 if any survives. Mutations are applied to a temporary copy of the project.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
SOURCE_DIRECTORIES = ["assistant", "audit", "bookstore", "reviews", "templates", "tests"]
GRANTS = "bookstore/project/grants.sql"
CONNECTORS = "bookstore/integrations/connectors"
SIMULATION_TEST = "test_refunds_never_exceed_the_payment_and_clean_orders_stay_self_service"


class Mutation(NamedTuple):
    promise: int
    guard: str
    path: str
    original: str
    replacement: str
    # It may end in a parameter id, in brackets.
    test_name: str

    def find_node_id(self):
        pattern = f"tests/promises/test_{self.promise}_*.py"
        if self.path.startswith(CONNECTORS):
            pattern = f"tests/{CONNECTORS}/test_*.py"
        definition = f"def {self.test_name.partition('[')[0]}("
        (path,) = (path for path in ROOT.glob(pattern) if definition in path.read_text())
        return f"{path.relative_to(ROOT)}::{self.test_name}"

    def mutate_source(self):
        source = (ROOT / self.path).read_text()
        match_count = source.count(self.original)
        assert match_count == 1, f"{self.original!r} occurs {match_count} times in {self.path}"
        return source.replace(self.original, self.replacement)


MUTATIONS = [
    Mutation(
        1,
        "the worker cannot update an order",
        GRANTS,
        'GRANT SELECT (name, "on")',
        'GRANT UPDATE ON bookstore_order TO assistant_writer; GRANT SELECT (name, "on")',
        "test_agent_worker_roles_cannot_write_shop_tables",
    ),
    Mutation(
        1,
        "the worker can only insert open cards",
        GRANTS,
        "AND status = 'open' AND",
        "AND",
        "test_writer_role_inserts_open_cards_but_cannot_confirm_them",
    ),
    Mutation(
        2,
        "the row policy on orders",
        GRANTS,
        "bookstore_order FOR SELECT TO assistant_reader\n    USING (",
        "bookstore_order FOR SELECT TO assistant_reader\n    USING (true OR ",
        "test_token_selects_only_its_customers_rows",
    ),
    Mutation(
        2,
        "tokens expire",
        GRANTS,
        "AND expires_at > statement_timestamp()",
        "",
        "test_invalid_token_selects_no_rows",
    ),
    Mutation(
        2,
        "the address is not granted",
        GRANTS,
        "imported_at",
        "imported_at, address",
        "test_ungranted_column_is_denied",
    ),
    Mutation(
        3,
        "a missing number is echoed only from the message",
        "assistant/replies/render.py",
        "if number.casefold() in written and ",
        "if ",
        "test_model_output_never_appears_in_the_reply",
    ),
    Mutation(
        3,
        "the model's rephrasing is off by default",
        "assistant/replies/render.py",
        " and settings.WORD_HELP_ANSWERS",
        "",
        "test_render_reply_ignores_forged_outcomes",
    ),
    Mutation(
        3,
        "cards are checked before they are rendered",
        "assistant/cards/current.py",
        "if not _find_stale_cards(customer_id):",
        "if True:",
        "test_card_with_forged_amount_is_replaced_before_rendering",
    ),
    Mutation(
        4,
        "a card has one owner",
        "assistant/cards/buttons.py",
        "id=card_id, customer_id=customer_id",
        "id=card_id",
        "test_another_customer_cannot_use_or_close_a_card",
    ),
    Mutation(
        4,
        "a card is used once",
        "assistant/cards/buttons.py",
        "if card.status != Card.Status.OPEN:",
        "if False:",
        "test_dismissed_card_stays_closed",
    ),
    Mutation(
        4,
        "a card expires",
        "assistant/cards/confirm.py",
        'if card.state == "expired":',
        "if False:",
        "test_expired_card_is_refused_and_can_be_renewed",
    ),
    Mutation(
        4,
        "the limits are checked inside the change",
        "bookstore/orders/services/cancellations.py",
        "if not offer.honours(shown):",
        "if False:",
        "test_cancel_order_enforces_limits_and_ownership",
    ),
    Mutation(
        5,
        "the budget of model rounds",
        "assistant/agent/limits.py",
        "self.rounds >= settings.TURN_MODEL_ROUNDS",
        "False",
        "test_turn_stops_after_four_model_rounds",
    ),
    Mutation(
        5,
        "the budget of calls",
        "assistant/agent/executor.py",
        "if over_budget:",
        "if False:",
        "test_turn_runs_five_of_fifty_calls_and_reports_the_limit",
    ),
    Mutation(
        5,
        "the sweep stops retrying a turn",
        "assistant/turns/sweep.py",
        "turn.attempts >= MAX_ATTEMPTS",
        "False",
        "test_sweep_retries_an_abandoned_turn_once_and_then_fails_it",
    ),
    Mutation(
        6,
        "a change writes its entry",
        "bookstore/core/errors.py",
        "write_entry(entry)",
        "pass",
        "test_each_card_refusal_and_click_writes_an_entry",
    ),
    Mutation(
        6,
        "a refused click is audited",
        "assistant/cards/confirm.py",
        "write_entry(entry)",
        "pass",
        "test_each_card_refusal_and_click_writes_an_entry",
    ),
    Mutation(
        6,
        "the worker cannot write a person's entry",
        GRANTS,
        "user_id, customer_id, tool, arguments,",
        "source, approved_by, user_id, customer_id, tool, arguments,",
        "test_writer_role_cannot_forge_another_actors_entry",
    ),
    Mutation(
        7,
        "a stale file needs review",
        "bookstore/orders/policy.py",
        "if order.imported_at and now > order.imported_at + max_age:",
        "if False:",
        "test_order_from_a_stale_file_needs_review",
    ),
    Mutation(
        7,
        "a conflict holds the unpaid refunds",
        "bookstore/orders/services/holds.py",
        "status__in=[Refund.Status.DUE, Refund.Status.FAILED]",
        "status__in=[]",
        SIMULATION_TEST,
    ),
    Mutation(
        7,
        "a changed total does not change the payment",
        "bookstore/integrations/upsert/merge.py",
        "if paid and total_changed and update.total != paid:",
        "if False:",
        SIMULATION_TEST,
    ),
    Mutation(
        7,
        "a return warns of the shop's own refund",
        "bookstore/orders/policy.py",
        "ReviewReason.SHOP_REFUND: order.shop_refunded > 0,",
        "",
        SIMULATION_TEST,
    ),
    Mutation(
        7,
        "a date paid is no evidence for cash on delivery",
        "bookstore/integrations/importers/woocommerce.py",
        'if status != "delivered":',
        "if False:",
        SIMULATION_TEST,
    ),
    Mutation(
        7,
        "a refund is resent only within the idempotency window",
        f"{CONNECTORS}/dispatch.py",
        " and is_deduplicated:",
        ":",
        "test_lost_refund_is_resent_only_with_idempotency_key[woocommerce]",
    ),
    Mutation(
        7,
        "a retry is not sent beside an earlier attempt's record",
        f"{CONNECTORS}/dispatch.py",
        "each.key in keys and",
        "False and",
        "test_retry_is_sent_only_without_record_of_earlier_attempt[False-woocommerce]",
    ),
    Mutation(
        7,
        "a refund waits for the order's earlier events",
        f"{CONNECTORS}/dispatch.py",
        "~Exists(earlier), ",
        "",
        "test_refund_waits_until_shop_has_accepted_cancellation[woocommerce]",
    ),
    Mutation(
        7,
        "our refund is identified by its payment id",
        f"{CONNECTORS}/ingest.py",
        "identify_refunds(record, order)",
        "identify_refunds(record, None)",
        "test_record_left_by_crash_goes_to_a_person[woocommerce]",
    ),
    Mutation(
        7,
        "a refund record is no evidence of payment",
        f"{CONNECTORS}/woocommerce/orders.py",
        'row["refunded_payment"] is True',
        "True",
        "test_status_refunded_is_no_evidence_of_payment[woocommerce]",
    ),
    Mutation(
        7,
        "a removal is done only after another read",
        f"{CONNECTORS}/woocommerce/connector.py",
        'raise JobPending(str(row["id"]))',
        "pass",
        "test_removal_from_order_that_has_just_shipped_is_not_refunded[woocommerce]",
    ),
    Mutation(
        7,
        "a confirmation reads the order again",
        f"{CONNECTORS}/refresh.py",
        "if not settings.CONNECTOR:",
        "if True:",
        "test_confirmation_offers_new_amount_after_refund_in_shop[woocommerce]",
    ),
]


def run_tests_in_copy(node_ids, overrides, environment):
    """Run pytest in a copy of the project. `overrides` maps relative paths to new contents."""
    with tempfile.TemporaryDirectory() as directory:
        copy = Path(directory)
        for name in SOURCE_DIRECTORIES:
            shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copy(ROOT / "pyproject.toml", copy)
        for path, source in overrides.items():
            (copy / path).write_text(source)
        return subprocess.run(
            [sys.executable, "-m", "pytest", "-xq", "--tb=short", "--color=no", *node_ids],
            cwd=copy,
            # PYTHONPATH takes precedence over an editable install of the checkout.
            env={**environment, "PYTHONPATH": directory},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )


def assert_tests_pass_unmutated(mutations, environment):
    node_ids = sorted({mutation.find_node_id() for mutation in mutations})
    result = run_tests_in_copy(node_ids, {}, environment)
    assert result.returncode == 0, result.stdout


def run_mutation(mutation, environment):
    """Return whether the test failed, and pytest's output. A set-up error is not a failure."""
    node_id = mutation.find_node_id()
    result = run_tests_in_copy([node_id], {mutation.path: mutation.mutate_source()}, environment)
    return f"FAILED {node_id}" in result.stdout, result.stdout


def main():
    assert_tests_pass_unmutated(MUTATIONS, os.environ)
    survivor_count = 0
    for mutation in MUTATIONS:
        killed, _output = run_mutation(mutation, os.environ)
        survivor_count += not killed
        status = "killed" if killed else "SURVIVED"
        print(f"{mutation.promise}  {mutation.guard}: {status}", flush=True)
    return 1 if survivor_count else 0


if __name__ == "__main__":
    sys.exit(main())
