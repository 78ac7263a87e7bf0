"""Helpers shared by the admin pages on which staff take actions."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.db.models import Q, QuerySet
from django.http import HttpRequest
from django.utils.html import format_html
from django.utils.timesince import timesince
from django.utils.translation import gettext_lazy as _

from audit.models import AuditEntry
from audit.writer import Actor


def get_staff_actor(request: HttpRequest) -> Actor:
    return Actor(AuditEntry.Source.STAFF, request.user.pk)


def require_permission(request: HttpRequest, permission: str) -> None:
    if not request.user.has_perm(permission):
        raise PermissionDenied


def report_form_errors(request: HttpRequest, form: forms.Form) -> None:
    for field in form:
        for error in field.errors:
            messages.error(request, f"{field.label}: {error}")


def format_age(since: datetime, is_overdue: bool = False) -> str:
    age = timesince(since, depth=1)
    return format_html("{} {}", age, render_badge(_("overdue"), "bad")) if is_overdue else age


def render_badge(text: object, css_class: str) -> str:
    return format_html('<span class="badge {}">{}</span>', css_class, text)


class StageListFilter(admin.SimpleListFilter):
    """Defaults to the first of `stages`, or to "all" during a search."""

    title = _("stage")
    parameter_name = "stage"
    stages: dict[str, Any]
    # Selects the rows of every stage but "all".
    condition: Q

    @classmethod
    def get_stage(cls, request: HttpRequest) -> str:
        default = "all" if request.GET.get("q") else next(iter(cls.stages))
        requested = request.GET.get("stage", default)
        return requested if requested in cls.stages else default

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return queryset if self.get_stage(request) == "all" else queryset.filter(self.condition)

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, Any]]:
        return list(self.stages.items())

    def choices(self, changelist: Any) -> Iterator[Any]:
        for name, label in self.stages.items():
            yield {
                "selected": name == self.get_stage(self.request),
                "query_string": changelist.get_query_string({"stage": name}),
                "display": label,
            }
