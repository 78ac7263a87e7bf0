from datetime import timedelta

import pytest
from django.utils import timezone

from assistant.replies.history import load_reply
from assistant.turns.send import send_message, start_conversation


@pytest.fixture
def call_tool(agent):
    """`call_tool(ada, "get_my_orders", topic="total")` runs a preset and returns its turn."""

    def run_preset(user, tool, conversation=None, text="hm", **arguments):
        turn = send_message(
            conversation=conversation or start_conversation(user.pk),
            text=text,
            preset=[{"tool": tool, "arguments": arguments}],
        )
        agent.work()
        turn.refresh_from_db()
        return turn

    return run_preset


@pytest.fixture
def get_reply(call_tool):
    return lambda *arguments, **keywords: load_reply(call_tool(*arguments, **keywords))


@pytest.fixture
def split_order(grace, make_order):
    """Order 7001: Emma is delivered, Dune is in transit, and 3 × Ulysses have not shipped."""
    now = timezone.now()
    order = make_order(
        grace,
        630,
        {"Emma": 100, "Dune": 200, "Ulysses": 300},
        number="7001",
        status="shipped",
        shipping_total=30,
        invoice_url="https://shop.example/invoices/7001.pdf",
    )
    order.lines.filter(title="Ulysses").update(
        quantity=3, release_date=timezone.localdate() + timedelta(days=20)
    )
    emma, dune, _ulysses = order.lines.all()
    order.shipments.create(
        carrier="DHL",
        tracking_number="111222",
        delivered_at=now - timedelta(days=2),
        copies=[[emma.id, 1]],
    )
    order.shipments.create(
        carrier="UPS",
        tracking_number="333444",
        tracking_url="https://track.example/333444",
        shipped_at=now - timedelta(days=1),
        expected_at=now + timedelta(days=3),
        copies=[[dune.id, 1]],
    )
    return order
