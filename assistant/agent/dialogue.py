"""Connects the pure dialogue policy to a turn: its state before, its step, and its memory after."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone
from pydantic import ValidationError

from assistant.cards.tool_proposals import is_proposable
from assistant.dialogue.commands import (
    CARD_KINDS,
    TOOL_CALLS,
    Command,
    Intent,
    Reference,
    ReferenceKind,
    Role,
)
from assistant.dialogue.plan import Decision, SmallTalk
from assistant.dialogue.policy import conclude_turn, decide_turn
from assistant.dialogue.state import DialogueState, Memory, OpenCard, Question, QuestionKind
from assistant.dialogue.steps import Context, Step, ToolCall
from assistant.models import Card
from assistant.turns.outcomes import (
    MISS_CODES,
    Outcome,
    OutcomeCode,
    TurnOutput,
    build_outcome,
    serialize_outcomes,
)
from bookstore.core.prepared import PreparedQuery
from bookstore.models import Product
from bookstore.orders.fulfilment import is_overdue
from bookstore.orders.snapshots import CustomerSnapshot

SMALL_TALK_CODES: dict[SmallTalk, OutcomeCode] = {
    SmallTalk.GREETING: "greeting",
    SmallTalk.THANKS: "thanks",
    SmallTalk.CAPABILITIES: "capabilities",
    SmallTalk.UNRELATED: "unrelated",
    SmallTalk.NOT_UNDERSTOOD: "not_understood",
    SmallTalk.APOLOGY: "clarify",
    SmallTalk.NOTHING_CHANGED: "leave_it",
    SmallTalk.USE_BUTTON: "yes",
    SmallTalk.BOOK_NOT_ORDERED: "book_not_ordered",
    SmallTalk.ALREADY_DONE: "already_done",
}
QUESTION_CODES: dict[QuestionKind, OutcomeCode] = {
    QuestionKind.WHICH_ORDER: "which_order",
    QuestionKind.WHICH_BOOK: "which_book",
    QuestionKind.CONFIRM_INTENT: "which_action",
}
# A tool's first intent is its most general one.
DEFAULT_INTENTS: dict[str, Intent] = {
    tool: intent for intent, (tool, _) in reversed(TOOL_CALLS.items())
}


@PreparedQuery
def _fetch_sku(product_id: int) -> QuerySet[Product, str]:
    return Product.objects.filter(id=product_id).values_list("sku", flat=True)


def parse_memory(columns: Sequence[object]) -> Memory:
    """Return the newest valid memory in `columns`, oldest first. A failed turn stores none."""
    for column in filter(None, reversed(columns)):
        with suppress(ValidationError):
            return Memory.model_validate(column)
    return Memory()


def build_state(snapshot: CustomerSnapshot, cards: Sequence[Card], memory: Memory) -> DialogueState:
    now, orders = timezone.localtime(), snapshot.orders
    numbers = {order.id: order.number for order in orders}
    titles = {line.id: line.title for order in orders for line in order.lines}
    open_cards = [
        OpenCard(
            card.id,
            card.kind,
            numbers.get(card.order_id) if card.order_id else None,
            {titles[line_id]: n for line_id, n in card.copies.items() if line_id in titles},
        )
        for card in cards
    ]
    refusals = frozenset(
        (tool, order.number)
        for tool in CARD_KINDS
        for order in orders
        if not is_proposable(tool, order, snapshot)
    )
    overdue_numbers = frozenset(
        order.number
        for order in orders
        if any(is_overdue(order, shipment, now) for shipment in order.shipments)
    )
    return DialogueState(
        now, orders, snapshot.requests, tuple(open_cards), memory, refusals, overdue_numbers
    )


def plan_step(step: Step, context: Context) -> tuple[Decision, list[ToolCall], list[Outcome]]:
    """Apply the policy to `step.commands`. Return its decision, tool calls and own outcomes."""
    decision = decide_turn(context.state, step.commands)
    enabled_names = {tool.name for tool in context.tools}
    calls = [
        ToolCall(call.tool.value, call.arguments, call.is_supplementary)
        for call in decision.calls
        if call.tool in enabled_names or not call.is_supplementary
    ]
    outcomes = [Outcome(code=SMALL_TALK_CODES[talk]) for talk in decision.small_talk]
    if decision.closed_cards and SmallTalk.NOTHING_CHANGED in decision.small_talk:
        numbers = list(dict.fromkeys(card.number for card in decision.closed_cards if card.number))
        outcomes[outcomes.index(Outcome(code="leave_it"))] = build_outcome("card_closed", numbers)
    if any(command.intent is Intent.HUMAN_TASK for command in step.commands):
        outcomes.append(Outcome(code="needs_person"))
    if question := decision.question:
        tool = TOOL_CALLS[question.command.intent][0].value
        if tool not in enabled_names:
            # The executor refuses the call, which is more useful than the question.
            calls.append(ToolCall(tool, {}))
        else:
            outcomes.append(_build_question(question, tool, context.state))
    return decision, [c for index, c in enumerate(calls) if c not in calls[:index]], outcomes


def _build_question(question: Question, tool: str, state: DialogueState) -> Outcome:
    titles = set(question.titles)
    if question.kind is QuestionKind.CONFIRM_INTENT:
        references = question.command.references
        titles = {value for r in references if r.role is Role.INCLUDED for value in r.values}
    line_ids = [
        line.id
        for order in state.orders
        if order.number in question.numbers
        for line in order.lines
        if line.title in titles
    ]
    return build_outcome(
        QUESTION_CODES[question.kind], list(question.numbers), tool, lines=line_ids
    )


def conclude_dialogue(state: DialogueState, decision: Decision | None, output: TurnOutput) -> bool:
    """Set `output.dialogue`, and return whether the reply should offer a person.

    `decision` is None if the turn's calls came from a preset or from the model's native mode.
    """
    outcomes = output.outcomes
    decision = decision or Decision(_infer_memory(state.memory, outcomes))
    codes, content = {o.code for o in outcomes}, json.dumps(serialize_outcomes(outcomes))
    found_nothing = codes <= MISS_CODES - {"which_order"}
    conclusion = conclude_turn(state, decision, content, found_nothing=found_nothing)
    memory = conclusion.memory
    update: dict[str, Any] = {}
    if any(outcome.tool for outcome in outcomes):
        # An article or a product is in focus only until another tool answers.
        update["article"] = next((o.article for o in outcomes if o.code == "help"), None)
        product_ids = [product_id for outcome in outcomes for product_id in outcome.products]
        update["sku"] = next(iter(_fetch_sku(product_ids[0])), None) if product_ids else None
    if memory.question:
        # The column holds none of the customer's text, and no question completes a search.
        command = memory.question.command.model_copy(update={"query": ""})
        update["question"] = memory.question.model_copy(update={"command": command})
    output.dialogue = memory.model_copy(update=update).model_dump(
        mode="json", exclude_defaults=True
    )
    # Asking "which order?" is the normal start of a request. Only repeating it is a miss.
    return codes <= MISS_CODES and (conclusion.should_offer_person or memory.repeat_count > 0)


def _infer_memory(memory: Memory, outcomes: Sequence[Outcome]) -> Memory:
    results = [outcome for outcome in outcomes if outcome.tool in DEFAULT_INTENTS]
    if not results:
        return memory
    questions = [outcome for outcome in results if outcome.code == "which_order"]
    results = questions[-1:] or results
    intent = DEFAULT_INTENTS[results[-1].tool]
    numbers = tuple(dict.fromkeys(number for outcome in results for number in outcome.orders))
    # The tool asked this, so nothing is known about the request's books or options.
    command = Command(intent=intent, selection_confidence=0)
    question = Question(kind=QuestionKind.WHICH_ORDER, command=command, numbers=numbers)
    return memory.model_copy(
        update={
            "intent": intent,
            "numbers": numbers or memory.numbers,
            "titles": (),
            "listed_numbers": numbers if len(numbers) > 1 else memory.listed_numbers,
            "question": question if questions else None,
        }
    )


def convert_preset(preset: Sequence[dict[str, Any]], state: DialogueState) -> Step:
    """A button that answers the policy's question keeps that request's books and options."""
    question = state.memory.question
    if (
        question
        and question.command.selection_confidence
        and question.kind is QuestionKind.WHICH_ORDER
    ):
        tool = TOOL_CALLS[question.command.intent][0]
        for number in question.numbers:
            if list(preset) != [{"tool": tool, "arguments": {"numbers": [number]}}]:
                continue
            reference = Reference(kind=ReferenceKind.ORDER, values=(number,))
            return Step(commands=(Command(intent=Intent.SELECT, references=(reference,)),))
    return Step(tuple(ToolCall(call["tool"], call["arguments"]) for call in preset))
