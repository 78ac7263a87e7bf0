"""Django's user and group admin, with validation, an indexed search and audit entries."""

from typing import Any

from django import forms
from django.contrib import admin, messages
from django.contrib.auth.admin import GroupAdmin, UserAdmin
from django.contrib.auth.forms import AdminUserCreationForm, UserChangeForm
from django.contrib.auth.models import Group, User
from django.contrib.auth.signals import user_logged_in
from django.db import transaction
from django.db.models import Q, QuerySet, Value
from django.db.models.functions import Lower
from django.db.models.lookups import Exact
from django.dispatch import receiver
from django.http import HttpRequest, HttpResponse
from django.utils.html import format_html
from django.utils.translation import gettext_lazy as _

from audit.admin_base import CappedPaginator
from audit.codes import AuditResult
from bookstore.core.admin_pages import StageListFilter, get_staff_actor, render_badge
from bookstore.core.locks import lock_intake
from bookstore.orders.account_search import find_account_ids
from reviews.desk.account_audit import (
    audit_account_change,
    lock_account_state,
    write_account_entry,
)
from reviews.groups import diff_privileges, get_permission_names, write_group_entry

admin.site.unregister([User, Group])

STAFF_STATUS_REQUIRED = _(
    "Groups and permissions work only with staff status. Tick it, or remove them."
)
DUPLICATE_EMAIL = _("The account %(username)s already has this e-mail address.")


class AccountForm(forms.ModelForm[User]):
    def clean(self) -> None:
        super().clean()
        data = self.cleaned_data
        if data.get("is_staff"):
            return
        has_privileges = any(map(data.get, ("groups", "user_permissions", "is_superuser")))
        if has_privileges and data.get("is_active", True):
            self.add_error("is_staff", STAFF_STATUS_REQUIRED)
        # Only when these change, so that an account with a stored duplicate stays editable.
        elif data.get("email") and {"email", "is_staff", "is_superuser"} & set(self.changed_data):
            self._require_unique_email(data["email"])

    def _require_unique_email(self, email: str) -> None:
        """Orders and sign-in links find a customer by it. Staff may shop with their own address."""
        # An import creates customers under this lock.
        lock_intake()
        customers = User.objects.filter(is_staff=False, is_superuser=False)
        others = customers.filter(Exact(Lower("email"), Lower(Value(email))))
        if names := list(others.exclude(pk=self.instance.pk).values_list("username", flat=True)):
            self.add_error("email", DUPLICATE_EMAIL % {"username": min(names)})


class AccountCreationForm(AccountForm, AdminUserCreationForm[User]):
    pass


class AccountChangeForm(AccountForm, UserChangeForm[User]):
    pass


class StaffFilter(StageListFilter):
    title = _("staff status")
    stages = {"staff": _("Staff"), "all": _("Everyone")}

    # Includes group members who lack staff status. With OR, PostgreSQL would read every account.
    condition = Q(
        pk__in=User.objects.filter(is_staff=True)
        .values("pk")
        .union(User.groups.through.objects.values("user_id"))
    )


@admin.register(User)
class AccountAdmin(UserAdmin[User]):
    form = AccountChangeForm
    add_form = AccountCreationForm
    paginator = CappedPaginator
    show_full_result_count = False
    show_facets = admin.ShowFacets.NEVER
    sortable_by = ()
    list_display = ("username", "email", "format_groups", "is_active", "is_superuser")
    list_filter = (StaffFilter,)
    search_help_text = _("A name, or a whole e-mail address or username")
    add_fieldsets = (
        *UserAdmin.add_fieldsets,
        (_("For a member of staff"), {"fields": ("email", "is_staff", "groups")}),
    )

    def has_delete_permission(self, request: HttpRequest, obj: User | None = None) -> bool:
        """Deactivate staff instead, so that the trail keeps their names. Customers are erased."""
        return False

    def get_queryset(self, request: HttpRequest) -> QuerySet[User]:
        return (
            super()
            .get_queryset(request)
            .exclude(customer__is_guest=True)
            .prefetch_related("groups")
        )

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet[User], search_term: str
    ) -> tuple[QuerySet[User], bool]:
        term = search_term.strip()
        return queryset.filter(pk__in=find_account_ids(term)) if term else queryset, False

    def save_model(self, request: HttpRequest, obj: User, form: Any, change: bool) -> None:
        form.previous_state = lock_account_state(obj.pk)
        super().save_model(request, obj, form, change)

    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: bool) -> None:
        super().save_related(request, form, formsets, change)
        write_account_entry(get_staff_actor(request), form.instance.pk, form.previous_state)

    def user_change_password(
        self, request: HttpRequest, id: str, form_url: str = ""
    ) -> HttpResponse:
        user = self.get_object(request, id)
        with audit_account_change(get_staff_actor(request), user.pk if user else 0):
            return super().user_change_password(request, id, form_url)

    @admin.display(description=_("groups"))
    def format_groups(self, user: User) -> str:
        names = ", ".join(group.name for group in user.groups.all())
        if names and user.is_active and not user.is_staff:
            return format_html("{} {}", names, render_badge(_("no staff status"), "bad"))
        return names


@admin.register(Group)
class AuditedGroupAdmin(GroupAdmin):
    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: bool) -> None:
        group = form.instance
        before = get_permission_names(group.permissions.all())
        super().save_related(request, form, formsets, change)
        changes: dict[str, Any] = diff_privileges(
            before, get_permission_names(group.permissions.all())
        )
        if change and "name" in form.changed_data:
            changes["changed"] = ["name"]
        if changes or not change:
            result = AuditResult.UPDATED if change else AuditResult.CREATED
            write_group_entry(get_staff_actor(request), group, result, changes)

    def delete_model(self, request: HttpRequest, obj: Group) -> None:
        self.delete_queryset(request, Group.objects.filter(pk=obj.pk))

    @transaction.atomic
    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[Group]) -> None:
        for group in queryset:
            changes = diff_privileges(get_permission_names(group.permissions.all()), set())
            write_group_entry(get_staff_actor(request), group, AuditResult.DELETED, changes)
        super().delete_queryset(request, queryset)


@receiver(user_logged_in)
def report_missing_staff_status(request: HttpRequest, user: User, **_kwargs: Any) -> None:
    """For accounts stored before `AccountForm` required staff status, or changed outside admin."""
    if not user.is_staff and (user.is_superuser or user.groups.exists()):
        message = _("Your account cannot open the support desk. Ask an admin for staff status.")
        messages.warning(request, message, fail_silently=True)
