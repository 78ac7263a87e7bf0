"""Staff permission checks. The services call them, so that no entry point can skip one."""

from django.contrib.auth.backends import ModelBackend
from django.contrib.auth.models import User
from django.db.models import QuerySet

from audit.writer import Actor
from bookstore.core.errors import Refusal, RefusalCode

ACT_FOR_CUSTOMER = "bookstore.act_for_customer"
DECIDE_REVIEW = "bookstore.decide_review"


def get_staff_with_permission(permission: str) -> QuerySet[User]:
    return ModelBackend().with_perm(permission).filter(is_staff=True)


def is_same_person(staff_id: int | None, customer_id: int) -> bool:
    """Staff who are also customers may have a second account with the same email."""
    if staff_id == customer_id:
        return True
    users = User.objects.filter(pk__in=[staff_id or 0, customer_id]).exclude(email="")
    addresses = [address.lower() for address in users.values_list("email", flat=True)]
    return len(addresses) == 2 and addresses[0] == addresses[1]


def require_support(
    actor: Actor, customer_id: int, permission: str, own: RefusalCode = RefusalCode.OWN_ORDER
) -> None:
    """Raise unless `actor` is staff, has `permission` and is not the customer."""
    staff = get_staff_with_permission(permission)
    if actor.source != "staff" or not staff.filter(pk=actor.user_id or 0).exists():
        raise Refusal(RefusalCode.NOT_SUPPORT)
    if is_same_person(actor.user_id, customer_id):
        raise Refusal(own)
