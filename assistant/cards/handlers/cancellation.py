from django.utils.translation import gettext_lazy as _

from assistant.cards.handlers import Action, CardHandler
from audit.codes import AuditResult
from bookstore.core.action_kinds import ActionKind
from bookstore.models import Order
from bookstore.orders.services.base import ChangeResult
from bookstore.orders.services.cancellations import cancel_order
from bookstore.orders.snapshots import OrderSnapshot


class CancellationHandler(CardHandler):
    code = ActionKind.CANCELLATION
    outcomes = (AuditResult.CANCELLED, AuditResult.SENT_TO_REVIEW)

    start_link_label = _("Start a cancellation")
    start_button_label = _("Cancel order")
    start_title = _("Cancel order %(order)s for the customer")
    start_success_message = _("Order %(order)s is cancelled.")

    def execute(self, action: Action) -> ChangeResult:
        return cancel_order(
            order=action.order, shown=action.shown, actor=action.actor, origin=action.origin
        )

    def can_staff_start(self, order: OrderSnapshot) -> bool:
        return order.status == Order.Status.PROCESSING
