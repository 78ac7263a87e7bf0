"""Audits changes of accounts, by comparing their state before and after."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models.signals import post_save, pre_save

from audit.codes import AuditAction
from audit.writer import Actor, Entry, write_entry
from bookstore.accounts.two_factor import is_staff_account
from bookstore.models import Customer
from reviews.groups import diff_privileges, get_group_label, get_permission_names

FLAGS = {"is_active": "active", "is_staff": "staff", "is_superuser": "superuser"}
# An entry names these when they change, and never holds their values.
PERSONAL_FIELDS = ("username", "password", "email", "first_name", "last_name")


@dataclass(frozen=True)
class AccountState:
    """The defaults describe an account that does not exist yet."""

    is_staff: bool = False
    privileges: set[str] = field(default_factory=set)
    personal_values: dict[str, Any] = field(default_factory=dict)


def lock_account_state(user_id: int | None) -> AccountState:
    """Lock the account, so that a concurrent change is not attributed to this transaction."""
    user = User.objects.select_for_update(no_key=True).filter(pk=user_id or 0).first()
    if user is None:
        return AccountState()
    privileges = {label for name, label in FLAGS.items() if getattr(user, name)}
    privileges |= {f"group:{get_group_label(group)}" for group in user.groups.all()}
    privileges |= get_permission_names(user.user_permissions.all())
    personal_values = {name: getattr(user, name) for name in PERSONAL_FIELDS}
    return AccountState(is_staff_account(user), privileges, personal_values)


def write_account_entry(actor: Actor, user_id: int, before: AccountState) -> None:
    """Write nothing if the account is still as `before`."""
    after = lock_account_state(user_id)
    changes = diff_privileges(before.privileges, after.privileges)
    values = before.personal_values.items()
    if changed := [name for name, value in values if after.personal_values[name] != value]:
        changes["changed"] = changed
    if not changes:
        return
    if before.is_staff:
        action = AuditAction.CHANGE_STAFF
    else:
        action = AuditAction.CREATE_STAFF if after.is_staff else AuditAction.CHANGE_ACCOUNT
    entry = Entry(actor, action, {"account": user_id, **changes})
    if Customer.objects.filter(pk=user_id).exists():
        entry.customer_id = user_id
    write_entry(entry)


@contextmanager
def audit_account_change(actor: Actor, user_id: int) -> Iterator[None]:
    with transaction.atomic():
        before = lock_account_state(user_id)
        yield
        write_account_entry(actor, user_id, before)


@contextmanager
def audit_saved_accounts(actor: Actor) -> Iterator[None]:
    """For Django's own commands, which choose and save the account themselves."""
    states: dict[int | None, AccountState] = {}

    def load_state(instance: User, **_kwargs: Any) -> None:
        states[instance.pk] = lock_account_state(instance.pk)

    def write_change(instance: User, **_kwargs: Any) -> None:
        write_account_entry(actor, instance.pk, states.get(instance.pk, AccountState()))

    pre_save.connect(load_state, User)
    post_save.connect(write_change, User)
    try:
        with transaction.atomic():
            yield
    finally:
        pre_save.disconnect(load_state, User)
        post_save.disconnect(write_change, User)
