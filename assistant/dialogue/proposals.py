"""Handlers of the commands that open a card."""

from assistant.dialogue.card_contents import choose_books, choose_intent
from assistant.dialogue.commands import (
    CARD_KINDS,
    TOOL_CALLS,
    Command,
    Intent,
    Reference,
    Relation,
    Remedy,
    Role,
    ToolName,
    get_tool,
)
from assistant.dialogue.commands import ReferenceKind as Kind
from assistant.dialogue.eligibility import (
    ARRIVED_PROBLEMS,
    list_preferences,
)
from assistant.dialogue.plan import (
    MIN_CARD_CONFIDENCE,
    MIN_SELECTION_CONFIDENCE,
    SmallTalk,
    TurnPlan,
)
from assistant.dialogue.resolution import (
    NAMES,
    Item,
    ItemResolution,
    list_numbers,
    list_titles,
    narrow_items,
)
from assistant.dialogue.state import (
    Question,
    QuestionKind,
)

# For a card whose message commonly has a second meaning.
MIN_AMBIGUOUS_CARD_CONFIDENCE = 0.9
# What "yes" requests after a refusal.
ALTERNATIVES = {Intent.CANCEL: Intent.RETURN, Intent.RETURN: Intent.CANCEL}
BOOK_TOOLS = (ToolName.PREVIEW_CANCELLATION, ToolName.START_RETURN, ToolName.REPORT_PROBLEM)


def offer_person(plan: TurnPlan, command: Command) -> None:
    if command.has_reference(NAMES):
        plan.set_focus(plan.resolve_items(command).items)
    plan.add_call(command.intent)


def propose_action(plan: TurnPlan, command: Command) -> None:
    is_problem = get_tool(command.intent) is ToolName.REPORT_PROBLEM
    if command.intent is Intent.CHANGE_ADDRESS and command.has_reference({Kind.OTHER}):
        # An address belongs to an order, so "the other one" is not another of its books.
        references = (*command.references, Reference(kind=Kind.WHOLE))
        command = command.model_copy(update={"references": references})
    command = _include_lone_exclusion(plan, command)
    found = plan.resolve_items(command)
    if _is_typed_address(plan, command, found):
        plan.add_small_talk(SmallTalk.USE_BUTTON)
        return
    titles = [reference for reference in command.references if reference.values]
    is_resolved = command.is_selective and plan.is_eligible(
        command.intent, found.items + found.candidates
    )
    if is_problem and len(titles) == 1 and not is_resolved:
        # The only book in a complaint is its subject: "instead of Dune I got an atlas".
        subject = titles[0].model_copy(update={"role": Role.INCLUDED})
        command = command.model_copy(update={"references": (subject,)})
        found = plan.resolve_items(command)
    needs_delivery = command.intent in ARRIVED_PROBLEMS and not command.is_selective
    if needs_delivery and not plan.is_eligible(command.intent, found.items + found.candidates):
        # A book that is still on its way cannot be the damaged one.
        found = plan.resolve_items(command, use_focus=False)
    items = found.items + found.candidates
    if not items or (not found.items and not plan.is_eligible(command.intent, items)):
        # The tool explains: not signed in, no such order, or nothing eligible.
        plan.set_focus([], found.unknown_numbers)
        plan.add_call(command.intent, numbers=found.unknown_numbers)
        return
    _close_superseded_cards(plan, command)
    # A problem card only preselects books, and an address card is for the whole order.
    is_selection_binding = not is_problem and (
        command.intent is not Intent.CHANGE_ADDRESS or len(plan.state.orders) > 1
    )
    is_unsure = command.confidence < _get_min_confidence(plan, command) or (
        is_selection_binding and command.selection_confidence < MIN_SELECTION_CONFIDENCE
    )
    # A withdrawal card asks the same thing as the question would.
    if (
        is_unsure
        and command.intent is not Intent.WITHDRAW
        and plan.is_eligible(command.intent, items)
    ):
        plan.decision.should_escalate = True
        # Whatever the message means, it requests something other than the order's open card.
        plan.close_cards(
            card
            for card in plan.state.focused_cards
            if card.number in list_numbers(items)
            and get_tool(command.intent) is not get_tool(plan.state.memory.intent)
        )
        plan.ask_question(QuestionKind.CONFIRM_INTENT, command, items)
        return
    # Unknown words in a complaint or an address are seldom the title of another book.
    if found.has_unknown_title and not is_problem and command.intent is not Intent.CHANGE_ADDRESS:
        plan.add_small_talk(SmallTalk.BOOK_NOT_ORDERED)
        plan.decision.should_escalate = True
        found = ItemResolution(candidates=items)
    plan.set_focus(found.items, found.unknown_numbers)
    for number in list_numbers(found.items):
        _propose_for_order(
            plan,
            command,
            found,
            [i for i in items if i.order.number == number and i in found.items],
        )
    if found.unknown_numbers:
        plan.add_call(command.intent, numbers=found.unknown_numbers)
    if found.skipped_numbers and command.intent is Intent.CANCEL:
        # The tool explains why these orders will still arrive.
        plan.add_call(command.intent, numbers=found.skipped_numbers)
    if found.candidates:
        is_applicable = list_preferences(plan.state, command.intent)[0]
        candidates = narrow_items(found.candidates, is_applicable)
        is_one_order = (
            len(list_numbers(candidates)) == 1 < len(candidates)
            and command.intent is not Intent.CHANGE_ADDRESS
        )
        plan.ask_question(
            QuestionKind.WHICH_BOOK if is_one_order else QuestionKind.WHICH_ORDER,
            command,
            candidates,
        )


