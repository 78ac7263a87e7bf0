from typing import Any

from django import forms
from django.utils.translation import gettext_lazy as _

from assistant.cards.forms import CopiesForm, Line
from assistant.cards.handlers import Action, CardHandler
from assistant.models import Card
from audit.codes import AuditResult
from bookstore.core.action_kinds import ActionKind
from bookstore.models import Order
from bookstore.orders.policy import get_cancellable_copies, is_whole_order
from bookstore.orders.selectors import load_order_snapshot
from bookstore.orders.services.base import ChangeResult
from bookstore.orders.services.item_cancellations import cancel_items
from bookstore.orders.snapshots import OrderSnapshot


class SelectionForm(CopiesForm):
    def build_quantity_field(self, line: Line, max_count: int) -> forms.Field:
        if max_count == 1:
            return forms.BooleanField(label=line.title, required=False)
        field = super().build_quantity_field(line, max_count)
        field.required, field.help_text = False, _("up to %(n)s") % {"n": max_count}
        return field


class ItemCancellationHandler(CardHandler):
    code = ActionKind.ITEM_CANCELLATION
    outcomes = (AuditResult.ITEMS_CANCELLED, AuditResult.SENT_TO_REVIEW)

    start_link_label = _("Cancel some books")
    start_button_label = _("Cancel these books")
    start_copies_heading = _("Copies to cancel")
    start_title = _("Cancel books from order %(order)s for the customer")
    start_success_message = _("The chosen books from order %(order)s are cancelled.")

    def execute(self, action: Action) -> ChangeResult:
        # A card acts on the copies that it shows. Only the desk sends them in a form.
        copies = action.selected if action.origin.card else action.input["copies"]
        return cancel_items(
            order=action.order,
            copies=copies,
            shown=action.shown,
            actor=action.actor,
            origin=action.origin,
        )

    def build_form(self, order: Order, **options: Any) -> CopiesForm:
        books = [] if options.get("selected") else _load_books(order)
        return SelectionForm(books=books, **options)

    def build_staff_form(self, order: Order, **options: Any) -> CopiesForm:
        return CopiesForm(books=_load_books(order), **options)

    def can_staff_start(self, order: OrderSnapshot) -> bool:
        is_active = order.status in (Order.Status.PROCESSING, Order.Status.SHIPPED)
        copies = get_cancellable_copies(order)
        is_last_copy = sum(copies.values()) == 1 and is_whole_order(order, copies)
        return is_active and bool(copies) and not is_last_copy

    def get_card_context(self, card: Card) -> dict[str, Any]:
        return {"needs_selection": not card.copies}


def _load_books(order: Order) -> list[tuple[Line, int]]:
    snapshot = load_order_snapshot(order)
    counts = get_cancellable_copies(snapshot)
    return [(line, counts[line.id]) for line in snapshot.lines if line.id in counts]
