from collections.abc import Mapping
from typing import Any

from django.conf import settings
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from assistant.cards.kinds import CardKind, get_kind
from bookstore.core.action_kinds import ActionKind
from bookstore.core.review_reasons import ReviewReason
from bookstore.models import Conflict
from bookstore.orders import policy
from bookstore.orders.snapshots import CustomerSnapshot, OrderSnapshot


class ItemCancellationKind(CardKind):
    """A card with no selection only asks for one, and cannot be confirmed."""

    code = ActionKind.ITEM_CANCELLATION
    tool = "preview_cancellation"
    has_exact_amount = shows_prices = requires_selection = True
    conflict_kind = Conflict.Kind.ITEMS_SHIPPED

    button_label = _("Cancel some books")
    offered_messages = {
        "self_service": _(
            "You can cancel books from %(orders)s yourself. "
            "Nothing changes until you press the button on a card."
        ),
        "review": _(
            "Cancelling these books from %(orders)s needs approval from support. "
            "Press “Send to support” to ask for it."
        ),
    }
    which_order_message = _("Which order would you like to cancel books from?")
    nothing_eligible_message = _(
        "I found no books like that to cancel. A book can be cancelled until it ships."
    )
    approved_message = _("The books that you chose from order %(number)s are cancelled.")

    def get_offer(self, order: OrderSnapshot, customer: CustomerSnapshot) -> policy.Offer:
        settings.POLICY.require_divisible(order, customer)
        return policy.Offer(policy.ZERO)

    def get_selection_offer(
        self, order: OrderSnapshot, customer: CustomerSnapshot, selected: Mapping[int, int]
    ) -> policy.Offer:
        if not selected:
            return self.get_offer(order, customer)
        now = timezone.now()
        return settings.POLICY.get_item_cancellation_offer(order, customer, selected, now)

    def resolve_kind(self, order: OrderSnapshot, selected: Mapping[int, int]) -> CardKind:
        return get_kind(ActionKind.CANCELLATION) if policy.is_whole_order(order, selected) else self

    def get_eligible_copies(self, order: OrderSnapshot) -> dict[int, int]:
        return policy.get_cancellable_copies(order)

    def get_selection_warnings(
        self, order: OrderSnapshot, selected: Mapping[int, int]
    ) -> list[str]:
        return policy.get_item_warnings(order, selected) if selected else []

    def get_reason_messages(self, order: OrderSnapshot) -> dict[ReviewReason, Any]:
        return get_kind(ActionKind.CANCELLATION).get_reason_messages(order)
