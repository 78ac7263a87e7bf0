"""The execution half of each action, which the agent worker may not import. A module per kind."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from rest_framework.fields import Field

from assistant.cards.forms import CardInput, CopiesForm
from assistant.models import Card
from audit.writer import Actor
from bookstore.core.action_kinds import ActionKind, load_registry
from bookstore.models import Order
from bookstore.orders.policy import Offer
from bookstore.orders.services.base import ChangeResult, Origin
from bookstore.orders.snapshots import OrderSnapshot


@dataclass(frozen=True)
class Action:
    """A confirmed card, or the same request from an agent on the desk."""

    # An Order, or None for a kind outside ORDER_KINDS.
    order: Any
    shown: Offer
    input: CardInput
    actor: Actor
    origin: Origin
    # The card's validated selection, by line id, and its options. Empty on the desk.
    selected: Mapping[int, int] = field(default_factory=dict)
    options: Mapping[str, str] = field(default_factory=dict)


class CardHandler(ABC):
    code: ActionKind
    # The outcomes that `execute` can return.
    outcomes: tuple[str, ...]
    # If so, a connector reads the order again before a self-service card is executed.
    changes_order = True
    # What the JSON API's confirm endpoint accepts besides `books` and `note`.
    api_fields: Mapping[str, Field[Any, Any, Any, Any]] = {}
    # The relations of a card that `get_card_context` reads.
    prefetch_lookups: tuple[str, ...] = ()

    # The texts of the desk's start page. The last two may use %(order)s.
    start_link_label: Any = ""
    start_button_label: Any = ""
    start_copies_heading: Any = ""
    start_title: Any = ""
    start_success_message: Any = ""

    @abstractmethod
    def execute(self, action: Action) -> ChangeResult:
        """Call the service, which checks the policy again and writes the audit entry."""

    def validate_input(self, card_input: CardInput) -> None:  # noqa: B027
        """Raise Refusal for input that the service does not validate itself."""

    def build_form(self, order: Order, **options: Any) -> CopiesForm:
        return CopiesForm(**options)

    def build_staff_form(self, order: Order, **options: Any) -> CopiesForm:
        return self.build_form(order, **options)

    def can_staff_start(self, order: OrderSnapshot) -> bool:
        """Whether the desk links to the start page. That page applies the policy."""
        return False

    def get_card_context(self, card: Card) -> dict[str, Any]:
        """Additional variables for the kind's template."""
        return {}


def get_handlers() -> dict[str, CardHandler]:
    return load_registry(CardHandler, __name__)


def get_handler(code: str) -> CardHandler:
    """Raises KeyError for an unknown `code`."""
    return get_handlers()[code]
