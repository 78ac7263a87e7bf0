from collections.abc import Mapping

from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from assistant.cards.kinds import CardKind
from bookstore.core.action_kinds import ActionKind
from bookstore.orders.policy import Offer, get_return_amount, get_return_warnings
from bookstore.orders.return_policy import get_return_offer, get_returnable_copies
from bookstore.orders.snapshots import CustomerSnapshot, OrderSnapshot


class ReturnKind(CardKind):
    code = ActionKind.RETURN
    tool = "start_return"
    shows_prices = True

    button_label = _("Return books")
    offered_messages = {
        "review": _("Choose the books to return from %(orders)s, and send that to support.")
    }
    which_order_message = _("Which order would you like to return books from?")
    nothing_eligible_message = _(
        "I found no order like that to return. "
        "Books can be returned within %(days)s days of delivery."
    )
    review_status_message = _(
        "Order %(order)s, return: %(status)s. The refund follows once the books are checked."
    )

    def get_offer(self, order: OrderSnapshot, customer: CustomerSnapshot) -> Offer:
        return get_return_offer(order, timezone.now())

    def get_selection_offer(
        self, order: OrderSnapshot, customer: CustomerSnapshot, selected: Mapping[int, int]
    ) -> Offer:
        offer = get_return_offer(order, timezone.now(), selected)
        return Offer(get_return_amount(order, selected), offer.review_reason) if selected else offer

    def get_eligible_copies(self, order: OrderSnapshot) -> dict[int, int]:
        return get_returnable_copies(order, timezone.now())

    def get_warnings(self, order: OrderSnapshot) -> list[str]:
        return get_return_warnings(order, self.get_eligible_copies(order))
