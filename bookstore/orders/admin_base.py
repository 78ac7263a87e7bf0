"""Admin lists whose search matches whole values and words only, each through an index."""

from collections.abc import Callable
from typing import Any

from django.contrib import messages
from django.db.models import Model, QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils.text import capfirst
from django.utils.translation import gettext_lazy as _

from audit.admin_base import AdminRoute, PageAdmin
from bookstore.models import Order
from bookstore.orders.account_search import MAX_ACCOUNTS, find_account_ids


class ExactSearchAdmin[M: Model](PageAdmin[M]):
    """A read-only list, searched by order or customer."""

    # Where there is no `order_field`, an order's number finds its customer's rows.
    order_field = "order"
    customer_field = "customer"

    # Any value makes admin render the search box.
    search_fields = ("pk",)
    search_help_text = _("A name, or a whole order number, e-mail address or username")
    # Sorting by a column without an index would read the whole table.
    sortable_by = ()
    # Replaces Django's "Select … to view".
    list_title: Any = ""
    change_list_template = "admin/desk/list.html"
    empty_value_display = ""
    auto_refresh = False

    def lookup_allowed(self, lookup: str, value: str, request: Any = None) -> bool:
        """Allow only `list_filter`. Django would let a URL filter on any column, even hidden."""
        filters: list[Any] = list(self.list_filter)
        names = [
            getattr(list_filter, "parameter_name", f"{list_filter}__exact")
            for list_filter in filters
        ]
        return lookup in names and "\0" not in value

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet[M], search_term: str
    ) -> tuple[QuerySet[M], bool]:
        if not (term := search_term.strip()):
            return queryset, False
        order = Order.objects.filter(number=term.removeprefix("#")).first()
        if order and self.order_field:
            return queryset.filter(**{self.order_field: order.pk}), False
        customers = [order.customer_id] if order else find_account_ids(term)
        if len(customers) == MAX_ACCOUNTS:
            message = _("Too many customers have this name to list them all. Add another word.")
            messages.warning(request, message)
        return queryset.filter(**{f"{self.customer_field}__in": customers}), False

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        title = self.list_title or capfirst(self.opts.verbose_name_plural)
        return super().changelist_view(request, {"title": title})


class RecordAdmin[M: Model](ExactSearchAdmin[M]):
    """Adds a page for each row, which subclasses render in `show_record(request, pk)`."""

    show_record: Callable[..., HttpResponse]
    pk_converter = "int"

    def get_routes(self) -> list[AdminRoute]:
        pattern = f"<{self.pk_converter}:pk>/change/"
        return [*super().get_routes(), (pattern, "change", self.show_record)]
