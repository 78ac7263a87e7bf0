from typing import Any

from django.conf import settings
from django.utils import timezone
from django.utils.translation import gettext_lazy as _
from django.utils.translation import pgettext_lazy

from assistant.cards.kinds import CardKind
from bookstore.core.action_kinds import ActionKind
from bookstore.core.review_reasons import ReviewReason
from bookstore.models import Conflict
from bookstore.orders.policy import Offer, get_order_warnings
from bookstore.orders.snapshots import CustomerSnapshot, OrderSnapshot


class CancellationKind(CardKind):
    code = ActionKind.CANCELLATION
    tool = "preview_cancellation"
    has_exact_amount = is_whole_order_only = True
    conflict_kind = Conflict.Kind.SHIPPED

    button_label = pgettext_lazy("an order", "Cancel")
    offered_messages = {
        "self_service": _(
            "You can cancel %(orders)s yourself. "
            "Nothing changes until you press the button on a card."
        ),
        "review": _(
            "Cancelling %(orders)s needs approval from support. "
            "Press “Send to support” to ask for it."
        ),
    }
    which_order_message = _("Which order would you like to cancel?")
    nothing_eligible_message = _(
        "I found no order like that to cancel. An order can be cancelled until it ships."
    )
    approved_message = _("Order %(number)s is cancelled.")

    def get_offer(self, order: OrderSnapshot, customer: CustomerSnapshot) -> Offer:
        daily_total = customer.self_served_today
        return settings.POLICY.get_cancellation_offer(order, daily_total, timezone.now())

    def get_warnings(self, order: OrderSnapshot) -> list[str]:
        return get_order_warnings(order)

    def get_reason_messages(self, order: OrderSnapshot) -> dict[ReviewReason, Any]:
        message = _(
            "With this order's earlier refunds this is over %(limit)s, "
            "so support has to approve it."
        )
        return {ReviewReason.OVER_LIMIT: message} if order.refunded else {}
