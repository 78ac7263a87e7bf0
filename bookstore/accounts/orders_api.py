"""The Orders API: read-only access to a customer's orders, by session cookie or bearer token."""

from dataclasses import asdict
from datetime import date
from typing import Any

from django.contrib.auth.models import User
from django.db.models import QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import authentication, exceptions, generics, serializers, views
from rest_framework.request import Request
from rest_framework.response import Response

from bookstore.accounts.bearers import ORDERS_API, READ, Bearer, get_bearer_token, resolve_bearer
from bookstore.accounts.snapshot_reader import SnapshotModel
from bookstore.core.api import ErrorSerializer
from bookstore.models import Order, OrderLine
from bookstore.orders.fulfilment import (
    estimate_unshipped_delivery,
    get_expected_delivery,
    is_overdue,
)
from bookstore.orders.notices import describe_order_notices
from bookstore.orders.selectors import load_customer_snapshot
from bookstore.orders.snapshots import OrderSnapshot, ShipmentSnapshot

ERROR_RESPONSES = dict.fromkeys((401, 403, 404), ErrorSerializer)


class BearerAuthentication(authentication.BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[User, Bearer] | None:
        if (token := get_bearer_token(request)) is None:
            return None
        bearer = resolve_bearer(token)
        if bearer is None or ORDERS_API not in bearer.audiences:
            message = _("The token is unknown, expired, revoked or meant for something else.")
            raise exceptions.AuthenticationFailed(message, "invalid_token")
        if READ not in bearer.scopes:
            message = _("The token does not allow reading orders.")
            raise exceptions.PermissionDenied(message, "insufficient_scope")
        return bearer.user, bearer

    def authenticate_header(self, request: Request) -> str:
        has_token = get_bearer_token(request)
        return 'Bearer error="invalid_token"' if has_token else f'Bearer scope="{READ}"'


class BearerScheme(OpenApiAuthenticationExtension):  # type: ignore[no-untyped-call]
    target_class = BearerAuthentication
    name = "customerToken"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}


class OrdersApiView(views.APIView):
    # The token comes first, so that an invalid one is rejected even with a valid cookie.
    authentication_classes = [BearerAuthentication, authentication.SessionAuthentication]


class CopyCountsSerializer(serializers.Serializer[Any]):
    """Each copy of a line is in exactly one of these counts."""

    unshipped = serializers.IntegerField()
    in_transit = serializers.IntegerField()
    delivered = serializers.IntegerField()
    cancelled = serializers.IntegerField()
    returned = serializers.IntegerField(help_text="In a return or a problem report, or refunded.")


class ParcelBookSerializer(serializers.Serializer[Any]):
    line = serializers.IntegerField()
    quantity = serializers.IntegerField()


class ParcelSerializer(serializers.Serializer[Any]):
    books = ParcelBookSerializer(many=True)
    carrier = serializers.CharField(allow_blank=True)
    tracking_number = serializers.CharField(allow_blank=True)
    tracking_url = serializers.CharField(allow_blank=True)
    shipped_at = serializers.DateTimeField(allow_null=True)
    delivered_at = serializers.DateTimeField(allow_null=True)
    is_delivered = serializers.BooleanField()
    expected_on = serializers.DateField(allow_null=True, help_text="Null once it is delivered.")
    is_estimate = serializers.BooleanField(help_text="The shop did not report `expected_on`.")
    is_overdue = serializers.BooleanField()


def _build_parcel_row(order: OrderSnapshot, shipment: ShipmentSnapshot) -> dict[str, Any]:
    now = timezone.now()
    expected = get_expected_delivery(order, shipment, now)
    row = asdict(shipment) | {
        "books": [{"line": line, "quantity": count} for line, count in shipment.copies.items()],
        "expected_on": None,
        "is_estimate": False,
        "is_overdue": is_overdue(order, shipment, now),
    }
    if shipment.is_delivered:
        return row | {"delivered_at": shipment.delivered_at or order.delivered_at}
    return row | {"expected_on": expected.day, "is_estimate": expected.is_estimate}


