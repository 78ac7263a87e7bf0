"""The read-only product list. The shop's own system is where products are edited."""

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _

from bookstore.core.money import format_money
from bookstore.core.search_terms import build_isbn_terms, extract_words
from bookstore.models.products import Product, ProductTerm
from bookstore.orders.admin_base import ExactSearchAdmin

MAX_SEARCH_WORDS = 8


@admin.register(Product)
class ProductAdmin(ExactSearchAdmin[Product]):
    list_display = ["sku", "title", "author", "format_amount", "format_stock", "release_date"]
    list_display_links = None
    ordering = ["sku"]
    search_help_text = _("A SKU, an ISBN, or whole words of a title or author")

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet[Product], search_term: str
    ) -> tuple[QuerySet[Product], bool]:
        if not (text := search_term.strip()):
            return queryset, False
        if (exact := queryset.filter(sku=text)).exists():
            return exact, False
        for term in build_isbn_terms(text) or extract_words(text)[:MAX_SEARCH_WORDS] or [text]:
            postings = ProductTerm.objects.filter(term=term)
            queryset = queryset.filter(id__in=postings.values("product"))
        return queryset, False

    @admin.display(description=_("price"))
    def format_amount(self, product: Product) -> str | None:
        return None if product.price is None else format_money(product.price, product.currency)

    @admin.display(description=_("stock"))
    def format_stock(self, product: Product) -> str | None:
        """With its unit, because a phone shows no column headings."""
        return None if product.stock is None else _("%(count)s in stock") % {"count": product.stock}
