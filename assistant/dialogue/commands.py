"""The closed set of commands that the classifier and the language model both emit."""

from collections.abc import Container
from enum import StrEnum, auto

from pydantic import BaseModel, ConfigDict, Field


class ToolName(StrEnum):
    GET_MY_ORDERS = auto()
    CHECK_REFUNDS = auto()
    SEARCH_HELP = auto()
    FIND_BOOKS = auto()
    PREVIEW_CANCELLATION = auto()
    START_RETURN = auto()
    REPORT_PROBLEM = auto()
    CHANGE_ADDRESS = auto()
    WITHDRAW_REQUEST = auto()
    ASK_HUMAN = auto()


class Intent(StrEnum):
    ORDER_STATUS = auto()
    ORDER_ARRIVAL = auto()
    ORDER_CARRIER = auto()
    ORDER_TRACKING = auto()
    ORDER_TOTAL = auto()
    ORDER_INVOICE = auto()
    ORDER_CONTENTS = auto()
    # A status question or a lost parcel, depending on the order.
    NOT_ARRIVED = auto()
    REFUND_STATUS = auto()
    REFUND_AMOUNT = auto()
    REFUND_INSTRUCTIONS = auto()
    HELP = auto()
    HELP_FOLLOW_UP = auto()
    BOOK_DETAILS = auto()
    BOOK_SIMILAR = auto()
    CANCEL = auto()
    RETURN = auto()
    # A cancellation or a return, depending on the order.
    MONEY_BACK = auto()
    DAMAGED = auto()
    WRONG_ITEM = auto()
    MISSING_ITEM = auto()
    # Recorded as delivered, and lost in transit.
    NOT_RECEIVED = auto()
    LOST = auto()
    CHANGE_ADDRESS = auto()
    WITHDRAW = auto()
    HUMAN = auto()
    # Needs action that no tool takes, such as refunding a double charge.
    HUMAN_TASK = auto()
    # Only names orders or books: an answer, a correction or an addition.
    SELECT = auto()
    YES = auto()
    NO = auto()
    ABANDON = auto()
    KEEP = auto()
    MISUNDERSTOOD = auto()
    # Considers or threatens an action without requesting it.
    UNDECIDED = auto()
    GREETING = auto()
    THANKS = auto()
    CAPABILITIES = auto()
    # Narrative that requests nothing.
    BACKGROUND = auto()
    UNRELATED = auto()


# The tool that serves each intent, and the arguments that the intent fixes.
TOOL_CALLS: dict[Intent, tuple[ToolName, dict[str, str]]] = {
    Intent.ORDER_STATUS: (ToolName.GET_MY_ORDERS, {"topic": "status"}),
    Intent.ORDER_ARRIVAL: (ToolName.GET_MY_ORDERS, {"topic": "arrival"}),
    Intent.ORDER_CARRIER: (ToolName.GET_MY_ORDERS, {"topic": "carrier"}),
    Intent.ORDER_TRACKING: (ToolName.GET_MY_ORDERS, {"topic": "tracking"}),
    Intent.ORDER_TOTAL: (ToolName.GET_MY_ORDERS, {"topic": "total"}),
    Intent.ORDER_INVOICE: (ToolName.GET_MY_ORDERS, {"topic": "invoice"}),
    Intent.ORDER_CONTENTS: (ToolName.GET_MY_ORDERS, {"topic": "contents"}),
    Intent.NOT_ARRIVED: (ToolName.GET_MY_ORDERS, {"topic": "arrival"}),
    Intent.REFUND_STATUS: (ToolName.CHECK_REFUNDS, {"topic": "status"}),
    Intent.REFUND_AMOUNT: (ToolName.CHECK_REFUNDS, {"topic": "amount"}),
    Intent.REFUND_INSTRUCTIONS: (ToolName.CHECK_REFUNDS, {"topic": "instructions"}),
    Intent.HELP: (ToolName.SEARCH_HELP, {}),
    Intent.HELP_FOLLOW_UP: (ToolName.SEARCH_HELP, {}),
    Intent.BOOK_DETAILS: (ToolName.FIND_BOOKS, {"topic": "details"}),
    Intent.BOOK_SIMILAR: (ToolName.FIND_BOOKS, {"topic": "similar"}),
    Intent.CANCEL: (ToolName.PREVIEW_CANCELLATION, {}),
    Intent.RETURN: (ToolName.START_RETURN, {}),
    Intent.MONEY_BACK: (ToolName.START_RETURN, {}),
    Intent.DAMAGED: (ToolName.REPORT_PROBLEM, {"problem": "damaged"}),
    Intent.WRONG_ITEM: (ToolName.REPORT_PROBLEM, {"problem": "wrong"}),
    Intent.MISSING_ITEM: (ToolName.REPORT_PROBLEM, {"problem": "missing"}),
    Intent.NOT_RECEIVED: (ToolName.REPORT_PROBLEM, {"problem": "not_received"}),
    Intent.LOST: (ToolName.REPORT_PROBLEM, {"problem": "not_received"}),
    Intent.CHANGE_ADDRESS: (ToolName.CHANGE_ADDRESS, {}),
    Intent.WITHDRAW: (ToolName.WITHDRAW_REQUEST, {}),
    Intent.HUMAN: (ToolName.ASK_HUMAN, {}),
    Intent.HUMAN_TASK: (ToolName.ASK_HUMAN, {}),
}

