"""The questions that the assistant asks, and the buttons that propose a next step."""

from collections.abc import Iterable, Sequence

from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from assistant.cards.tool_proposals import is_proposable
from assistant.replies.messages import CONFIRMATION_QUESTIONS
from assistant.replies.orders import (
    format_order_numbers,
    format_subject,
    format_titles,
    get_named_lines,
)
from assistant.replies.reply import Choice, Part
from assistant.turns.outcomes import Outcome
from bookstore.orders.snapshots import CustomerSnapshot, OrderSnapshot

# By tool. Each uses %(order)s.
NEXT_STEP_LABELS = {
    "preview_cancellation": gettext_lazy("Cancel what has not shipped of order %(order)s"),
    "change_address": gettext_lazy("Change the address of order %(order)s"),
    "start_return": gettext_lazy("Return books from order %(order)s"),
    "report_problem": gettext_lazy("Report a problem with order %(order)s"),
    "withdraw_request": gettext_lazy("Withdraw the request for order %(order)s"),
}


def build_next_steps(
    tools: Iterable[str], order: OrderSnapshot, customer: CustomerSnapshot
) -> tuple[Choice, ...]:
    """A button for each of `tools` that the policy allows on `order`."""
    values = {"order": order.number}
    labels = dict(NEXT_STEP_LABELS)
    if not order.shipments:
        labels["preview_cancellation"] = gettext_lazy("Cancel order %(order)s")
    return tuple(
        Choice(tool, order.number, labels[tool] % values, is_next_step=True)
        for tool in tools
        if is_proposable(tool, order, customer)
    )


def ask_which_order(question: str, tool: str, orders: Sequence[OrderSnapshot]) -> Part:
    choices = (Choice(tool, o.number, f"{o.number} · {format_titles(o)}") for o in orders)
    return Part(question, choices=tuple(choices))


def ask_which_book(orders: Sequence[OrderSnapshot], line_ids: Sequence[int]) -> Part:
    titles = dict.fromkeys(
        line.title for order in orders for line in get_named_lines(order, line_ids) or order.lines
    )
    return Part(_("Which book do you mean?"), choices=tuple(Choice("", "", t) for t in titles))


def ask_which_action(
    orders: Sequence[OrderSnapshot], outcome: Outcome, customer: CustomerSnapshot
) -> Part:
    if not orders:
        return Part(_("What would you like to do?"))
    subject = format_order_numbers([order.number for order in orders])
    if len(orders) == 1 and (lines := get_named_lines(orders[0], outcome.lines)):
        subject = format_subject(orders[0], ((line.title, 1) for line in lines))
    if question := CONFIRMATION_QUESTIONS.get(outcome.tool):
        answers = (Choice("", "", _("Yes")), Choice("", "", _("No")))
        return Part(question % {"subject": subject}, choices=answers)
    steps = (step for o in orders for step in build_next_steps(NEXT_STEP_LABELS, o, customer))
    text = _("What would you like to do about %(subject)s?")
    return Part(text % {"subject": subject}, choices=tuple(steps))
