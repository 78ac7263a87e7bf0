"""Admin's forms for accounts and groups, and their audit entries."""

import pytest
from django.contrib.auth.models import Group, Permission, User
from django.core.management import call_command
from django.test import Client

from audit.models import AuditEntry
from reviews.groups import set_up_groups
from tests.support.actions import get_audit_rows

PASSWORDS = {"password1": "correct horse 9", "password2": "correct horse 9"}


@pytest.fixture
def client(admin, client_of):
    return client_of(admin)


@pytest.fixture
def support_group(db):
    return Group.objects.get(name="Support")


def get_permission_id(codename):
    return Permission.objects.get(codename=codename).pk


def post_change(client, user, **changes):
    user.refresh_from_db()
    names = ("username", "email", "first_name", "last_name", "is_active", "is_staff")
    form = {name: getattr(user, name) for name in names}
    form |= {"date_joined_0": "2026-01-01", "date_joined_1": "10:00"}
    form["groups"] = [group.pk for group in user.groups.all()]
    return client.post(f"/admin/auth/user/{user.pk}/change/", form | changes)


def get_error_fields(response):
    return list(response.context["adminform"].form.errors) if response.status_code == 200 else []


def test_auditor_sees_that_a_second_approver_was_created(
    client, admin, auditor, client_of, support_group
):
    form = {"username": "approver2", "is_staff": True, "groups": support_group.pk, **PASSWORDS}
    client.post("/admin/auth/user/add/", form)

    account = User.objects.get(username="approver2").pk
    arguments = {"account": account, "granted": ["active", "group:Support", "staff"]}
    assert get_audit_rows("tool", "user_id", "arguments") == [("create_staff", admin.pk, arguments)]
    for path in ("?tool=create_staff", f"{AuditEntry.objects.get().pk}/"):
        assert "approver2" in client_of(auditor).get(f"/admin/audit/auditentry/{path}").text


def test_account_changes_are_audited_without_personal_values(client, support, ada):
    post_change(client, support)
    permission = get_permission_id("view_auditentry")
    post_change(client, support, groups=[], user_permissions=permission, email="new@example.com")
    client.post(f"/admin/auth/user/{support.pk}/password/", PASSWORDS)
    post_change(client, ada, last_name="Byron")
    post_change(client, ada, is_staff=True, is_superuser=True)

    privileges = {"granted": ["audit.view_auditentry"], "revoked": ["group:Support"]}
    assert get_audit_rows("tool", "customer_id", "arguments") == [
        ("change_staff", None, {"account": support.pk, "changed": ["email"], **privileges}),
        ("change_staff", None, {"account": support.pk, "changed": ["password"]}),
        ("change_account", ada.pk, {"account": ada.pk, "changed": ["last_name"]}),
        ("create_staff", ada.pk, {"account": ada.pk, "granted": ["staff", "superuser"]}),
    ]


def test_account_commands_are_audited(db, monkeypatch):
    call_command("createsuperuser", "--no-input", "--username=boss", "--email=b@example.com")
    monkeypatch.setattr("getpass.getpass", lambda prompt: "correct horse 9")
    call_command("changepassword", "boss")
    User.objects.create_user("afterwards")

    account = User.objects.get(username="boss").pk
    assert get_audit_rows("tool", "source", "arguments") == [
        (
            "create_staff",
            "system",
            {"account": account, "granted": ["active", "staff", "superuser"]},
        ),
        ("change_staff", "system", {"account": account, "changed": ["password"]}),
    ]


@pytest.mark.parametrize("is_bulk_delete", [False, True])
def test_group_changes_are_audited(client, auditor, is_bulk_delete):
    decide, view = get_permission_id("decide_review"), get_permission_id("view_review")
    client.post("/admin/auth/group/add/", {"name": "Zeynep's", "permissions": view})
    group = Group.objects.get(name="Zeynep's")
    auditor.groups.add(group)
    client.post(f"/admin/auth/group/{group.pk}/change/", {"name": "Night", "permissions": decide})
    form = {"action": "delete_selected", "_selected_action": group.pk, "post": "yes"}
    client.post("/admin/auth/group/" + ("" if is_bulk_delete else f"{group.pk}/delete/"), form)

    base = {"group": f"#{group.pk}", "members": [auditor.pk]}
    deciding, viewing = ["bookstore.decide_review"], ["bookstore.view_review"]
    assert get_audit_rows("result", "arguments", tool="change_group") == [
        ("created", base | {"members": [], "granted": viewing}),
        ("updated", base | {"granted": deciding, "revoked": viewing, "changed": ["name"]}),
        ("deleted", base | {"revoked": deciding}),
    ]


def test_migrate_audits_the_permissions_that_it_resets(support_group):
    support_group.permissions.add(get_permission_id("add_user"))
    set_up_groups("default")

    arguments = {"group": "Support", "members": [], "revoked": ["auth.add_user"]}
    assert get_audit_rows("source", "arguments") == [("system", arguments)]


def test_groups_and_permissions_require_staff_status(client, ada, support, support_group):
    form = {"username": "new", "groups": support_group.pk, **PASSWORDS}
    responses = [
        client.post("/admin/auth/user/add/", form),
        post_change(client, ada, groups=support_group.pk),
        post_change(client, ada, is_superuser=True),
        post_change(client, ada, user_permissions=get_permission_id("view_review")),
        post_change(client, support, is_staff=False),
    ]

    assert list(map(get_error_fields, responses)) == [["is_staff"]] * 5
    assert "work only with staff status" in responses[0].text
    assert post_change(client, support, is_staff=False, is_active=False).status_code == 302


def test_stored_group_member_without_staff_status_is_reported(client, support):
    support.is_staff = False
    support.set_password("right")
    support.save()
    form = {"username": "support", "password": "right", "next": "/admin/"}

    assert "no staff status" in client.get("/admin/auth/user/").text
    assert "Ask an admin for staff status" in Client().post("/admin/login/", form, follow=True).text


def test_two_customers_cannot_get_one_email_address(client, ada, grace, support):
    form = {"username": "new", "email": "ada@example.com", **PASSWORDS}
    assert get_error_fields(client.post("/admin/auth/user/add/", form)) == ["email"]
    assert get_error_fields(post_change(client, grace, email="ADA@example.com")) == ["email"]
    assert get_error_fields(post_change(client, ada, email="ADA@example.com")) == []

    # Staff may share an address with their own customer account, until they cease to be staff.
    assert get_error_fields(post_change(client, support, email="ada@example.com")) == []
    assert get_error_fields(post_change(client, support, is_staff=False, groups=[])) == ["email"]


def test_account_with_a_stored_duplicate_stays_editable(client, ada, grace):
    User.objects.filter(pk=grace.pk).update(email=ada.email)

    assert get_error_fields(post_change(client, grace, first_name="G")) == []
    assert get_error_fields(post_change(client, grace, email="other@example.com")) == []
