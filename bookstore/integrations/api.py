"""The shop API, through which the shop sends orders and reports each refund's outcome."""

from typing import Any
from uuid import UUID

from django.conf import settings
from django.contrib.auth.models import AnonymousUser
from django.db import OperationalError, connection
from django.http import HttpRequest
from django.utils import timezone
from django.utils.crypto import constant_time_compare
from django.utils.translation import gettext_lazy as _
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from drf_spectacular.utils import extend_schema
from psycopg.errors import LockNotAvailable
from rest_framework import authentication, exceptions
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from audit.codes import AuditAction
from audit.writer import SHOP, Entry
from bookstore.core.api import ErrorSerializer
from bookstore.core.errors import Refusal, RefusalCode, audit_change
from bookstore.integrations import serializers
from bookstore.integrations.serializers import RefundSerializer, UpsertResultSerializer
from bookstore.integrations.updates import parse_order_number
from bookstore.integrations.upsert.batch import upsert_orders
from bookstore.integrations.upsert.merge import UpdateSource
from bookstore.models import ShopEvent
from bookstore.orders.services.payments import report_failed, report_paid

ERROR_RESPONSES = dict.fromkeys((400, 401, 404, 409, 413, 415), ErrorSerializer)
REFUND_RESPONSES = {200: RefundSerializer} | ERROR_RESPONSES


def has_shop_key(request: HttpRequest) -> bool:
    scheme, _space, key = request.META.get("HTTP_AUTHORIZATION", "").partition(" ")
    expected = settings.SHOP_API_KEY
    return bool(expected and scheme.lower() == "bearer" and constant_time_compare(key, expected))


class ShopKeyAuthentication(authentication.BaseAuthentication):
    """Accepts only SHOP_API_KEY: a customer's cookie or token is rejected."""

    def authenticate(self, request: Request) -> tuple[AnonymousUser, None]:
        if not has_shop_key(request):
            raise exceptions.AuthenticationFailed(_("Send the shop's key as a bearer token."))
        return AnonymousUser(), None

    def authenticate_header(self, request: Request) -> str:
        return 'Bearer realm="shop"'


class ShopKeyScheme(OpenApiAuthenticationExtension):  # type: ignore[no-untyped-call]
    target_class = ShopKeyAuthentication
    name = "shopKey"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer", "description": "BOOKSTORE_SHOP_API_KEY"}


class ImportRunning(exceptions.APIException):
    status_code = 503
    default_code = "import_running"
    default_detail = _("A file is being imported. Send this again shortly.")
    wait = 10


class ShopView(APIView):
    authentication_classes = [ShopKeyAuthentication]
    permission_classes = []


class OrderUpsert(ShopView):
    @extend_schema(
        request=serializers.OrderUpdateSerializer,
        responses={200: UpsertResultSerializer, 201: UpsertResultSerializer, 503: ErrorSerializer}
        | ERROR_RESPONSES,
    )
    def put(self, request: Request, number: str) -> Response:
        """Create or update an order. Safe to repeat. With updated_at, a late one undoes nothing."""
        try:
            number = parse_order_number(number)
        except ValueError as error:
            raise exceptions.ValidationError({"number": [str(error)]}) from None
        update = serializers.OrderUpdateSerializer(data=request.data).build_update(number)
        entry = Entry(SHOP, AuditAction.UPSERT_ORDER, {"order": number}, order=number)
        source = UpdateSource(timezone.now(), is_file=False)
        with audit_change(entry):
            with connection.cursor() as cursor:
                # Requests that waited behind an import would exhaust the connection pool.
                cursor.execute("SET LOCAL lock_timeout = '2s'")
            try:
                (plan,) = upsert_orders([update], source, SHOP)
            except OperationalError as error:
                if isinstance(error.__cause__, LockNotAvailable):
                    raise ImportRunning from None
                raise
            entry.result, entry.customer_id = plan.outcome, plan.order.get("customer_id")
            entry.arguments.update(status=update.status, changed=sorted(plan.changed))
            if plan.contradiction:
                entry.decision, entry.reason, entry.result = "denied", RefusalCode.CONTRADICTED, ""
        # Raised after the commit, which persists the doubt that sends the order to review.
        if plan.contradiction:
            field, message = plan.contradiction
            raise Refusal(RefusalCode.CONTRADICTED, errors={field: [message]})
        body = {
            "number": number,
            "outcome": plan.outcome,
            "status": plan.order.get("status"),
            "new_conflict": plan.conflict,
        }
        return Response(body, 201 if plan.outcome == "created" else 200)


class RefundPaid(ShopView):
    @extend_schema(request=serializers.PaidSerializer, responses=REFUND_RESPONSES)
    def post(self, request: Request, payment_id: UUID) -> Response:
        """The payment that a `refund.due` webhook asked for was made. Safe to repeat."""
        data = serializers.PaidSerializer(data=request.data).parse()
        refund = report_paid(request=_get_payment_request(payment_id), actor=SHOP, **data)
        return Response(RefundSerializer(refund).data)


class RefundFailed(ShopView):
    @extend_schema(request=serializers.FailedSerializer, responses=REFUND_RESPONSES)
    def post(self, request: Request, payment_id: UUID) -> Response:
        """The payment was not made, and never will be. Support can ask for a new one."""
        data = serializers.FailedSerializer(data=request.data).parse()
        refund = report_failed(request=_get_payment_request(payment_id), actor=SHOP, **data)
        return Response(RefundSerializer(refund).data)


def _get_payment_request(payment_id: UUID) -> ShopEvent:
    events = ShopEvent.objects.filter(payment_id=payment_id, kind=ShopEvent.Kind.REFUND_DUE)
    if not (event := events.select_related("order").last()):
        raise Refusal(RefusalCode.PAYMENT_NOT_FOUND)
    return event
