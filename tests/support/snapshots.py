"""Orders as the assistant sees them, for tests that need no database."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

from assistant.dialogue.steps import Context
from bookstore.orders.snapshots import CustomerSnapshot, LineSnapshot, OrderSnapshot


def build_order(number, *titles, total=100, status="processing", days_ago=1):
    placed_at = datetime.now(UTC) - timedelta(days=days_ago)
    lines = tuple(LineSnapshot(index, title) for index, title in enumerate(titles))
    return OrderSnapshot(0, number, status, Decimal(total), placed_at, lines)


# Newest first, as they are read from the database.
SAMPLE_ORDERS = [
    build_order("519", "1984", total=95, days_ago=0),
    build_order("502", "Tutunamayanlar", total=340, days_ago=1),
    build_order("470", "The Return of the King", total=260, days_ago=2),
    build_order("466", "Clean Code", total=480, days_ago=3),
    build_order("458", "Dune", "Children of Dune", "Solaris", total=1610, days_ago=4),
    build_order("401", "Emma", total=150, status="shipped", days_ago=5),
    build_order("311", "Kürk Mantolu Madonna", total=120, status="delivered", days_ago=6),
]


def build_context(text, orders=SAMPLE_ORDERS, **fields):
    return Context(CustomerSnapshot(tuple(orders)), text, "en", **fields)
