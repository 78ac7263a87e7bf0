"""How likely each intent is in a dialogue state, relative to its share of the examples."""

from collections.abc import Sequence

from assistant.dialogue.commands import CARD_KINDS, Intent, ToolName, get_tool
from assistant.dialogue.eligibility import is_plausible
from assistant.dialogue.resolution import Item
from assistant.dialogue.state import DialogueContext, DialogueState
from assistant.languages import ORDER_STEMS
from assistant.nlu.tokenizer import Token

UNLIKELY, VERY_UNLIKELY, LIKELY = 0.3, 0.1, 3.0
# Help questions are an open class, so the examples cover them least.
HELP_PRIOR = 1.6
ORDER_TOOLS = {ToolName.GET_MY_ORDERS, ToolName.CHECK_REFUNDS, *CARD_KINDS}
UNDO_INTENTS = (Intent.ABANDON, Intent.KEEP, Intent.NO, Intent.WITHDRAW)

type Weights = dict[Intent | ToolName, float]

AFTER_CARD: Weights = {
    **dict.fromkeys((*CARD_KINDS, ToolName.FIND_BOOKS, Intent.UNRELATED), UNLIKELY),
    **dict.fromkeys(UNDO_INTENTS, 1.5),
}
# For a message that names none of the customer's orders: it usually continues the subject.
TRANSITIONS: dict[DialogueContext, Weights] = {
    DialogueContext.START: dict.fromkeys((Intent.SELECT, Intent.ABANDON, Intent.YES), UNLIKELY),
    DialogueContext.ORDER: {ToolName.GET_MY_ORDERS: 2.0, Intent.UNRELATED: UNLIKELY},
    DialogueContext.REFUND: {
        ToolName.GET_MY_ORDERS: UNLIKELY,
        **dict.fromkeys(CARD_KINDS, UNLIKELY),
    },
    DialogueContext.HELP: {ToolName.SEARCH_HELP: LIKELY, Intent.KEEP: UNLIKELY},
    DialogueContext.PRODUCT: {
        ToolName.FIND_BOOKS: 2 * LIKELY,
        **dict.fromkeys(ORDER_TOOLS, UNLIKELY),
    },
    DialogueContext.CANCELLATION: AFTER_CARD,
    DialogueContext.CARD: AFTER_CARD,
    DialogueContext.REQUEST: AFTER_CARD | {ToolName.CHECK_REFUNDS: 2.0},
    DialogueContext.QUESTION: {Intent.SELECT: LIKELY},
}


def compute_priors(state: DialogueState, tokens: Sequence[Token]) -> dict[Intent, float]:
    values = {value for token in tokens for value in token.values}
    items = [Item(order, line) for order in state.orders for line in order.lines]
    named = [item for item in items if values & {item.order.number, item.line.title}]
    names_only_products = not named and any(token.entity for token in tokens)
    mentions_order = bool(items) and any(token.key.startswith(ORDER_STEMS) for token in tokens)
    # "The order" is not the open card or the product in focus.
    is_new_subject = named or (
        mentions_order and state.context in (DialogueContext.CARD, DialogueContext.PRODUCT)
    )
    transitions = {} if is_new_subject else TRANSITIONS[state.context]
    priors = {}
    for intent in Intent:
        tool = get_tool(intent)
        prior = transitions.get(intent) or transitions.get(tool or intent, 1)
        if tool is ToolName.SEARCH_HELP and not named:
            prior *= 1 if mentions_order else HELP_PRIOR
        elif (
            intent is Intent.BACKGROUND
            or (intent in (Intent.THANKS, Intent.UNRELATED) and named)
            or (tool in ORDER_TOOLS and names_only_products and intent is not Intent.WRONG_ITEM)
        ):
            prior *= VERY_UNLIKELY
        elif tool in ORDER_TOOLS and not any(
            is_plausible(state, intent, i) for i in named or items
        ):
            prior *= UNLIKELY if named else 0.5
        elif (
            tool in CARD_KINDS
            and named
            and {i.order.number for i in named} <= state.withdrawable_numbers
        ):
            # The order already has a request, which the customer is likelier to take back.
            prior *= LIKELY if intent is Intent.WITHDRAW else VERY_UNLIKELY
        if intent is state.memory.intent is Intent.REFUND_STATUS and not named:
            # The status has just been given, so this is likelier a question about the process.
            prior *= UNLIKELY
        if intent is Intent.KEEP and not (state.open_cards or state.requests):
            prior *= 0.5
        if intent is Intent.KEEP and any(card.kind == "problem" for card in state.focused_cards):
            # "Send it" after a complaint requests a replacement.
            prior *= UNLIKELY
        priors[intent] = prior
    return priors
