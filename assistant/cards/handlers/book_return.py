from typing import Any

from django import forms
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from assistant.cards.forms import NOTE_MAX_LENGTH, CopiesForm, Line, NoteField
from assistant.cards.handlers import Action, CardHandler
from audit.codes import AuditResult
from bookstore.core.action_kinds import ActionKind
from bookstore.core.masking import mask_card_numbers
from bookstore.core.money import format_money, price_copies, to_cents
from bookstore.models import Order
from bookstore.orders.policy import get_return_amount
from bookstore.orders.return_policy import get_arrived_copies, get_returnable_copies
from bookstore.orders.selectors import load_order_snapshot
from bookstore.orders.services.base import ChangeResult
from bookstore.orders.services.returns import request_return
from bookstore.orders.snapshots import OrderSnapshot


class ReturnForm(CopiesForm):
    field_prefix = "book"
    note = forms.CharField(
        label=_("Reason (optional)"),
        max_length=NOTE_MAX_LENGTH,
        required=False,
        widget=forms.Textarea({"rows": 2}),
    )

    def __init__(self, order: Order, **options: Any) -> None:
        self.currency, snapshot = order.currency, load_order_snapshot(order)
        counts = get_returnable_copies(snapshot, timezone.now())
        books = [(line, counts[line.id]) for line in snapshot.lines if line.id in counts]
        super().__init__(books=books, **options)
        # With these, cards.js updates the refund as the selection changes.
        max_cents = to_cents(get_return_amount(snapshot, counts))
        for line, _max_count, name in self.books:
            self.fields[name].widget.attrs |= {
                "data-line-cents": "" if line.total is None else str(to_cents(line.total)),
                "data-quantity": str(line.quantity),
                "data-start": str(line.returned),
                "data-max-cents": str(max_cents),
                "data-currency": order.currency,
            }

    def build_quantity_field(self, line: Line, max_count: int) -> forms.Field:
        price = self._describe_price(line, max_count)
        if max_count == 1:
            return forms.BooleanField(
                label=line.title, required=False, initial=len(self.books) == 1, help_text=price
            )
        field = super().build_quantity_field(line, max_count)
        field.required = False
        field.help_text = f"{price} · " * bool(price) + _("up to %(n)s") % {"n": max_count}
        return field

    def _describe_price(self, line: Line, count: int) -> str:
        """The price of one copy, or of `count` copies if theirs differ by a rounded cent."""
        if line.total is None:
            return ""
        first_price = price_copies(line.total, line.quantity, line.returned, 1)
        total = price_copies(line.total, line.quantity, line.returned, count)
        if first_price * count == total:
            return format_money(first_price, self.currency)
        amount = format_money(total, self.currency)
        return _("%(amount)s for %(count)s") % {"amount": amount, "count": count}


class StaffReturnForm(CopiesForm):
    note = NoteField(_("The customer's reason"))


class ReturnHandler(CardHandler):
    code = ActionKind.RETURN
    outcomes = (AuditResult.SENT_TO_REVIEW,)

    start_link_label = _("Start a return")
    start_copies_heading = _("Copies to return")
    start_title = _("Start a return of order %(order)s")

    def execute(self, action: Action) -> ChangeResult:
        copies = action.input.get("copies", {})
        note = mask_card_numbers(action.input.get("note", ""))
        return request_return(
            order=action.order, copies=copies, note=note, actor=action.actor, origin=action.origin
        )

    def build_form(self, order: Order, **options: Any) -> CopiesForm:
        return ReturnForm(order, **options)

    def build_staff_form(self, order: Order, **options: Any) -> CopiesForm:
        counts = get_returnable_copies(load_order_snapshot(order), timezone.now())
        books = [(line, counts[line.pk]) for line in order.lines.all() if line.pk in counts]
        return StaffReturnForm(books=books, **options)

    def can_staff_start(self, order: OrderSnapshot) -> bool:
        is_shipped = order.status in Order.SHIPPED_STATUSES
        return is_shipped and bool(get_arrived_copies(order, timezone.now()))
