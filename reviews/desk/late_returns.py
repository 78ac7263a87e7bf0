"""The start page of a return after the return window, which only support can open."""

from collections.abc import Mapping
from typing import Any

from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from assistant.cards.forms import CopiesForm, NoteField
from assistant.cards.handlers import Action, CardHandler
from assistant.cards.handlers.book_return import ReturnHandler
from assistant.cards.kinds.book_return import ReturnKind
from bookstore.models import Order
from bookstore.orders.policy import Offer
from bookstore.orders.return_policy import (
    get_arrived_copies,
    get_late_return_offer,
    get_returnable_copies,
)
from bookstore.orders.selectors import load_order_snapshot
from bookstore.orders.services.base import ChangeResult
from bookstore.orders.services.returns import request_late_return
from bookstore.orders.snapshots import CustomerSnapshot, OrderSnapshot


class LateReturnForm(CopiesForm):
    note = NoteField(_("Why it is accepted late"))


class LateReturnHandler(ReturnHandler):
    start_title = _("Start a late return of order %(order)s")

    def execute(self, action: Action) -> ChangeResult:
        return request_late_return(
            order=action.order,
            copies=action.input["copies"],
            note=action.input["note"],
            actor=action.actor,
            origin=action.origin,
        )

    def build_staff_form(self, order: Order, **options: Any) -> CopiesForm:
        snapshot = load_order_snapshot(order)
        counts = get_arrived_copies(snapshot, timezone.now())
        books = [(line, counts[line.id]) for line in snapshot.lines if line.id in counts]
        return LateReturnForm(books=books, **options)


class LateReturnKind(ReturnKind):
    def get_selection_offer(
        self, order: OrderSnapshot, customer: CustomerSnapshot, selected: Mapping[int, int]
    ) -> Offer:
        return get_late_return_offer(order, timezone.now())


def offers_late_return(handler: CardHandler, order: OrderSnapshot) -> bool:
    """Whether the start page of `handler` links to this one."""
    now = timezone.now()
    has_late_copies = get_arrived_copies(order, now) != get_returnable_copies(order, now)
    return type(handler) is ReturnHandler and has_late_copies
