"""The proposal half of each action, which the agent worker may import. A module per kind."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from assistant.models import Card
from bookstore.core.action_kinds import ActionKind, load_registry
from bookstore.core.errors import Refusal, RefusalCode
from bookstore.core.review_reasons import ReviewReason
from bookstore.models import Review
from bookstore.orders.notices import describe_shop_refund
from bookstore.orders.policy import Offer, is_within_limits
from bookstore.orders.snapshots import CustomerSnapshot, OrderSnapshot

# The form values that a card may preselect.
OPTION_CHOICES = {"problem": Review.Problem.values, "remedy": Review.Remedy.values}


class CardKind(ABC):
    code: ActionKind
    # The name of the tool that proposes it.
    tool: str
    # The card's amount is the refund, and not an upper bound that depends on the form.
    has_exact_amount = False
    # The card shows line prices, so a price change replaces it.
    shows_prices = False
    # A request that names only some of an order's books gets no card.
    is_whole_order_only = False
    # The amount depends on `selected`, so the selection precedes the card that is confirmed.
    requires_selection = False
    # The `Conflict.Kind` of a shipment that contradicts a confirmed card.
    conflict_kind = ""

    # The label of its button on "My orders".
    button_label: Any = ""
    # By route. May use %(orders)s.
    offered_messages: Mapping[str, Any]
    which_order_message: Any = ""
    # May use %(days)s, the return window.
    nothing_eligible_message: Any = ""
    # Describes a review whose refund is absent or undecided. May use %(order)s and %(status)s.
    review_status_message: Any = ""
    # Precedes the status of an approved review in the chat. May use %(number)s.
    approved_message: Any = ""

    @abstractmethod
    def get_offer(self, order: OrderSnapshot, customer: CustomerSnapshot) -> Offer:
        """Apply the policy at the current time. Raises Refusal if `order` is not eligible."""

    def get_selection_offer(
        self, order: OrderSnapshot, customer: CustomerSnapshot, selected: Mapping[int, int]
    ) -> Offer:
        """The offer for the copies `selected`, by line id. Refuses copies that are not eligible."""
        offer = self.get_offer(order, customer)
        if not is_within_limits(selected, self.get_eligible_copies(order)):
            raise Refusal(RefusalCode.BAD_BOOKS)
        return offer

    def resolve_kind(self, order: OrderSnapshot, selected: Mapping[int, int]) -> CardKind:
        """The kind of the card for `selected`."""
        return self

    def resolve_options(
        self, order: OrderSnapshot, customer: CustomerSnapshot, options: Mapping[str, str]
    ) -> dict[str, str]:
        """The options that the card stores. Unknown names and values are dropped."""
        return {name: v for name, v in options.items() if v in OPTION_CHOICES.get(name, ())}

    def get_eligible_copies(self, order: OrderSnapshot) -> dict[int, int]:
        """The copies that a card can select, by line id."""
        return {}

    def get_warnings(self, order: OrderSnapshot) -> list[str]:
        """The `ReviewReason` codes that make the amount uncertain."""
        return []

    def get_selection_warnings(
        self, order: OrderSnapshot, selected: Mapping[int, int]
    ) -> list[str]:
        return self.get_warnings(order)

    def get_note(self, card: Card, order: OrderSnapshot) -> str:
        """A sentence to read before confirming, or an empty string."""
        return describe_shop_refund(order.number, order.shop_refunded, order.currency)

    def get_reason_messages(self, order: OrderSnapshot) -> dict[ReviewReason, Any]:
        """Overrides of `terms.REASON_MESSAGES`."""
        return {}


def get_kinds() -> dict[str, CardKind]:
    return load_registry(CardKind, __name__)


def get_kind(code: str) -> CardKind:
    """Raises KeyError for an unknown `code`."""
    return get_kinds()[code]


def find_kind_by_tool(tool: str) -> CardKind | None:
    """The first kind that `tool` proposes, or None for any other name."""
    return next((kind for kind in get_kinds().values() if kind.tool == tool), None)
