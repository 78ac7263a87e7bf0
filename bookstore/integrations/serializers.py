"""The request and response bodies of the shop API."""

from collections import Counter
from decimal import Decimal
from functools import partial
from itertools import islice
from typing import Any

from django.conf import settings
from rest_framework import serializers

from bookstore.core.api import BoundedListField
from bookstore.core.masking import mask_card_numbers
from bookstore.integrations import updates
from bookstore.models import Order, OrderLine, Refund

STATUS_HELP = f"{', '.join(updates.STATUSES)}. Anything else is never cancellable."
AmountField = partial(serializers.DecimalField, 12, 2, min_value=Decimal(0))
OptionalAmountField = partial(AmountField, allow_null=True, default=None)
TextField = partial(serializers.CharField, default="", allow_blank=True)


class TimestampField(serializers.DateTimeField):
    def to_internal_value(self, value: Any) -> Any:
        try:
            return updates.check_year(super().to_internal_value(value))
        except ValueError as error:
            raise serializers.ValidationError(str(error)) from None


OptionalTimestampField = partial(TimestampField, allow_null=True, default=None)
QuantityField = partial(serializers.IntegerField, min_value=1, max_value=updates.MAX_QUANTITY)


class HttpsUrlField(serializers.CharField):
    def __init__(self, **options: Any) -> None:
        super().__init__(default="", allow_blank=True, max_length=updates.MAX_URL_LENGTH, **options)

    def to_internal_value(self, data: Any) -> str:
        try:
            return updates.parse_https_url(super().to_internal_value(data))
        except ValueError as error:
            raise serializers.ValidationError(str(error)) from None


class StrictSerializer(serializers.Serializer[Any]):
    """Rejects unknown fields: ignoring a misspelt `refunded` would refund that amount twice."""

    def to_internal_value(self, data: Any) -> Any:
        values = super().to_internal_value(data)
        if unknown := list(islice((name for name in data if name not in self.fields), 10)):
            errors = {ascii(name)[1:-1][:40]: ["Unknown field."] for name in unknown}
            raise serializers.ValidationError(errors)
        return values

    def parse(self) -> dict[str, Any]:
        self.is_valid(raise_exception=True)
        return dict(self.validated_data)


class LineUpdateSerializer(StrictSerializer):
    title = serializers.CharField(max_length=300)
    quantity = QuantityField(default=1)
    unit_price = OptionalAmountField(help_text="After discounts, with tax.")
    total = OptionalAmountField(help_text="For all copies. Overrides unit_price.")
    sku = TextField(max_length=100, help_text="Identifies the line across updates.")
    author = TextField(max_length=300)
    type = serializers.ChoiceField(
        OrderLine.Type.values, required=False, help_text="For a new line, physical by default."
    )
    release_date = serializers.DateField(allow_null=True, default=None)
    refunded_quantity = QuantityField(
        min_value=0, allow_null=True, default=None, help_text="Our refunds included."
    )

    class Meta:
        ref_name = "Book"

    def validate(self, line: dict[str, Any]) -> dict[str, Any]:
        unit_price = line.pop("unit_price")
        if line["total"] is None and unit_price is not None:
            line["total"] = unit_price * line["quantity"]
        if (line["total"] or 0) >= updates.MAX_AMOUNT:
            raise serializers.ValidationError({"unit_price": ["The line's total is too large."]})
        if (line["refunded_quantity"] or 0) > line["quantity"]:
            raise serializers.ValidationError({"refunded_quantity": ["This exceeds quantity."]})
        if line["release_date"] and line["release_date"].year >= 2200:
            raise serializers.ValidationError({"release_date": ["The year must be before 2200."]})
        return line


class ShipmentLineSerializer(StrictSerializer):
    index = serializers.IntegerField(
        min_value=0, max_value=updates.MAX_LINES - 1, help_text="In the order's lines, from 0."
    )
    quantity = QuantityField()


class ShipmentUpdateSerializer(StrictSerializer):
    carrier = TextField(max_length=100)
    tracking_number = TextField(max_length=200)
    tracking_url = HttpsUrlField()
    shipped_at = OptionalTimestampField()
    expected_at = OptionalTimestampField()
    delivered_at = OptionalTimestampField()
    lines = BoundedListField(
        child=ShipmentLineSerializer(),
        required=False,
        allow_empty=False,
        max_length=updates.MAX_LINES,
        help_text="If absent, every copy.",
    )

    def validate(self, shipment: dict[str, Any]) -> updates.ShipmentUpdate:
        if lines := shipment.get("lines"):
            counts = {line["index"]: line["quantity"] for line in lines}
            if len(counts) < len(lines):
                raise serializers.ValidationError({"lines": ["An index appears twice."]})
            shipment["lines"] = tuple(counts.items())
        return updates.ShipmentUpdate(**shipment)


