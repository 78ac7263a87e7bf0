"""Which copies an intent can be about. The tools, not this module, enforce the order policy."""

from assistant.dialogue.commands import Intent, ToolName, get_tool
from assistant.dialogue.resolution import Item, Predicate
from assistant.dialogue.state import DialogueState

ARRIVED_PROBLEMS = (Intent.DAMAGED, Intent.WRONG_ITEM, Intent.MISSING_ITEM)
PARCEL_QUESTIONS = (
    Intent.ORDER_STATUS,
    Intent.ORDER_ARRIVAL,
    Intent.ORDER_CARRIER,
    Intent.ORDER_TRACKING,
)


def count_eligible(state: DialogueState, intent: Intent, item: Item) -> int:
    """Return the number of copies that `intent` could act on."""
    line, number, tool = item.line, item.order.number, get_tool(intent)
    if intent is Intent.MONEY_BACK:
        return sum(count_eligible(state, i, item) for i in (Intent.CANCEL, Intent.RETURN)) + (
            line.in_transit if number in state.overdue_numbers else 0
        )
    if (tool, number) in state.refusals:
        return 0
    if intent in (Intent.CANCEL, Intent.CHANGE_ADDRESS):
        return line.unshipped
    if intent is Intent.RETURN:
        return line.delivered if line.type == "physical" else 0
    if intent in ARRIVED_PROBLEMS:
        return line.delivered
    if intent in (Intent.NOT_RECEIVED, Intent.LOST):
        return line.delivered + line.in_transit
    if intent is Intent.WITHDRAW:
        return line.quantity if number in state.withdrawable_numbers else 0
    return line.quantity


def list_preferences(state: DialogueState, intent: Intent) -> list[Predicate]:
    def is_overdue(item: Item) -> bool:
        return item.order.number in state.overdue_numbers

    def is_outstanding(item: Item) -> int:
        return item.line.unshipped + item.line.in_transit

    def is_split(item: Item) -> bool:
        return bool(is_outstanding(item)) and any(line.delivered for line in item.order.lines)

    preferences: dict[Intent, list[Predicate]] = {
        **{question: [is_outstanding] for question in PARCEL_QUESTIONS},
        **{problem: [lambda item: item.line.type == "physical"] for problem in ARRIVED_PROBLEMS},
        Intent.NOT_ARRIVED: [is_overdue, is_outstanding],
        Intent.LOST: [is_overdue, lambda item: item.line.in_transit],
        Intent.NOT_RECEIVED: [
            lambda item: item.line.delivered or is_overdue(item),
            lambda item: item.line.delivered,
        ],
    }
    if intent is Intent.MISSING_ITEM:
        # The missing book may be in the order's other parcel.
        return [
            lambda item: count_eligible(state, intent, item) or is_split(item),
            *preferences[intent],
        ]
    return [lambda item: count_eligible(state, intent, item), *preferences.get(intent, [])]


def has_refund(state: DialogueState, item: Item) -> bool:
    order = item.order
    is_requested = any(request.order == order.number for request in state.requests)
    return bool(order.refunded or order.shop_refunded or is_requested)


def is_plausible(state: DialogueState, intent: Intent, item: Item) -> bool:
    """Return whether a customer is likely to have `intent` about a book in this state."""
    if get_tool(intent) is ToolName.CHECK_REFUNDS:
        return has_refund(state, item)
    if intent in (Intent.ORDER_ARRIVAL, Intent.NOT_ARRIVED, Intent.LOST):
        return bool(item.line.in_transit or (item.line.unshipped and intent is not Intent.LOST))
    if intent in ARRIVED_PROBLEMS and item.line.type != "physical":
        return False
    return count_eligible(state, intent, item) > 0
