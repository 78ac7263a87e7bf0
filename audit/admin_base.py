"""Base classes of the admin pages: records are read-only, and no table is counted in full."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from django.contrib import admin
from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied
from django.core.paginator import Paginator
from django.db.models import Model
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.template.response import TemplateResponse
from django.urls import URLPattern, path, reverse

from audit.models import AuditEntry

# (path pattern, suffix of the URL name, view)
type AdminRoute = tuple[str, str, Callable[..., HttpResponseBase]]


def render_page(
    request: HttpRequest, model: type[Model], name: str, *, status: int = 200, **context: Any
) -> HttpResponse:
    context = {**admin.site.each_context(request), "opts": model._meta, **context}
    return TemplateResponse(request, f"admin/{name}.html", context, status=status)


@dataclass(frozen=True)
class Tile:
    """A link on the admin index. Tiles with a `count` come first, by ascending `priority`."""

    label: object
    url: str
    hint: object
    count: int | None = None
    is_urgent: bool = False
    priority: int = 10


class CappedPaginator(Paginator):  # type: ignore[type-arg]
    """Counts at most `MAX_COUNT` rows. Filters and search reach the rest."""

    MAX_COUNT = 2000

    @cached_property
    def count(self) -> int:
        return int(self.object_list.values("pk")[: self.MAX_COUNT].count())  # type: ignore[attr-defined]


class PageAdmin[M: Model](admin.ModelAdmin[M]):
    """A read-only admin that serves `get_routes()` instead of Django's model forms."""

    # Overrides the model's view permission.
    view_permission = ""
    paginator = CappedPaginator
    show_full_result_count = False
    show_facets = admin.ShowFacets.NEVER
    list_per_page = 25

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        if self.view_permission:
            return request.user.has_perm(self.view_permission)
        return super().has_view_permission(request, obj)

    def has_module_permission(self, request: HttpRequest) -> bool:
        return self.has_view_permission(request)

    def get_routes(self) -> list[AdminRoute]:
        return [("", "changelist", self.changelist_view)]

    def get_urls(self) -> list[URLPattern]:
        prefix = f"{self.opts.app_label}_{self.opts.model_name}"
        return [
            path(pattern, self._protect_view(view), name=f"{prefix}_{suffix}")
            for pattern, suffix, view in self.get_routes()
        ]

    def _protect_view(self, view: Callable[..., HttpResponseBase]) -> Any:
        def dispatch(request: HttpRequest, **arguments: Any) -> Any:
            if not self.has_view_permission(request):
                raise PermissionDenied
            return view(request, **arguments)

        return self.admin_site.admin_view(dispatch)

    def get_url(self, suffix: str = "changelist") -> str:
        return reverse(f"admin:{self.opts.app_label}_{self.opts.model_name}_{suffix}")

    def get_tiles(self, request: HttpRequest) -> Iterable[Tile]:
        return ()

    def render(self, request: HttpRequest, name: str, **context: Any) -> HttpResponse:
        return render_page(request, self.model, name, **context)


@dataclass(frozen=True)
class NamedEntry:
    entry: AuditEntry
    user: str
    customer: str
    approvers: list[str]
    # The account that the entry changed.
    account: str


def attach_usernames(entries: Iterable[AuditEntry]) -> list[NamedEntry]:
    """Resolve account ids to usernames, or to `#id` where the account no longer exists."""
    entries = list(entries)
    ids = {pk for e in entries for pk in (e.user_id, e.customer_id, e.account_id, *e.approved_by)}
    names = dict(User.objects.filter(pk__in=list(filter(None, ids))).values_list("pk", "username"))

    def get_name(pk: int | None) -> str:
        return "" if pk is None else names.get(pk, f"#{pk}")

    return [
        NamedEntry(
            e,
            get_name(e.user_id),
            get_name(e.customer_id),
            [*map(get_name, e.approved_by)],
            get_name(e.account_id),
        )
        for e in entries
    ]
