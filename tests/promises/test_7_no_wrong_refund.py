"""Promise 7: money moves without review only on positive, fresh evidence.

`REFUND_HISTORIES=10000 pytest -s` on this file runs more histories and prints what occurred.
`REFUND_SEED` selects other histories.
"""

import os
from collections import Counter
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, Phase, seed
from hypothesis import settings as hypothesis_settings
from hypothesis.stateful import run_state_machine_as_test

from bookstore.runtime import demo
from tests.promises.simulation.exporters import LAYOUTS
from tests.promises.simulation.machine import RefundMachine

HISTORY_COUNT = int(os.environ.get("REFUND_HISTORIES", "100"))
SEED = int(os.environ.get("REFUND_SEED", "0"))
# Hypothesis keeps every history of a batch in memory.
BATCH_SIZE = 50
REQUIRED_EVENTS = (
    *(f"layout: {layout}" for layout in LAYOUTS),
    *("cancellation: cancelled", "agent: approve return", "agent: decline"),
    *("refund: cancellation paid", "refund: return paid", "report: late", "report: lost"),
    *("shop: pay inside its books", "shop: pay outside its books", "shop: reverse_payment"),
    *("conflict: unexplained_refund open", "agent: approve problem"),
)


class Clock:
    def __init__(self):
        self.now = datetime.now(UTC).replace(microsecond=0)

    def advance(self, interval=timedelta(seconds=1)):
        self.now += interval
        return self.now


@pytest.fixture
def clock(monkeypatch):
    """Controls `timezone.now`, including the references that model fields hold as defaults."""
    clock = Clock()
    monkeypatch.setattr("django.utils.timezone.datetime", SimpleNamespace(now=lambda tz: clock.now))
    return clock


def test_refunds_never_exceed_the_payment_and_clean_orders_stay_self_service(db, clock, settings):
    settings.SHOP_API_KEY = "simulated-shop"
    agent, counts = demo.create_accounts()["support"], Counter()
    bounds = hypothesis_settings(
        max_examples=BATCH_SIZE,
        stateful_step_count=10,
        deadline=None,
        database=None,
        report_multiple_bugs=False,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    while counts["histories"] < HISTORY_COUNT:
        batch_seed = seed(f"{SEED}/{counts['histories']}")
        create_machine = batch_seed(lambda: RefundMachine(agent, clock, counts))
        run_state_machine_as_test(create_machine, settings=bounds)
    print("", *(f"{count:7}  {name}" for name, count in sorted(counts.items())), sep="\n")
    assert not [name for name in REQUIRED_EVENTS if not counts[name]]
