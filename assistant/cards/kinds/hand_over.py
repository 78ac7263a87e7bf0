from django.utils.translation import gettext_lazy as _

from assistant.cards.kinds import CardKind
from bookstore.core.action_kinds import ActionKind
from bookstore.orders.policy import ZERO, Offer
from bookstore.orders.snapshots import CustomerSnapshot, OrderSnapshot


class HandOverKind(CardKind):
    code = ActionKind.HAND_OVER
    tool = "ask_human"
    offered_messages = {"self_service": _("Press the button and I'll hand this chat to a person.")}

    def get_offer(self, order: OrderSnapshot, customer: CustomerSnapshot) -> Offer:
        return Offer(ZERO)