def _include_lone_exclusion(plan: TurnPlan, command: Command) -> Command:
    """Excluding a whole order selects no other order, so the exclusion was probably misread."""
    if not command.references or any(r.role is not Role.EXCLUDED for r in command.references):
        return command
    references = tuple(r.model_copy(update={"role": Role.INCLUDED}) for r in command.references)
    included = command.model_copy(update={"references": references, "selection_confidence": 0})
    items = plan.resolve_items(included).items
    has_remainder = any(len(item.order.lines) > len(items) for item in items)
    return included if items and included.has_reference(NAMES) and not has_remainder else command


def _is_typed_address(plan: TurnPlan, command: Command, found: ItemResolution) -> bool:
    """After an address card, a number that is no order's is a house number or a postcode."""
    return (
        command.intent is Intent.CHANGE_ADDRESS
        and any(card.kind == "address" for card in plan.state.focused_cards)
        and bool(found.unknown_numbers)
        and not found.items
    )


def _get_min_confidence(plan: TurnPlan, command: Command) -> float:
    # A count without a title or an open card can also be the number of copies to keep.
    is_bare_count = (
        command.intent is Intent.CANCEL
        and not plan.state.focused_cards
        and any(r.kind is Kind.COPIES and r.quantity for r in command.references)
    )
    # "Was it delivered?" shares its words with a report of a lost parcel.
    may_be_question = (
        command.intent is Intent.NOT_RECEIVED and command.alternative_intent is Intent.ORDER_STATUS
    )
    # A request seldom names its book only in passing.
    is_mention = {r.role for r in command.references if r.values} == {Role.MENTIONED}
    is_ambiguous = is_bare_count or may_be_question or is_mention
    return MIN_AMBIGUOUS_CARD_CONFIDENCE if is_ambiguous else MIN_CARD_CONFIDENCE


def _close_superseded_cards(plan: TurnPlan, command: Command) -> None:
    is_switch = (
        command.relation is Relation.NEW
        and command.has_reference({Kind.OTHER})
        and get_tool(command.intent) is get_tool(plan.initial_state.memory.intent)
    )
    if is_switch or command.relation is Relation.CORRECTION:
        plan.close_cards(plan.initial_state.focused_cards)
    kept = {value for r in command.references if r.role is Role.EXCLUDED for value in r.values}
    titles = {order.number: {line.title for line in order.lines} for order in plan.state.orders}
    plan.close_cards(
        card
        for card in plan.state.open_cards
        if card.kind in CARD_KINDS[TOOL_CALLS[command.intent][0]]
        and kept & {card.number, *(set(card.books) or titles.get(card.number or "", set()))}
    )


def _propose_for_order(
    plan: TurnPlan, command: Command, found: ItemResolution, items: list[Item]
) -> None:
    intent, order = choose_intent(plan.state, command.intent, items), items[0].order
    tool, numbers = get_tool(intent), [order.number]
    if tool not in CARD_KINDS or not plan.is_eligible(intent, items):
        titles = list(list_titles(items)) if len(items) < len(order.lines) else []
        named_books = [{"title": title} for title in titles if tool in BOOK_TOOLS]
        plan.add_call(
            intent,
            numbers=numbers,
            books=named_books,
            titles=titles if tool is ToolName.GET_MY_ORDERS else None,
        )
        if intent in ALTERNATIVES and plan.is_eligible(ALTERNATIVES[intent], items):
            alternative = Command(intent=ALTERNATIVES[intent])
            plan.update_memory(
                question=Question(kind=QuestionKind.CONFIRM_INTENT, command=alternative)
            )
        return
    books = choose_books(plan.state, command, intent, found, items) if tool in BOOK_TOOLS else {}
    if books is None:
        plan.ask_question(QuestionKind.WHICH_BOOK, command, items)
        return
    for card in plan.state.open_cards:
        if card.number != order.number:
            continue
        is_same_tool = card.kind in CARD_KINDS[tool]
        is_extended = is_same_tool and card.kind != "cancellation"
        if books and is_extended and card not in plan.decision.closed_cards:
            books = card.books | books
        is_partial_cancellation = card.kind == "item_cancellation" or (
            books and tool is ToolName.PREVIEW_CANCELLATION
        )
        is_compatible = (books and card.books and books.keys().isdisjoint(card.books)) or (
            is_partial_cancellation and (card.kind == "address" or tool is ToolName.CHANGE_ADDRESS)
        )
        if is_same_tool or not is_compatible:
            plan.close_cards([card])
    remedy = Remedy.REFUND if command.intent is Intent.MONEY_BACK else command.remedy
    plan.add_call(
        intent,
        numbers=numbers,
        books=[{"title": title, "quantity": quantity} for title, quantity in books.items()],
        remedy=remedy.value if remedy and tool is ToolName.REPORT_PROBLEM else None,
    )
    plan.has_opened_card = True
