"""The permissions of each staff group. Reapplied after each migrate, like the database grants."""

from typing import TYPE_CHECKING, Any

from django.apps import apps
from django.db import transaction

from audit.codes import AuditAction, AuditResult
from audit.writer import SYSTEM, Actor, Entry, write_entry

# The app's configuration imports this module before the models are loaded.
if TYPE_CHECKING:
    from django.contrib.auth.models import Group, Permission
    from django.db.models import QuerySet

GROUP_PERMISSIONS = {
    "Support": [
        "bookstore.view_review",
        "bookstore.decide_review",
        "bookstore.act_for_customer",
        "bookstore.view_order",
        "bookstore.view_refund",
        "bookstore.view_customer",
        "bookstore.view_mail",
        "bookstore.view_product",
        "bookstore.view_todo",
        "bookstore.view_shopevent",
        "bookstore.view_shopconnection",
        "bookstore.view_failedrefund",
        "bookstore.handle_shopevent",
        "bookstore.view_conflict",
        "bookstore.resolve_conflict",
        "assistant.view_conversation",
        "assistant.answer_conversation",
        "assistant.view_savedreply",
        "assistant.add_savedreply",
        "assistant.change_savedreply",
        "assistant.delete_savedreply",
    ],
    # Auditors trace payments, and need no access to chats or contact details.
    "Auditors": [
        "audit.view_auditentry",
        "bookstore.view_shopevent",
        "bookstore.view_conflict",
        "bookstore.view_review",
        "bookstore.view_order",
        "bookstore.view_refund",
        "reviews.view_day",
        "assistant.view_switch",
    ],
    # Operators manage the assistant, and make no decision about a customer.
    "Operators": [
        "reviews.view_day",
        "assistant.view_switch",
        "assistant.change_switch",
        "bookstore.view_shopconnection",
        "assistant.view_helparticle",
        "assistant.add_helparticle",
        "assistant.change_helparticle",
        "assistant.delete_helparticle",
    ],
}


@transaction.atomic
def set_up_groups(using: str, **_kwargs: Any) -> None:
    permissions = apps.get_model("auth.Permission").objects.using(using)
    rows = permissions.values_list("content_type__app_label", "codename", "pk")
    ids = {f"{app_label}.{codename}": pk for app_label, codename, pk in rows}
    for name, codenames in GROUP_PERMISSIONS.items():
        group, is_new = apps.get_model("auth.Group").objects.using(using).get_or_create(name=name)
        before = get_permission_names(group.permissions.all())
        # After a partial migrate, some permissions do not exist yet.
        group.permissions.set([ids[codename] for codename in codenames if codename in ids])
        changes = diff_privileges(before, get_permission_names(group.permissions.all()))
        if changes and not is_new:
            write_group_entry(SYSTEM, group, AuditResult.UPDATED, changes)


def get_group_label(group: Group) -> str:
    """The name of any other group is free text, which the audit trail must not hold."""
    return group.name if group.name in GROUP_PERMISSIONS else f"#{group.pk}"


def get_permission_names(permissions: QuerySet[Permission]) -> set[str]:
    return set(map(".".join, permissions.values_list("content_type__app_label", "codename")))


def diff_privileges(before: set[str], after: set[str]) -> dict[str, list[str]]:
    changes = {"granted": after - before, "revoked": before - after}
    return {name: sorted(privileges) for name, privileges in changes.items() if privileges}


def write_group_entry(actor: Actor, group: Group, result: str, changes: dict[str, Any]) -> None:
    members = list(group.user_set.order_by("pk").values_list("pk", flat=True))
    arguments = {"group": get_group_label(group), "members": members, **changes}
    write_entry(Entry(actor, AuditAction.CHANGE_GROUP, arguments, result=result))