class ShippingAddressSerializer(StrictSerializer):
    def get_fields(self) -> dict[str, Any]:
        return {
            name: TextField(max_length=length) for name, length in updates.ADDRESS_LENGTHS.items()
        }


class OrderUpdateSerializer(StrictSerializer):
    email = serializers.EmailField(max_length=254)
    name = TextField(max_length=300)
    status = TextField(max_length=100, help_text=STATUS_HELP)
    currency = TextField(max_length=3, help_text="By default, the shop's.")
    total = AmountField()
    shipping_total = OptionalAmountField(help_text="Part of total, with tax.")
    paid = OptionalAmountField(help_text="Before any refund.")
    refunded = OptionalAmountField(help_text="In all, our refunds included.")
    placed_at = TimestampField()
    delivered_at = OptionalTimestampField()
    updated_at = OptionalTimestampField(help_text="Lets us tell late news.")
    tracking = TextField(max_length=200)
    address = ShippingAddressSerializer(required=False)
    lines = BoundedListField(
        child=LineUpdateSerializer(), required=False, max_length=updates.MAX_LINES
    )
    invoice_url = HttpsUrlField()
    shipments = BoundedListField(
        child=ShipmentUpdateSerializer(),
        required=False,
        max_length=updates.MAX_SHIPMENTS,
        help_text="All of the order's parcels. Copies in none of them are unshipped.",
    )

    class Meta:
        ref_name = "News"

    def validate_currency(self, text: str) -> str:
        try:
            return updates.parse_currency_code(text) if text else str(settings.POLICY.currency)
        except ValueError as error:
            raise serializers.ValidationError(str(error)) from None

    def validate(self, order: dict[str, Any]) -> dict[str, Any]:
        quantities = [line["quantity"] for line in order.get("lines", [])]
        if error := _find_shipment_error(order.get("shipments", []), quantities):
            raise serializers.ValidationError({"shipments": [error]})
        return order

    def build_update(self, number: str) -> updates.OrderUpdate:
        data = self.parse()
        address = data.pop("address", {})
        data |= {
            "email": data["email"].lower(),
            "status": updates.STATUS_ALIASES.get(data["status"].lower(), "unknown"),
            "address": address if address.get("street") else {},
            "lines": [updates.LineUpdate(**line) for line in data.pop("lines", [])],
        }
        return updates.OrderUpdate(number=number, **data)


def _find_shipment_error(shipments: list[updates.ShipmentUpdate], quantities: list[int]) -> str:
    shipped = Counter[int]()
    for shipment_index, shipment in enumerate(shipments):
        name = f"shipments[{shipment_index}]"
        if shipment.lines is None and len(shipments) > 1:
            return f"{name} has no lines, which means every copy, so it overlaps the others."
        for index, count in shipment.lines or ():
            if index >= len(quantities):
                return f"{name} has index {index}, but the length of lines is {len(quantities)}."
            shipped[index] += count
            if shipped[index] > quantities[index]:
                return (
                    f"With {name}, {shipped[index]} copies of lines[{index}] have shipped, "
                    f"but its quantity is {quantities[index]}."
                )
    return ""


class UpsertResultSerializer(serializers.Serializer[Any]):
    number = serializers.CharField()
    outcome = serializers.ChoiceField(["created", "updated", "unchanged", "erased"])
    status = serializers.ChoiceField(Order.Status.values, allow_null=True, help_text="Ours, now.")
    new_conflict = serializers.BooleanField()

    class Meta:
        ref_name = "Taken"


class PaidSerializer(StrictSerializer):
    reference = TextField(max_length=200, help_text="The shop's own, for the payment.")
    amount = OptionalAmountField(help_text="If given, it must be the refund's.")


class FailedSerializer(StrictSerializer):
    reason = TextField(max_length=200, help_text="For support. The customer does not see it.")

    def validate_reason(self, reason: str) -> str:
        return mask_card_numbers(reason)


class RefundSerializer(serializers.ModelSerializer[Refund]):
    order = serializers.CharField(source="order.number")

    class Meta:
        model = Refund
        fields = ["order", "status", "amount", "currency"]
        ref_name = "ShopRefund"
