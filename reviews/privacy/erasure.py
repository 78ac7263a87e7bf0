"""Erasure of one customer's data. The request is deferred while it has blockers."""

from django.contrib.auth.hashers import make_password
from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from audit.codes import AuditAction, AuditResult
from audit.writer import SYSTEM, Actor, Entry, write_entry
from bookstore.accounts.customers import hash_email
from bookstore.core.errors import Refusal, RefusalCode, audit_change
from bookstore.core.locks import lock_customer, lock_intake
from bookstore.core.pubsub import publish_update
from bookstore.models import (
    Conflict,
    Customer,
    ErasedCustomer,
    OrderImport,
    Refund,
    Review,
    ShopEvent,
)
from bookstore.outbox.mail import erase_mail
from reviews.privacy.data_inventory import PERSONAL_DATA

OPEN_REFUND_STATUSES = ("awaiting_review", "due", "held", "failed")


def find_erasure_blockers(customer_id: int) -> list[str]:
    """Describe the open items that still need the customer's name or address."""
    owned = {"order__customer": customer_id}
    open_items = {
        "an unpaid refund": Refund.objects.filter(
            status__in=OPEN_REFUND_STATUSES, customer=customer_id
        ),
        "an undecided request": Review.objects.filter(
            status__in=Review.UNDECIDED, customer=customer_id
        ),
        "an open conflict": Conflict.objects.filter(resolved_at=None, **owned),
        "a new address that the shop has not taken over": ShopEvent.objects.filter(
            kind=ShopEvent.Kind.ADDRESS_CHANGED, status__in=ShopEvent.UNFINISHED, **owned
        ),
        "a replacement that the shop has not sent": ShopEvent.objects.filter(
            kind=ShopEvent.Kind.REPLACEMENT_DUE, status__in=ShopEvent.UNFINISHED, **owned
        ),
    }
    blockers = [
        f"{description}, on order {number}"
        for description, rows in open_items.items()
        for number in rows.values_list("order__number", flat=True)
    ]
    # Erasure drops every uploaded file.
    if OrderImport.objects.filter(status__in=["queued", "running"]).exists():
        blockers.append("an uploaded file that is being imported")
    return blockers


def erase_customer(*, customer_id: int, actor: Actor) -> list[str]:
    """Erase the customer and return [], or store the request and return its blockers."""
    with audit_change(Entry(actor, AuditAction.ERASE_CUSTOMER, customer_id=customer_id)) as entry:
        customer = _lock_and_load_customer(customer_id)
        if customer.user.is_staff or customer.user.is_superuser:
            raise Refusal(RefusalCode.STAFF_ACCOUNT)
        if blockers := find_erasure_blockers(customer_id):
            customer.erasure_requested_at = customer.erasure_requested_at or timezone.now()
            customer.save(update_fields=["erasure_requested_at"])
            entry.result, entry.arguments["open"] = AuditResult.WAITING, len(blockers)
        else:
            _erase_data(customer)
            entry.result = AuditResult.ERASED
        return blockers


def withdraw_erasure(*, customer_id: int, actor: Actor) -> None:
    with audit_change(Entry(actor, AuditAction.WITHDRAW_ERASURE, customer_id=customer_id)) as entry:
        entry.result = AuditResult.WITHDRAWN
        lock_customer(customer_id)
        waiting = Customer.objects.filter(pk=customer_id, erasure_requested_at__isnull=False)
        if not waiting.update(erasure_requested_at=None):
            raise Refusal(RefusalCode.NO_ERASURE_WAITING)


def finish_erasures() -> None:
    waiting = Customer.objects.filter(
        erasure_requested_at__isnull=False, user__is_staff=False, user__is_superuser=False
    )
    for customer_id in waiting.values_list("pk", flat=True):
        # Requests are usually still blocked, and this check needs no lock.
        if find_erasure_blockers(customer_id):
            continue
        with transaction.atomic():
            customer = _lock_and_load_customer(customer_id)
            if customer.erasure_requested_at and not find_erasure_blockers(customer_id):
                _erase_data(customer)
                action, result = AuditAction.ERASE_CUSTOMER, AuditResult.ERASED
                write_entry(Entry(SYSTEM, action, customer_id=customer_id, result=result))


def _lock_and_load_customer(customer_id: int) -> Customer:
    # The intake lock stops a concurrent import from adding an order with the customer's address.
    lock_intake()
    lock_customer(customer_id)
    return Customer.objects.select_related("user").get(pk=customer_id)


def _erase_data(customer: Customer) -> None:
    if email := customer.user.email:
        ErasedCustomer.objects.update_or_create(
            pk=hash_email(email), defaults={"customer": customer}
        )
    for table in PERSONAL_DATA:
        if table.delete:
            table.get_rows(customer.pk).delete()
        elif table.cleared:
            rows = table.get_rows(customer.pk)
            blank = rows.model()
            rows.update(**{name: getattr(blank, name) for name in table.cleared})
    # No real username has a #, and this is how the trail shows a deleted account.
    User.objects.filter(pk=customer.pk).update(
        username=f"#{customer.pk}", password=make_password(None), is_active=False
    )
    Customer.objects.filter(pk=customer.pk, erased_at=None).update(erased_at=timezone.now())
    OrderImport.objects.exclude(Q(upload=None) & Q(problems=[])).update(upload=None, problems=[])
    # Last, because a rollback cannot restore files.
    erase_mail(customer.pk)
    publish_update(customer.pk)
