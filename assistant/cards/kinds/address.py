from django.conf import settings
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from assistant.cards.kinds import CardKind
from assistant.models import Card
from bookstore.core.action_kinds import ActionKind
from bookstore.models import Conflict
from bookstore.orders.policy import Offer
from bookstore.orders.snapshots import CustomerSnapshot, OrderSnapshot

COUNTRY_RULE = _(
    "An address in another country is sent to support for approval instead, "
    "and the order is on hold until then."
)


class AddressKind(CardKind):
    code = ActionKind.ADDRESS
    tool = "change_address"
    conflict_kind = Conflict.Kind.ADDRESS_OVERTAKEN

    button_label = _("Change address")
    offered_messages = {
        "self_service": _("Enter the new address for %(orders)s on the card."),
        "review": _(
            "Enter the new address for %(orders)s on the card. Support checks it before it is used."
        ),
    }
    which_order_message = _("Which order should go to another address?")
    nothing_eligible_message = _(
        "I found no order like that to redirect. An address can be changed until the order ships."
    )
    review_status_message = _("Order %(order)s, address change: %(status)s.")

    def get_offer(self, order: OrderSnapshot, customer: CustomerSnapshot) -> Offer:
        return settings.POLICY.get_address_offer(order, timezone.now())

    def get_note(self, card: Card, order: OrderSnapshot) -> str:
        return "" if card.review_reason else str(COUNTRY_RULE)
