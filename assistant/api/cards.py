from copy import deepcopy
from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from django.utils.translation import gettext as _
from drf_spectacular.utils import extend_schema, extend_schema_field, extend_schema_serializer
from rest_framework import serializers
from rest_framework.mixins import ListModelMixin
from rest_framework.request import Request
from rest_framework.response import Response

from assistant.api.view import REFUSALS, CustomerView
from assistant.cards.buttons import dismiss_card, offer_card, renew_card
from assistant.cards.confirm import confirm_card
from assistant.cards.current import get_open_cards, refresh_cards
from assistant.cards.forms import NOTE_MAX_LENGTH
from assistant.cards.handlers import get_handlers
from assistant.cards.kinds import get_kind
from assistant.cards.terms import SelectedBook, build_terms, get_selected_books, load_card_orders
from assistant.models import Card
from audit.codes import AuditResult
from bookstore.core.action_kinds import ORDER_KIND_CHOICES, ActionKind
from bookstore.core.api import BoundedListField
from bookstore.integrations.updates import MAX_LINES
from bookstore.models import OrderLine, Refund

HANDLERS = get_handlers().values()
OUTCOMES = [*(code for handler in HANDLERS for code in handler.outcomes), AuditResult.DISMISSED]


class CardBookSerializer(serializers.ModelSerializer[OrderLine]):
    line = serializers.IntegerField(source="id")

    class Meta:
        model = OrderLine
        fields = ["line", "title", "quantity", "returned"]


class SelectedBookSerializer(serializers.Serializer[SelectedBook]):
    line = serializers.IntegerField()
    title = serializers.CharField()
    quantity = serializers.IntegerField()


class CardSerializer(serializers.ModelSerializer[Card]):
    order = serializers.CharField(source="order.number", allow_null=True)
    currency = serializers.CharField(source="order.currency", allow_null=True)
    books = CardBookSerializer(source="order.lines", many=True, allow_null=True)
    selected = serializers.SerializerMethodField(help_text="The copies it acts on or preselects.")
    route = serializers.ChoiceField(Refund.Route.choices)
    state = serializers.ChoiceField([*Card.Status.values, "expired"])
    amount = serializers.SerializerMethodField(help_text="Null once a card has lapsed.")
    notices = serializers.SerializerMethodField(help_text="Show these before confirming.")

    class Meta:
        model = Card
        fields = [
            *("id", "kind", "order", "books", "selected", "amount", "currency"),
            *("route", "review_reason", "state", "expires_at", "notices"),
        ]

    @extend_schema_field(serializers.DecimalField(12, 2, allow_null=True))
    def get_amount(self, card: Card) -> str | None:
        # Only these have been checked against the order.
        return f"{card.amount:.2f}" if card.state in ("open", "confirmed") else None

    @extend_schema_field(SelectedBookSerializer(many=True))
    def get_selected(self, card: Card) -> list[dict[str, Any]]:
        return [book._asdict() for book in get_selected_books(card)]

    def get_notices(self, card: Card) -> list[str]:
        if card.state != "open":
            return []
        # The context is shared by all cards of a response, so their orders are read once.
        context: Any = self.context
        if "orders" not in context:
            context["orders"] = load_card_orders(list(get_open_cards(card.customer_id)))
        return build_terms(card, context["orders"].get(card.order_id)).sentences


class ReturnedBookSerializer(serializers.Serializer[Any]):
    line = serializers.IntegerField()
    quantity = serializers.IntegerField(min_value=0)


class BooksField(BoundedListField):
    child = ReturnedBookSerializer()

    def __init__(self, **options: Any) -> None:
        super().__init__(max_length=MAX_LINES, required=False, **options)


class NewCardSerializer(serializers.Serializer[Any]):
    order = serializers.CharField(max_length=32)
    kind = serializers.ChoiceField(ORDER_KIND_CHOICES, default=ActionKind.CANCELLATION)
    books = BooksField(help_text="The copies to cancel, or to preselect.")

    def validate(self, data: dict[str, Any]) -> dict[str, Any]:
        books = data.get("books", [])
        data["selected"] = {book["line"]: book["quantity"] for book in books}
        if len(data["selected"]) < len(books):
            raise serializers.ValidationError({"books": _("List each line only once.")})
        if get_kind(data["kind"]).requires_selection and not any(data["selected"].values()):
            raise serializers.ValidationError({"books": _("Choose at least one book.")})
        return data


@extend_schema_serializer(component_name="Filled")
class CardInputSerializer(serializers.Serializer[Any]):
    books = BooksField(help_text="For a return card.")
    note = serializers.CharField(max_length=NOTE_MAX_LENGTH, required=False, allow_blank=True)

    def get_fields(self) -> dict[str, Any]:
        fields = {name: field for each in HANDLERS for name, field in each.api_fields.items()}
        return {**deepcopy(fields), **super().get_fields()}


class OutcomeSerializer(serializers.Serializer[Any]):
    outcome = serializers.ChoiceField([*dict.fromkeys(map(str, OUTCOMES))])


class Cards(ListModelMixin, CustomerView):
    serializer_class = CardSerializer
    queryset = Card.objects.none()

    def get_queryset(self) -> QuerySet[Card]:
        return get_open_cards(self.customer_id).prefetch_related("order__lines")

    @extend_schema(responses={200: CardSerializer(many=True), **REFUSALS})
    def get(self, request: Request) -> Response:
        """The cards that are waiting for a click."""
        refresh_cards(self.customer_id)
        return self.list(request)

    @extend_schema(request=NewCardSerializer, responses={201: CardSerializer, **REFUSALS})
    def post(self, request: Request) -> Response:
        """Make a card with no model involved, as the buttons on "My orders" do."""
        data = self.validate_body(NewCardSerializer)
        card = offer_card(
            customer_id=self.customer_id,
            number=data["order"],
            kind=data["kind"],
            selected=data["selected"],
        )
        return Response(CardSerializer(card).data, 201)


class Confirm(CustomerView):
    @extend_schema(request=CardInputSerializer, responses={200: OutcomeSerializer, **REFUSALS})
    def post(self, request: Request, id: UUID) -> Response:
        """Do what the card shows. A card that is used, expired or replaced gets a 409."""
        data = self.validate_body(CardInputSerializer)
        data["copies"] = {book["line"]: book["quantity"] for book in data.get("books", [])}
        outcome = confirm_card(customer_id=self.customer_id, card_id=id, card_input=data)
        return Response({"outcome": outcome})


class Dismiss(CustomerView):
    @extend_schema(request=None, responses={200: OutcomeSerializer, **REFUSALS})
    def post(self, request: Request, id: UUID) -> Response:
        dismiss_card(customer_id=self.customer_id, card_id=id)
        return Response({"outcome": AuditResult.DISMISSED})


class Renew(CustomerView):
    @extend_schema(request=None, responses={201: CardSerializer, **REFUSALS})
    def post(self, request: Request, id: UUID) -> Response:
        """Close the card and issue another from today's facts."""
        card = renew_card(customer_id=self.customer_id, card_id=id)
        return Response(CardSerializer(card).data, 201)
