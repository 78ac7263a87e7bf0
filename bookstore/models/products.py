from django.db import models
from django.utils.translation import gettext_lazy as _


class Product(models.Model):
    sku = models.CharField(_("SKU"), max_length=100, unique=True)
    # Empty if the SKU is the ISBN, or the product has none.
    isbn = models.CharField("ISBN", max_length=13, blank=True, db_default="")
    title = models.CharField(_("book"), max_length=300)
    author = models.CharField(_("author"), max_length=300, blank=True, db_default="")
    # NULL if the shop has not reported it.
    price = models.DecimalField(_("price"), max_digits=12, decimal_places=2, null=True, blank=True)
    currency = models.CharField(_("currency"), max_length=3)
    stock = models.IntegerField(_("stock"), null=True, blank=True)
    release_date = models.DateField(_("release date"), null=True, blank=True)
    url = models.URLField(max_length=500, blank=True, db_default="")
    description = models.TextField(blank=True, db_default="")

    class Meta:
        verbose_name = _("product")
        verbose_name_plural = _("products")
        default_permissions = ["view"]

    def __str__(self) -> str:
        return self.title


class ProductTerm(models.Model):
    """The catalogue's inverted index. `upsert_products` maintains it."""

    pk = models.CompositePrimaryKey("term", "product")
    term = models.TextField(db_collation="C")
    # A constraint would be checked once for each of a large import's millions of rows.
    product = models.ForeignKey(Product, models.CASCADE, db_constraint=False, related_name="+")

    class Meta:
        default_permissions = []

    def __str__(self) -> str:
        return self.term


class ProductWord(models.Model):
    """The vocabulary of titles and authors, for spelling correction. An obsolete word stays."""

    word = models.TextField(primary_key=True, db_collation="C")

    class Meta:
        default_permissions = []

    def __str__(self) -> str:
        return self.word