# The tools that open a card on an order, and the kinds of card that each opens.
CARD_KINDS: dict[ToolName, tuple[str, ...]] = {
    ToolName.PREVIEW_CANCELLATION: ("cancellation", "item_cancellation"),
    ToolName.START_RETURN: ("return",),
    ToolName.REPORT_PROBLEM: ("problem",),
    ToolName.CHANGE_ADDRESS: ("address",),
    ToolName.WITHDRAW_REQUEST: ("withdrawal",),
}


def get_tool(intent: Intent | None) -> ToolName | None:
    return TOOL_CALLS[intent][0] if intent in TOOL_CALLS else None


class ReferenceKind(StrEnum):
    # `values` holds one order number.
    ORDER = auto()
    # `values` holds the customer's titles that fit; none if the book is in no order.
    TITLE = auto()
    # `values` holds the numbers of the orders that fit a date or an amount.
    MATCHING = auto()
    PROCESSING = auto()
    SHIPPED = auto()
    DELIVERED = auto()
    CANCELLED = auto()
    PREORDER = auto()
    DIGITAL = auto()
    GIFT_CARD = auto()
    LATEST = auto()
    OLDEST = auto()
    CHEAPEST = auto()
    DEAREST = auto()
    FIRST = auto()
    SECOND = auto()
    THIRD = auto()
    # "All of them" is limited to the focus, and "all my orders" is not.
    ALL = auto()
    EVERY = auto()
    BOTH = auto()
    THEM = auto()
    OTHER = auto()
    REST = auto()
    # The order as a whole: "the Dune order".
    WHOLE = auto()
    # "An order" and "one of the books".
    ANY = auto()
    SOME = auto()
    DUPLICATE = auto()
    # Only a number of copies: "make that two".
    COPIES = auto()
    UNCLEAR = auto()


# These qualify other references and select nothing themselves.
MODIFIERS = {
    ReferenceKind.WHOLE,
    ReferenceKind.COPIES,
    ReferenceKind.SOME,
    ReferenceKind.ANY,
    ReferenceKind.DUPLICATE,
}


class Role(StrEnum):
    INCLUDED = auto()
    EXCLUDED = auto()
    # Named in passing. Used only if nothing is included.
    MENTIONED = auto()


class Relation(StrEnum):
    """How a command relates to the previous turn's request."""

    NEW = auto()
    CORRECTION = auto()
    ADDITION = auto()


class Remedy(StrEnum):
    REFUND = auto()
    REPLACEMENT = auto()


class FrozenModel(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Reference(FrozenModel):
    """One phrase that refers to orders or books."""

    kind: ReferenceKind
    values: tuple[str, ...] = ()
    role: Role = Role.INCLUDED
    # Copies to act on or, for a ranking, the number of orders.
    quantity: int | None = Field(default=None, ge=1)
    kept_quantity: int | None = Field(default=None, ge=1)


class Command(FrozenModel):
    intent: Intent
    references: tuple[Reference, ...] = ()
    relation: Relation = Relation.NEW
    remedy: Remedy | None = None
    # The customer's words, for the tools that search.
    query: str = ""
    # The "otherwise" branch: skipped if the previous command opens a card.
    is_fallback: bool = False
    # A second plausible reading. It is answered too, if its tool only reads.
    alternative_intent: Intent | None = None
    confidence: float = Field(default=1, ge=0, le=1)
    selection_confidence: float = Field(default=1, ge=0, le=1)

    @property
    def is_selective(self) -> bool:
        return self.has_reference(set(ReferenceKind) - MODIFIERS)

    def has_reference(self, kinds: Container[ReferenceKind]) -> bool:
        """Return whether a reference of one of `kinds` is present and not excluded."""
        return any(r.kind in kinds and r.role is not Role.EXCLUDED for r in self.references)
