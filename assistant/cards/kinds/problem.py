from collections.abc import Mapping

from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from assistant.cards.kinds import CardKind
from bookstore.core.action_kinds import ActionKind
from bookstore.orders.policy import Offer, get_return_warnings
from bookstore.orders.problem_policy import get_claimable_copies, get_problem_offer
from bookstore.orders.snapshots import CustomerSnapshot, OrderSnapshot


class ProblemKind(CardKind):
    code = ActionKind.PROBLEM
    tool = "report_problem"
    shows_prices = True

    button_label = _("Report a problem")
    offered_messages = {
        "review": _(
            "I'm sorry about that. Say what is wrong with %(orders)s, choose a refund or a "
            "replacement, and send that to support."
        )
    }
    which_order_message = _("Which order has the problem?")
    nothing_eligible_message = _(
        "I found no order like that to report. "
        "A problem can be reported once a parcel has arrived or is overdue."
    )
    review_status_message = _("Order %(order)s, problem report: %(status)s.")

    def get_offer(self, order: OrderSnapshot, customer: CustomerSnapshot) -> Offer:
        return get_problem_offer(order, timezone.now())

    def get_selection_offer(
        self, order: OrderSnapshot, customer: CustomerSnapshot, selected: Mapping[int, int]
    ) -> Offer:
        return get_problem_offer(order, timezone.now(), selected)

    def get_eligible_copies(self, order: OrderSnapshot) -> dict[int, int]:
        return get_claimable_copies(order, timezone.now())

    def get_warnings(self, order: OrderSnapshot) -> list[str]:
        return get_return_warnings(order, self.get_eligible_copies(order))
