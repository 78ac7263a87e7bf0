"""Handlers of answers, corrections, changes of mind and messages that request nothing."""

from collections.abc import Sequence
from typing import Any

from assistant.dialogue.commands import (
    Command,
    Intent,
    Reference,
    Relation,
    Role,
    ToolName,
    get_tool,
)
from assistant.dialogue.commands import ReferenceKind as Kind
from assistant.dialogue.plan import MIN_CONFIDENCE, SmallTalk, TurnPlan
from assistant.dialogue.proposals import propose_action
from assistant.dialogue.resolution import (
    NAMES,
    ORDINALS,
    list_numbers,
    list_titles,
)
from assistant.dialogue.state import (
    DialogueContext,
    OpenCard,
    Question,
    QuestionKind,
)

# Help search has its own "I don't know", so it gets whatever is not clearly unrelated.
MIN_UNRELATED_CONFIDENCE = 0.9
# For closing a problem or address card.
MIN_FORM_UNDO_CONFIDENCE = 0.35
SMALL_TALK = {
    Intent.GREETING: SmallTalk.GREETING,
    Intent.THANKS: SmallTalk.THANKS,
    Intent.CAPABILITIES: SmallTalk.CAPABILITIES,
}


def apply_selection(plan: TurnPlan, command: Command) -> None:
    """Apply the pending question's command, or the last request, to what is named."""
    state, question = plan.state, plan.state.memory.question
    intent = question.command.intent if question else state.memory.intent
    tool = get_tool(intent)
    titles = [r for r in command.references if r.kind is Kind.TITLE]
    has_number = command.has_reference({Kind.ORDER})
    if tool is ToolName.SEARCH_HELP and not has_number and not any(r.values for r in titles):
        plan.dispatch(command, Intent.HELP_FOLLOW_UP)
    elif tool is ToolName.FIND_BOOKS and not has_number:
        plan.dispatch(command, intent)
    elif not command.references and not command.remedy and state.focused_cards:
        plan.add_small_talk(SmallTalk.USE_BUTTON)
    elif not command.references and tool is ToolName.GET_MY_ORDERS:
        # An unrecognized reference to another book: answer for the whole order.
        plan.dispatch(
            command.model_copy(update={"references": (Reference(kind=Kind.WHOLE),)}), intent
        )
    elif not command.references and not command.remedy:
        plan.decision.should_escalate = True
        plan.add_small_talk(SmallTalk.NOT_UNDERSTOOD)
        plan.update_memory(question=question)
    elif tool in (None, ToolName.SEARCH_HELP, ToolName.FIND_BOOKS, ToolName.ASK_HUMAN):
        is_product = titles and not any(r.values for r in command.references)
        plan.dispatch(command, Intent.BOOK_DETAILS if is_product else Intent.ORDER_STATUS)
    elif question:
        _answer_question(plan, command, question)
    else:
        is_addition = command.relation is Relation.ADDITION
        update: dict[str, Any] = {
            "relation": Relation.ADDITION if is_addition else Relation.CORRECTION
        }
        if not command.references:
            cards = state.focused_cards
            update = {
                "references": _describe_books(cards[0].books if cards else {}),
                "confidence": 1,
            }
        plan.dispatch(command.model_copy(update=update), intent)


def _answer_question(plan: TurnPlan, answer: Command, question: Question) -> None:
    references = list(answer.references)
    if question.kind is QuestionKind.WHICH_ORDER:
        references = [_resolve_order_size(plan, r, question.numbers) for r in references]
    for reference in question.command.references:
        if (
            question.kind is QuestionKind.WHICH_ORDER
            and reference.kind is Kind.TITLE
            and reference.values
        ):
            if not answer.has_reference({Kind.TITLE}):
                references.append(reference)
        elif reference.kind in (Kind.TITLE, Kind.COPIES) and (
            reference.quantity or reference.kept_quantity
        ):
            references.append(
                reference.model_copy(
                    update={"kind": Kind.COPIES, "values": (), "role": Role.INCLUDED}
                )
            )
        elif reference.kind is Kind.SOME and question.kind is QuestionKind.WHICH_ORDER:
            references.append(reference)
    for index, reference in enumerate(references):
        if question.titles and reference.kind in ORDINALS:
            titles = question.titles[ORDINALS[reference.kind] :][:1]
            references[index] = Reference(kind=Kind.TITLE, values=titles)
    update = {
        "references": tuple(references),
        "selection_confidence": answer.selection_confidence,
    }
    plan.dispatch(question.command.model_copy(update=update))


def _resolve_order_size(plan: TurnPlan, reference: Reference, numbers: Sequence[str]) -> Reference:
    """Replace a count with the only order among `numbers` that has that many copies."""
    matches = [
        order.number
        for order in plan.state.orders
        if order.number in numbers
        and sum(line.quantity for line in order.lines) == reference.quantity
    ]
    is_size = reference.kind is Kind.COPIES and reference.quantity != 1 and len(matches) == 1
    return Reference(kind=Kind.ORDER, values=tuple(matches)) if is_size else reference


def handle_yes(plan: TurnPlan, command: Command) -> None:
    question = plan.state.memory.question
    if question and question.kind is QuestionKind.CONFIRM_INTENT:
        plan.dispatch(question.command)
    elif question and len(question.numbers) == 1 and len(question.titles) <= 1:
        _answer_question(plan, command, question)
    elif question:
        plan.decision.question = question
        plan.update_memory(question=question)
    elif plan.state.open_cards:
        plan.add_small_talk(SmallTalk.USE_BUTTON)
    elif plan.state.memory.miss_count:
        plan.add_call(Intent.HUMAN)
    else:
        plan.add_small_talk(SmallTalk.CAPABILITIES)


