"""Stand-ins with the attributes of the order snapshots, and a shorthand for commands."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal
from types import SimpleNamespace

from assistant.dialogue.commands import Command, Reference
from assistant.dialogue.state import DialogueState, Memory, OpenCard

# A Wednesday.
NOW = datetime(2026, 3, 18, 12, tzinfo=UTC)
COPY_STATES = ("unshipped", "in_transit", "delivered", "cancelled", "returned")


def build_line(title, state, quantity=1, **fields):
    defaults = {"sku": title.upper(), "author": "", "type": "physical", "release_date": None}
    counts = dict.fromkeys(COPY_STATES, 0) | {state: quantity}
    return SimpleNamespace(title=title, quantity=quantity, **counts, **defaults | fields)


def build_order(number, age_days, total, *lines, refunded=0):
    return SimpleNamespace(
        number=number,
        placed_at=NOW - timedelta(days=age_days),
        total=Decimal(total),
        lines=lines,
        refunded=Decimal(refunded),
        shop_refunded=Decimal(0),
    )


ORDERS = {
    order.number: order
    for order in (
        build_order("1048", 1, 300, build_line("Foundation", "unshipped", author="Isaac Asimov")),
        build_order(
            "1047",
            2,
            900,
            build_line("Emma", "unshipped", author="Jane Austen"),
            build_line("Persuasion", "unshipped", author="Jane Austen"),
            build_line("Çalıkuşu", "unshipped", 3),
        ),
        build_order("1046", 4, 480, build_line("Sapiens", "in_transit")),
        build_order(
            "1045",
            6,
            520,
            build_line("Middlemarch", "delivered"),
            build_line("Winter Light", "unshipped", release_date=NOW.date() + timedelta(days=20)),
        ),
        build_order(
            "1044",
            9,
            650,
            build_line("1984", "delivered", 2),
            build_line("Salt Fat Acid Heat", "delivered"),
        ),
        build_order("1043", 30, 200, build_line("Ulysses", "cancelled"), refunded=200),
    )
}


def build_state(numbers=tuple(ORDERS), *, cards=(), sent=(), overdue=(), refusals=(), **memory):
    """`cards` holds (kind, number, books). `sent` holds the orders with a withdrawable request."""
    if "focus" in memory:
        memory["numbers"] = memory.pop("focus")
    return DialogueState(
        now=NOW,
        orders=tuple(order for number, order in ORDERS.items() if number in numbers),
        requests=tuple(SimpleNamespace(order=number, is_withdrawable=True) for number in sent),
        open_cards=tuple(OpenCard(index, *card) for index, card in enumerate(cards)),
        memory=Memory(**memory),
        refusals=frozenset(refusals),
        overdue_numbers=frozenset(overdue),
    )


def build_reference(kind, *values, **fields):
    return Reference(kind=kind, values=values, **fields)


def build_command(intent, *references, **fields):
    """A string reference is an order number, a capitalized title, or a kind."""

    def parse_reference(text):
        if text.isdigit():
            return build_reference("order", text)
        return build_reference(text) if text.islower() else build_reference("title", text)

    parsed = [parse_reference(r) if isinstance(r, str) else r for r in references]
    return Command(intent=intent, references=parsed, **fields)


def describe_decision(decision):
    """Return one line for each effect, without search queries."""
    lines = [f"close {card.kind} {card.number}" for card in decision.closed_cards]
    for call in decision.calls:
        parts = [call.tool]
        for name, value in call.arguments.items():
            if name == "books":
                parts += [f"{book['title']}*{book.get('quantity', 'all')}" for book in value]
            elif name != "query":
                parts += value if isinstance(value, list) else [str(value)]
        lines.append(" ".join(parts))
    lines += [f"say {small_talk}" for small_talk in decision.small_talk]
    if question := decision.question:
        lines.append(" ".join(["ask", question.kind, *(question.titles or question.numbers)]))
    return lines + ["escalate"] * decision.should_escalate
