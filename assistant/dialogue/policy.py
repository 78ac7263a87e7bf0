"""Decides what a turn does, from the dialogue state and the commands. Pure."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

from assistant.dialogue import proposals, reads, repair
from assistant.dialogue.commands import (
    CARD_KINDS,
    TOOL_CALLS,
    Command,
    Intent,
    Role,
    ToolName,
    get_tool,
)
from assistant.dialogue.commands import ReferenceKind as Kind
from assistant.dialogue.eligibility import has_refund
from assistant.dialogue.plan import (
    MIN_CARD_CONFIDENCE,
    MIN_CONFIDENCE,
    Decision,
    Handler,
    SmallTalk,
    TurnPlan,
)
from assistant.dialogue.resolution import Item
from assistant.dialogue.state import (
    READ_CONTEXTS,
    DialogueState,
    Memory,
    QuestionKind,
)

MISSES_BEFORE_HAND_OVER = 2
MISSES = {SmallTalk.UNRELATED, SmallTalk.NOT_UNDERSTOOD, SmallTalk.APOLOGY}

TOOL_HANDLERS: dict[ToolName, Handler] = {
    ToolName.GET_MY_ORDERS: reads.read_orders,
    ToolName.CHECK_REFUNDS: reads.read_refunds,
    ToolName.SEARCH_HELP: reads.search_help,
    ToolName.FIND_BOOKS: reads.find_books,
    ToolName.ASK_HUMAN: proposals.offer_person,
    **dict.fromkeys(CARD_KINDS, proposals.propose_action),
}
HANDLERS: dict[Intent, Handler] = {
    **{intent: TOOL_HANDLERS[tool] for intent, (tool, _) in TOOL_CALLS.items()},
    **dict.fromkeys(repair.SMALL_TALK, repair.reply_with_small_talk),
    **dict.fromkeys((Intent.ABANDON, Intent.NO, Intent.KEEP, Intent.WITHDRAW), repair.undo_request),
    Intent.SELECT: repair.apply_selection,
    Intent.YES: repair.handle_yes,
    Intent.MISUNDERSTOOD: repair.handle_misunderstanding,
    Intent.UNRELATED: repair.handle_unrelated,
    Intent.UNDECIDED: repair.handle_background,
    Intent.BACKGROUND: repair.handle_background,
}


@dataclass(frozen=True)
class Conclusion:
    memory: Memory
    should_offer_person: bool


def decide_turn(state: DialogueState, commands: Sequence[Command]) -> Decision:
    plan = TurnPlan(state, HANDLERS)
    for command in commands:
        if not (command.is_fallback and plan.has_opened_card):
            _run_command(plan, command)
    return plan.decision


def conclude_turn(
    state: DialogueState,
    decision: Decision,
    reply: str,
    *,
    found_nothing: bool = False,
    article: int | None = None,
    sku: str | None = None,
) -> Conclusion:
    """Add the tools' results to the memory. A `repeat_count` above 0 means reword the reply."""
    previous = state.memory
    digest = hashlib.sha256(reply.encode()).hexdigest()[:16]
    is_repeat = digest == previous.reply_digest
    is_miss = found_nothing or is_repeat or not MISSES.isdisjoint(decision.small_talk)
    miss_count = previous.miss_count + 1 if is_miss else 0
    update = {
        "reply_digest": digest,
        "repeat_count": previous.repeat_count + 1 if is_repeat else 0,
        "miss_count": miss_count,
        "article": article or decision.memory.article,
        "sku": sku or decision.memory.sku,
    }
    has_hand_over = any(call.tool is ToolName.ASK_HUMAN for call in decision.calls)
    should_offer_person = miss_count >= MISSES_BEFORE_HAND_OVER and not has_hand_over
    return Conclusion(decision.memory.model_copy(update=update), should_offer_person)


def _run_command(plan: TurnPlan, command: Command) -> None:
    # Each command sees the focus that the previous one left.
    plan.state = replace(plan.state, memory=plan.decision.memory)
    plan.update_memory(question=None)
    if command.confidence < MIN_CONFIDENCE:
        plan.decision.should_escalate = True
    has_problem_card = any(card.kind == "problem" for card in plan.state.focused_cards)
    if has_problem_card and command.remedy and command.confidence < MIN_CARD_CONFIDENCE:
        # The open card asks for a remedy, and the message states one.
        command = Command(intent=Intent.SELECT, remedy=command.remedy)
    elif command.intent is Intent.SELECT and not has_problem_card:
        # Only a problem card has a remedy to select.
        command = command.model_copy(update={"remedy": None})
    open_numbers = {card.number for card in plan.state.open_cards}
    references = [r for r in command.references if r.kind is not Kind.WHOLE]
    is_only_keeping = references and all(
        r.role is Role.EXCLUDED and open_numbers.intersection(r.values) for r in references
    )
    if is_only_keeping and command.intent is Intent.CANCEL:
        # The message excludes the open card's order, and selects nothing else.
        command = command.model_copy(update={"intent": Intent.KEEP})
    plan.dispatch(command)
    _answer_alternative(plan, command)


def _has_refund_in_focus(plan: TurnPlan) -> bool:
    orders = (order for order in plan.state.orders if order.number in plan.decision.memory.numbers)
    return any(
        has_refund(plan.state, Item(order, line)) for order in orders for line in order.lines
    )


def _answer_alternative(plan: TurnPlan, command: Command) -> None:
    """Add the read-only call of `command.alternative_intent`, leaving the focus unchanged."""
    intent, decision = command.alternative_intent, plan.decision
    if command.intent is Intent.REFUND_STATUS and not intent and _has_refund_in_focus(plan):
        # Only the shop's articles say how long the money takes to arrive.
        intent = Intent.HELP
    is_selecting = decision.question and decision.question.kind is not QuestionKind.CONFIRM_INTENT
    is_decided = plan.has_opened_card or decision.closed_cards or is_selecting
    if is_decided or get_tool(intent) not in READ_CONTEXTS:
        return
    alternative = TurnPlan(plan.state, HANDLERS)
    # With no confidence, the alternative cannot open a card.
    alternative.dispatch(command.model_copy(update={"confidence": 0}), intent)
    decision.calls += [
        call.model_copy(update={"is_supplementary": True})
        for call in alternative.decision.calls
        if call not in decision.calls
        and (
            call.tool is ToolName.SEARCH_HELP
            or call.tool is ToolName.FIND_BOOKS
            or plan.state.orders
        )
    ]