def undo_request(plan: TurnPlan, command: Command) -> None:
    """Take back the most recent thing: a question, an open card, or a sent request."""
    state, intent = plan.state, command.intent
    if state.focused_cards and any(r.kept_quantity for r in command.references):
        # "Keep one of them" changes the card's quantity.
        plan.dispatch(command.model_copy(update={"confidence": 1}), Intent.SELECT)
        return
    is_rest_kept = any(r.kind is Kind.REST and r.role is Role.EXCLUDED for r in command.references)
    if state.focused_cards and is_rest_kept and command.has_reference(NAMES):
        # "Only Emma, keep the rest" names the book to act on.
        plan.dispatch(command, Intent.SELECT)
        return
    is_pending = state.open_cards or state.requests or state.memory.question
    if not is_pending and command.confidence < MIN_CONFIDENCE:
        # There is nothing to undo, so the message is about something else.
        handle_unrelated(plan, command)
        return
    is_form_open = any(card.kind in ("problem", "address") for card in state.focused_cards)
    if is_form_open and command.confidence < MIN_FORM_UNDO_CONFIDENCE:
        # The message more likely adds detail, and these cards change nothing until filled in.
        plan.add_small_talk(SmallTalk.USE_BUTTON)
        return
    # Whatever "keep" names is its subject, whichever role the tagger gave it.
    references = tuple(
        r.model_copy(update={"role": Role.INCLUDED})
        for r in command.references
        if r.kind in NAMES and r.values
    )
    command = command.model_copy(update={"intent": Intent.WITHDRAW, "references": references})
    found = plan.resolve_items(command, use_focus=bool(references) or intent is not Intent.WITHDRAW)
    items = found.items + found.candidates
    cards = state.focused_cards or state.open_cards[-1:]
    if references:
        cards = [card for card in state.open_cards if card.number in list_numbers(items)]
    if intent in (Intent.KEEP, Intent.WITHDRAW):
        cards = [card for card in cards if card.kind != "withdrawal"]
    elif state.memory.question or (intent is Intent.NO and not state.focused_cards):
        cards = []
    is_after_request = state.context is DialogueContext.REQUEST and intent is not Intent.NO
    is_explicit = intent in (Intent.KEEP, Intent.WITHDRAW)
    if cards:
        plan.close_cards(cards)
        if not _reopen_card_without(
            plan, cards[0], list_titles(found.named_items), command.confidence
        ):
            plan.add_small_talk(SmallTalk.NOTHING_CHANGED)
    elif (is_explicit or is_after_request) and plan.is_eligible(Intent.WITHDRAW, items):
        propose_action(plan, command)
    elif is_explicit and found.items and all(item.line.cancelled for item in items):
        plan.add_small_talk(SmallTalk.ALREADY_DONE)
        plan.add_call(Intent.HUMAN_TASK)
    elif intent is Intent.WITHDRAW:
        plan.add_call(intent, numbers=[*list_numbers(found.items), *found.unknown_numbers])
    else:
        plan.add_small_talk(SmallTalk.NOTHING_CHANGED)


def _reopen_card_without(
    plan: TurnPlan, card: OpenCard, titles: Sequence[str], confidence: float
) -> bool:
    """Propose the card again without `titles`. Return False if nothing else is on it."""
    books = {title: count for title, count in card.books.items() if title not in titles}
    intent = plan.state.memory.intent
    if not (titles and books and intent and card in plan.state.focused_cards):
        return False
    propose_action(
        plan, Command(intent=intent, references=_describe_books(books), confidence=confidence)
    )
    return True


def handle_misunderstanding(plan: TurnPlan, command: Command) -> None:
    plan.close_cards(plan.state.focused_cards)
    plan.add_small_talk(SmallTalk.APOLOGY)
    plan.decision.should_escalate = False


def handle_unrelated(plan: TurnPlan, command: Command) -> None:
    if command.confidence < MIN_UNRELATED_CONFIDENCE:
        is_follow_up = plan.state.context is DialogueContext.HELP
        plan.dispatch(command, Intent.HELP_FOLLOW_UP if is_follow_up else Intent.HELP)
    else:
        plan.add_small_talk(SmallTalk.UNRELATED)


def handle_background(plan: TurnPlan, command: Command) -> None:
    """The message requests nothing, so report on the order that it is about."""
    is_about_order = any(r.values for r in command.references) or command.has_reference(
        {Kind.WHOLE}
    )
    if plan.state.memory.question and any(r.values for r in command.references):
        apply_selection(plan, command)
    elif is_about_order or command.intent is Intent.UNDECIDED:
        plan.dispatch(command, Intent.ORDER_STATUS)
    else:
        plan.add_small_talk(SmallTalk.CAPABILITIES)


def reply_with_small_talk(plan: TurnPlan, command: Command) -> None:
    plan.add_small_talk(SMALL_TALK[command.intent])
    plan.update_memory(question=plan.state.memory.question)


def _describe_books(books: dict[str, int]) -> tuple[Reference, ...]:
    return tuple(
        Reference(kind=Kind.TITLE, values=(title,), quantity=quantity)
        for title, quantity in books.items()
    )
