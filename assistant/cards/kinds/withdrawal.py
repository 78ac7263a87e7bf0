from collections.abc import Mapping

from django.utils.translation import gettext_lazy as _

from assistant.cards.kinds import CardKind
from assistant.models import Card
from bookstore.core.action_kinds import ActionKind
from bookstore.core.errors import Refusal, RefusalCode
from bookstore.orders.policy import ZERO, Offer
from bookstore.orders.snapshots import CustomerSnapshot, OrderSnapshot


class WithdrawalKind(CardKind):
    """It has no `button_label`, since "My orders" shows a button beside each request."""

    code = ActionKind.WITHDRAWAL
    tool = "withdraw_request"

    offered_messages = {
        "self_service": _(
            "You can withdraw your request about %(orders)s. "
            "It stays with support until you press the button on the card."
        )
    }
    which_order_message = _("Which order's request would you like to withdraw?")
    nothing_eligible_message = _("I found no request like that which can still be withdrawn.")

    def get_offer(self, order: OrderSnapshot, customer: CustomerSnapshot) -> Offer:
        self.resolve_options(order, customer, {})
        return Offer(ZERO)

    def resolve_options(
        self, order: OrderSnapshot, customer: CustomerSnapshot, options: Mapping[str, str]
    ) -> dict[str, str]:
        """Bind the card to one review: the one in `options`, or else the newest."""
        for request in customer.requests:
            review_id = str(request.review_id)
            is_match = (request.order, review_id) == (
                order.number,
                options.get("review", review_id),
            )
            if is_match and request.is_withdrawable:
                return {"review": review_id}
        raise Refusal(RefusalCode.NOTHING_TO_WITHDRAW, order=order.number)

    def get_note(self, card: Card, order: OrderSnapshot) -> str:
        return ""
