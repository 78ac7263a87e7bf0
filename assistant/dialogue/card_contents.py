"""Chooses the action and the copies for one order's card."""

from collections.abc import Sequence

from assistant.dialogue.commands import Command, Intent, Reference, Role
from assistant.dialogue.commands import ReferenceKind as Kind
from assistant.dialogue.eligibility import count_eligible
from assistant.dialogue.resolution import Item, ItemResolution
from assistant.dialogue.state import DialogueState


def choose_intent(state: DialogueState, intent: Intent, items: Sequence[Item]) -> Intent:
    """Return the intent that fits the state of the copies."""
    number = items[0].order.number
    if intent is Intent.MONEY_BACK:
        if any(c.kind == "problem" for c in state.focused_cards if c.number == number):
            return state.memory.intent or intent
        if number in state.withdrawable_numbers:
            return Intent.REFUND_STATUS
        if number in state.overdue_numbers:
            return Intent.LOST
        if any(item.line.unshipped or item.line.in_transit for item in items):
            return Intent.CANCEL
        is_delivered = any(item.line.delivered for item in items)
        return Intent.RETURN if is_delivered else Intent.REFUND_STATUS
    is_expected = any(item.line.unshipped or item.line.in_transit for item in items)
    if intent is Intent.MISSING_ITEM and is_expected:
        # The book is in another parcel.
        return Intent.LOST if number in state.overdue_numbers else Intent.ORDER_STATUS
    if intent in (Intent.NOT_RECEIVED, Intent.LOST) and all(i.line.unshipped for i in items):
        return Intent.ORDER_STATUS
    if intent is Intent.CANCEL and not is_expected and number in state.withdrawable_numbers:
        return Intent.WITHDRAW
    return intent


def has_partial_reference(command: Command, found: ItemResolution, items: Sequence[Item]) -> bool:
    """Return whether a reference suggests that `command` is about only a part of `items`."""
    titles = {item.line.title for item in items}
    is_whole_stated = command.has_reference({Kind.WHOLE, Kind.ALL, Kind.EVERY, Kind.BOTH})
    is_named = any(item in found.named_items for item in items)
    for reference in command.references:
        if reference.role is Role.EXCLUDED:
            # Something is to be kept, and it is unknown what.
            is_partial = reference.kind is Kind.SOME or (
                reference.kind is Kind.TITLE and not reference.values
            )
            if is_partial and not is_named:
                return True
        elif not (is_named or is_whole_stated) and set() < titles & set(reference.values) < titles:
            return True
    return False


def choose_books(
    state: DialogueState,
    command: Command,
    intent: Intent,
    found: ItemResolution,
    items: Sequence[Item],
) -> dict[str, int] | None:
    """Return the quantity by title: empty for the whole order, None if a question is needed."""
    counts = {i: n for i in items if (n := count_eligible(state, intent, i))}
    copies = next((r for r in command.references if r.kind is Kind.COPIES), None)
    is_named = any(item in found.named_items for item in items)
    is_for_each = is_named or command.has_reference({Kind.ALL})
    is_for_each |= command.has_reference({Kind.OTHER}) and any(
        r.role is Role.EXCLUDED for r in command.references
    )
    if not is_for_each and len(counts) > 1 and command.has_reference({Kind.SOME, Kind.COPIES}):
        # The return and problem cards have their own book picker.
        return None if intent is Intent.CANCEL else {}
    books = {}
    for item, count in counts.items():
        reference = found.named_items.get(item)
        if not (reference and (reference.quantity or reference.kept_quantity)):
            is_duplicate = count > 1 and command.has_reference({Kind.DUPLICATE})
            reference = copies or Reference(
                kind=Kind.COPIES, kept_quantity=1 if is_duplicate else None
            )
        is_pair = len(counts) == 1 and count > 2 and command.has_reference({Kind.BOTH})
        quantity = min(reference.quantity or (2 if is_pair else count), count)
        if reference.kept_quantity:
            quantity = count - reference.kept_quantity
        if intent is Intent.CANCEL and (reference.quantity or 0) > item.line.quantity:
            # The order has fewer copies, so the number means something else.
            return None
        if quantity > 0:
            books[item.line.title] = quantity
    if not books:
        return None if intent is Intent.CANCEL else {}
    is_whole = sum(books.values()) == sum(line.quantity for line in items[0].order.lines)
    is_multiple = sum(books.values()) > 1
    if intent is Intent.CANCEL and is_multiple and has_partial_reference(command, found, items):
        return None
    is_explicit = is_named or command.has_reference({Kind.ALL, Kind.BOTH})
    return {} if is_whole and (intent is Intent.CANCEL or not is_explicit) else books
