from django.conf import settings
from django.db.models import QuerySet
from django.utils.translation import gettext_lazy as _
from rest_framework import permissions
from rest_framework.authentication import SessionAuthentication
from rest_framework.request import Request

from bookstore.accounts.guests import enforce_guest_limits
from bookstore.core.prepared import PreparedQuery
from bookstore.models import Customer


@PreparedQuery
def _fetch_customer_id(user_id: int) -> QuerySet[Customer, int]:
    return Customer.objects.filter(pk=user_id, erased_at=None).values_list("pk", flat=True)


class IsCustomer(permissions.BasePermission):
    message = _("Only a customer's account can do this.")
    code = "not_a_customer"

    def has_permission(self, request: Request, view: object) -> bool:
        return request.user.is_authenticated and bool(_fetch_customer_id(request.user.pk))


class IsCustomerOrVisitor(IsCustomer):
    """Also admits an anonymous client that has loaded a page, and so has the CSRF cookie."""

    def has_permission(self, request: Request, view: object) -> bool:
        if request.user.is_authenticated or settings.CSRF_COOKIE_NAME not in request.COOKIES:
            return super().has_permission(request, view)
        # SessionAuthentication checks CSRF only for a signed-in user.
        SessionAuthentication().enforce_csrf(request)
        if request.method not in permissions.SAFE_METHODS:
            enforce_guest_limits(request, "requests")
        return True
