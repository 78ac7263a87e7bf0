"""Handlers of the commands that only read."""

from functools import partial

from assistant.dialogue.commands import (
    Command,
    Intent,
    ToolName,
    get_tool,
)
from assistant.dialogue.commands import ReferenceKind as Kind
from assistant.dialogue.eligibility import (
    has_refund,
)
from assistant.dialogue.plan import MIN_CARD_CONFIDENCE, TurnPlan
from assistant.dialogue.proposals import propose_action
from assistant.dialogue.resolution import (
    list_numbers,
    narrow_items,
)
from assistant.dialogue.state import (
    DialogueContext,
)

HELP_TOPICS: dict[ToolName | None, str] = {
    ToolName.START_RETURN: "return",
    ToolName.CHECK_REFUNDS: "refund",
    ToolName.PREVIEW_CANCELLATION: "refund",
}


def read_orders(plan: TurnPlan, command: Command) -> None:
    found = plan.resolve_items(command)
    if command.intent is Intent.ORDER_TRACKING and found.unknown_numbers:
        # A number that is no order's is the tracking number.
        found = plan.resolve_items(command.model_copy(update={"references": ()}))
    # Reading harms nobody, so an ambiguous reference gets every candidate.
    items = found.items + found.candidates
    plan.set_focus(items, found.unknown_numbers)
    memory = plan.decision.memory
    has_other_book = found.has_unknown_title or bool(
        found.named_items and command.has_reference({Kind.OTHER})
    )
    titles = () if command.intent is Intent.ORDER_CONTENTS or has_other_book else memory.titles
    plan.add_call(command.intent, numbers=list(memory.numbers), titles=list(titles))
    if command.intent is Intent.NOT_ARRIVED and len(list_numbers(items)) == 1:
        is_delivered = all(item.line.delivered for item in items)
        is_lost = is_delivered or items[0].order.number in plan.state.overdue_numbers
        if is_lost and command.confidence >= MIN_CARD_CONFIDENCE and not found.has_unknown_title:
            propose_action(plan, command.model_copy(update={"intent": Intent.LOST}))


def read_refunds(plan: TurnPlan, command: Command) -> None:
    # An amount in a refund question is the refund's, not an order's total.
    references = tuple(r for r in command.references if r.kind is not Kind.MATCHING)
    command = command.model_copy(update={"references": references})
    found = plan.resolve_items(command)
    is_refunded = partial(has_refund, plan.state)
    items = narrow_items(found.items + found.candidates, is_refunded)
    if not command.is_selective and not any(map(is_refunded, items)):
        everything = plan.resolve_items(command, use_focus=False)
        items = list(filter(is_refunded, everything.items + everything.candidates)) or items
    plan.set_focus(items, found.unknown_numbers)
    plan.add_call(command.intent, numbers=list(plan.decision.memory.numbers))


def search_help(plan: TurnPlan, command: Command) -> None:
    is_follow_up = command.intent is Intent.HELP_FOLLOW_UP
    article = plan.state.memory.article if is_follow_up else None
    # After a return card, "do I pay the postage?" is about returns.
    topic = HELP_TOPICS.get(get_tool(plan.state.memory.intent))
    plan.add_call(command.intent, query=command.query, article=article, topic=topic)


def find_books(plan: TurnPlan, command: Command) -> None:
    query, sku = command.query, None
    if not command.has_reference({Kind.TITLE}):
        if plan.state.context is DialogueContext.PRODUCT:
            sku = plan.state.memory.sku
        elif plan.state.memory.numbers or command.is_selective:
            items = plan.resolve_items(command).items
            sku = items[0].line.sku if len(items) == 1 else None
    plan.add_call(command.intent, query=query, sku=sku)
    plan.update_memory(numbers=(), titles=())
