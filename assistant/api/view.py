from functools import cached_property
from typing import Any

from rest_framework.exceptions import NotAuthenticated
from rest_framework.generics import GenericAPIView
from rest_framework.permissions import SAFE_METHODS, BasePermission
from rest_framework.serializers import Serializer

from audit.writer import Actor
from bookstore.accounts.guests import get_guest_id
from bookstore.accounts.permissions import IsCustomer, IsCustomerOrVisitor
from bookstore.core.api import ErrorSerializer

# For the schema: every refusal has this one shape.
REFUSALS = dict.fromkeys((400, 403, 404, 409, 413, 415, 429), ErrorSerializer)
# Every other resource requires a signed-in customer.
GUEST_PATHS = ("/api/v1/conversations/", "/api/v1/turns/", "/api/v1/cards/")
# Matches no row, so a visitor who has not chatted yet gets empty lists.
NO_CUSTOMER_ID = 0


class CustomerView(GenericAPIView[Any]):
    """Takes the session cookie only, so that no bearer token can confirm a card."""

    def get_permissions(self) -> list[BasePermission]:
        # `request` is None while the schema is generated offline.
        allows_guests = self.request and self.request.path_info.startswith(GUEST_PATHS)
        return [IsCustomerOrVisitor() if allows_guests else IsCustomer()]

    @cached_property
    def customer_id(self) -> int:
        """The id of the signed-in customer, or of the session's guest."""
        if customer_id := self.request.user.pk or get_guest_id(self.request):
            return int(customer_id)
        if self.request.method in SAFE_METHODS and not self.kwargs:
            return NO_CUSTOMER_ID
        raise NotAuthenticated

    @property
    def actor(self) -> Actor:
        return Actor("customer", self.customer_id)

    def validate_body(self, serializer_class: type[Serializer[Any]]) -> dict[str, Any]:
        serializer = serializer_class(data=self.request.data)
        serializer.is_valid(raise_exception=True)
        return dict(serializer.validated_data)
