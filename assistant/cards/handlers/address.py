from typing import Any

from rest_framework import serializers

from assistant.cards.forms import CardInput, CopiesForm
from assistant.cards.handlers import Action, CardHandler
from assistant.models import Card
from audit.codes import AuditResult
from bookstore.core.action_kinds import ActionKind
from bookstore.core.api import BoundedDictField
from bookstore.core.errors import Refusal, RefusalCode
from bookstore.models import Order
from bookstore.orders.addresses import AddressForm, format_address
from bookstore.orders.services.addresses import change_address
from bookstore.orders.services.base import ChangeResult


class AddressCardForm(CopiesForm, AddressForm):
    def get_input(self) -> CardInput:
        # `validate_input` validates it, as for the JSON API, so that a refusal is audited.
        return {"address": self.data}


class AddressHandler(CardHandler):
    code = ActionKind.ADDRESS
    outcomes = (AuditResult.ADDRESS_CHANGED, AuditResult.SENT_TO_REVIEW)
    prefetch_lookups = ("order__address_changes",)
    api_fields = {
        "address": BoundedDictField(
            child=serializers.CharField(allow_blank=True),
            required=False,
            help_text="For an address card: name, street, city, postcode and country.",
        )
    }

    def execute(self, action: Action) -> ChangeResult:
        address, shown = _clean_address(action.input), action.shown
        return change_address(
            order=action.order,
            address=address,
            shown=shown,
            actor=action.actor,
            origin=action.origin,
        )

    def validate_input(self, card_input: CardInput) -> None:
        _clean_address(card_input)

    def build_form(self, order: Order, **options: Any) -> CopiesForm:
        initial = {name: order.address.get(name) for name in ("name", "country")}
        options.setdefault("initial", initial)
        return AddressCardForm(**options)

    def get_card_context(self, card: Card) -> dict[str, Any]:
        if card.order and card.status == Card.Status.CONFIRMED and not card.review:
            # The card's own change comes first, and the next one records the address it replaced.
            changes = sorted(card.order.address_changes.all(), key=lambda change: change.pk)
            changes = [change for change in changes if change.created_at >= card.created_at]
            if later := changes[1:]:
                return {"address": format_address(later[0].previous_address), "is_outdated": True}
        source = card.review or card.order
        return {"address": source and format_address(source.address)}


def _clean_address(card_input: CardInput) -> dict[str, str]:
    if not (form := AddressForm(card_input.get("address", {}))).is_valid():
        errors = {name: list(messages) for name, messages in form.errors.items()}
        raise Refusal(RefusalCode.INVALID_FORM, errors=errors)
    return form.cleaned_data
