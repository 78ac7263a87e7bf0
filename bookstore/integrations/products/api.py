"""The shop API's endpoint for products."""

from collections.abc import Callable
from typing import Any

from django.db import OperationalError, connection
from drf_spectacular.utils import extend_schema
from psycopg.errors import LockNotAvailable
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from audit.codes import AuditAction
from audit.writer import SHOP, Entry
from bookstore.core.api import ErrorSerializer
from bookstore.core.errors import audit_change
from bookstore.integrations.api import ERROR_RESPONSES, ImportRunning, ShopView
from bookstore.integrations.products import fields
from bookstore.integrations.products.upsert import upsert_products
from bookstore.integrations.serializers import AmountField, StrictSerializer
from bookstore.integrations.updates import parse_currency_code


class ParsedField(serializers.CharField):
    """An optional text that `parser` normalizes, or rejects with ValueError."""

    def __init__(self, parser: Callable[[str], str], **options: Any) -> None:
        super().__init__(required=False, **options)
        self.parser = parser

    def to_internal_value(self, data: Any) -> str:
        try:
            return self.parser(super().to_internal_value(data))
        except ValueError as error:
            raise serializers.ValidationError(str(error)) from None


class ProductUpdateSerializer(StrictSerializer):
    title = serializers.CharField(max_length=300)
    author = serializers.CharField(max_length=300, required=False, allow_blank=True)
    isbn = ParsedField(fields.parse_isbn, allow_blank=True, help_text="If it is not the SKU.")
    price = AmountField(required=False, allow_null=True)
    currency = ParsedField(parse_currency_code, help_text="By default, the shop's.")
    stock = serializers.IntegerField(
        min_value=-fields.MAX_STOCK, max_value=fields.MAX_STOCK, required=False, allow_null=True
    )
    release_date = serializers.DateField(required=False, allow_null=True)
    url = ParsedField(fields.parse_product_url, allow_blank=True, help_text="https only.")
    description = serializers.CharField(
        max_length=fields.MAX_DESCRIPTION_LENGTH, required=False, allow_blank=True
    )


class ProductResultSerializer(serializers.Serializer[Any]):
    sku = serializers.CharField()
    outcome = serializers.CharField(help_text="created, updated or unchanged.")


class ProductUpsert(ShopView):
    @extend_schema(
        request=ProductUpdateSerializer,
        responses=dict.fromkeys((200, 201), ProductResultSerializer)
        | {503: ErrorSerializer}
        | ERROR_RESPONSES,
    )
    def put(self, request: Request, sku: str) -> Response:
        """Create or update a product. Safe to repeat. An omitted field keeps its stored value."""
        try:
            sku = fields.parse_sku(sku)
        except ValueError as error:
            raise serializers.ValidationError({"sku": [str(error)]}) from None
        update = ProductUpdateSerializer(data=request.data).parse() | {"sku": sku}
        with audit_change(Entry(SHOP, AuditAction.UPSERT_PRODUCT, {"sku": sku})) as entry:
            with connection.cursor() as cursor:
                # Requests that waited behind an import would exhaust the connection pool.
                cursor.execute("SET LOCAL lock_timeout = '2s'")
            try:
                (entry.result,) = upsert_products([update])
            except OperationalError as error:
                if isinstance(error.__cause__, LockNotAvailable):
                    raise ImportRunning from None
                raise
        body = {"sku": sku, "outcome": entry.result}
        return Response(body, 201 if entry.result == "created" else 200)