class OrderLineSerializer(serializers.ModelSerializer[OrderLine]):
    copies = serializers.SerializerMethodField()

    class Meta:
        model = OrderLine
        fields = [
            *("id", "title", "quantity", "unit_price", "returned"),
            *("sku", "author", "type", "release_date", "copies"),
        ]

    @extend_schema_field(CopyCountsSerializer(allow_null=True))
    def get_copies(self, line: OrderLine) -> Any:
        """Null if the shop removed `line` during this request."""
        lines = self.context["snapshots"][line.order_id].lines
        return next((CopyCountsSerializer(each).data for each in lines if each.id == line.id), None)


class OrderSerializer(serializers.ModelSerializer[Order]):
    """No address: the assistant's tokens can read this."""

    lines = OrderLineSerializer(many=True)
    shop_refunded = serializers.DecimalField(
        12, 2, source="refunded_elsewhere", help_text="Refunds that the shop recorded on its own."
    )
    notices = serializers.SerializerMethodField(help_text="Sentences for the customer.")
    shipments = serializers.SerializerMethodField()
    unshipped_expected_on = serializers.SerializerMethodField(help_text="Always an estimate.")

    class Meta:
        model = Order
        fields = [
            *("number", "status", "total", "currency", "paid"),
            *("placed_at", "delivered_at", "tracking", "lines", "shop_refunded", "notices"),
            *("shipments", "unshipped_expected_on", "invoice_url"),
        ]

    def get_notices(self, order: Order) -> list[str]:
        return describe_order_notices(order)

    @extend_schema_field(ParcelSerializer(many=True))
    def get_shipments(self, order: Order) -> Any:
        snapshot = self.context["snapshots"][order.pk]
        rows = [_build_parcel_row(snapshot, shipment) for shipment in snapshot.shipments]
        return ParcelSerializer(rows, many=True).data

    def get_unshipped_expected_on(self, order: Order) -> date | None:
        return estimate_unshipped_delivery(self.context["snapshots"][order.pk], timezone.now())


class CustomerOrdersView(OrdersApiView, generics.GenericAPIView[Order]):
    serializer_class = OrderSerializer
    queryset = Order.objects.prefetch_related("lines", "conflicts").order_by("-placed_at", "-id")

    def get_queryset(self) -> QuerySet[Order]:
        return super().get_queryset().filter(customer_id=self.request.user.pk)

    def get_serializer(self, *args: Any, **kwargs: Any) -> serializers.BaseSerializer[Order]:
        """Loads one snapshot for the whole page. Schema generation passes no instance."""
        if args:
            assert self.request.user.pk is not None
            numbers = [order.number for order in (args[0] if kwargs.get("many") else args[:1])]
            orders = load_customer_snapshot(self.request.user.pk, numbers).orders
            snapshots = {order.id: order for order in orders}
            kwargs["context"] = {**self.get_serializer_context(), "snapshots": snapshots}
        return super().get_serializer(*args, **kwargs)


@extend_schema(responses={200: OrderSerializer, **ERROR_RESPONSES})
class OrderList(CustomerOrdersView, generics.ListAPIView[Order]):
    """The customer's orders, newest first."""


@extend_schema(responses={200: OrderSerializer, **ERROR_RESPONSES})
class OrderDetail(CustomerOrdersView, generics.RetrieveAPIView[Order]):
    """One order. Someone else's is a 404, like a missing one."""

    lookup_field = "number"


class CustomerSnapshotView(OrdersApiView):
    @extend_schema(responses={200: SnapshotModel, **ERROR_RESPONSES})
    def get(self, request: Request) -> Response:
        """All that the assistant's tools may know of the customer, in one answer."""
        assert request.user.pk is not None
        snapshot = SnapshotModel(load_customer_snapshot(request.user.pk))
        return Response(snapshot.model_dump(mode="json"))
