"""Finds customer accounts. An erased customer is identified by a keyed hash of the email."""

from collections.abc import Iterable

from django.conf import settings
from django.contrib.auth.backends import BaseBackend
from django.contrib.auth.models import User
from django.db.models import QuerySet, Value
from django.db.models.functions import Lower
from django.utils.crypto import salted_hmac

from bookstore.models import Customer, ErasedCustomer


def hash_email(email: str) -> str:
    # Keyed with AUDIT_KEY, which unlike SECRET_KEY is never rotated.
    address = email.strip().lower()
    return salted_hmac("erased", address, settings.AUDIT_KEY, algorithm="sha256").hexdigest()


def find_erased_customers(emails: Iterable[str]) -> dict[str, Customer]:
    """Map each erased address in `emails` to the customer last erased under it."""
    if not ErasedCustomer.objects.exists():
        return {}
    digests = {email: hash_email(email) for email in emails}
    erased = ErasedCustomer.objects.filter(pk__in=digests.values())
    customers = {row.email_digest: row.customer for row in erased.select_related("customer")}
    return {email: customers[digest] for email, digest in digests.items() if digest in customers}


# The accounts that a link or a connected app can open: customers', and never staff's.


def get_customer_users() -> QuerySet[User]:
    return User.objects.filter(
        is_active=True,
        is_staff=False,
        is_superuser=False,
        customer__is_guest=False,
        customer__erased_at=None,
    )


def find_customer_by_email(email: str) -> User | None:
    users = get_customer_users().alias(address=Lower("email")).filter(address=Lower(Value(email)))
    # Sorted in Python: ORDER BY id with LIMIT can make the planner skip the email index.
    return min(users, key=lambda user: user.pk, default=None)


class LinkBackend(BaseBackend):
    """Invalidates a magic-link session once its user is made staff.

    Sessions store this class's dotted path, so moving it needs a data migration.
    """

    def get_user(self, user_id: int) -> User | None:
        return get_customer_users().filter(pk=user_id).first()
