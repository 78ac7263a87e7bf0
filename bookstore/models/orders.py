from decimal import Decimal

from django.db import models
from django.db.models import F, Q
from django.utils.translation import gettext_lazy as _

from bookstore.core.fields import StoredGeneratedField
from bookstore.core.money import price_copies

from .customers import Customer


class Order(models.Model):
    class Status(models.TextChoices):
        UNKNOWN = "unknown", _("status unknown")
        # Waiting in the shop's own system, as for a payment.
        PENDING = "pending", _("pending")
        PROCESSING = "processing", _("being prepared")
        # Waiting for a review of ours.
        HELD = "held", _("on hold for support")
        SHIPPED = "shipped", _("shipped")
        DELIVERED = "delivered", _("delivered")
        CANCELLED = "cancelled", _("cancelled")

    TRANSITIONS = {
        "unknown": {"pending", "processing", "shipped", "delivered", "cancelled"},
        "pending": {"processing", "shipped", "delivered", "cancelled"},
        # An unrecognized status may be the shop's custom name for shipped.
        "processing": {"pending", "held", "shipped", "delivered", "cancelled", "unknown"},
        "held": {"processing", "shipped", "delivered", "cancelled"},
        "shipped": {"delivered"},
        "delivered": set(),
        # Only by support, resolving a conflict: it was cancelled here, but had shipped.
        "cancelled": {"shipped"},
    }

    SHIPPED_STATUSES = ("shipped", "delivered")

    number = models.CharField(_("number"), max_length=32, unique=True)
    customer = models.ForeignKey(
        Customer, models.PROTECT, related_name="orders", db_index=False, verbose_name=_("customer")
    )
    status = models.CharField(_("status"), max_length=12, choices=Status)
    currency = models.CharField(_("currency"), max_length=3)
    total = models.DecimalField(_("total"), max_digits=12, decimal_places=2)
    # NULL if the shop has not reported it.
    paid = models.DecimalField(_("paid"), max_digits=12, decimal_places=2, null=True, blank=True)
    # The part of the total that is shipping, with its tax. NULL if the shop has not reported it.
    shipping_total = models.DecimalField(
        _("shipping"), max_digits=12, decimal_places=2, null=True, blank=True
    )
    # What the shop has refunded on its own, apart from our refunds.
    refunded_elsewhere = models.DecimalField(
        _("refunded by the shop itself"), max_digits=12, decimal_places=2, db_default=0, default=0
    )
    placed_at = models.DateTimeField(_("placed at"))
    delivered_at = models.DateTimeField(_("delivered at"), null=True, blank=True)
    tracking = models.CharField(
        _("tracking"), max_length=200, blank=True, db_default="", default=""
    )
    invoice_url = models.URLField(
        _("invoice"), max_length=500, blank=True, db_default="", default=""
    )
    # The fields of `bookstore.orders.addresses.AddressForm`.
    address = models.JSONField(_("address"), default=dict, db_default={}, blank=True)
    # A column of its own, since the assistant's login may not read the address.
    has_country = StoredGeneratedField(
        expression=Q(address__has_key="country") & ~Q(address__country=""),
        output_field=models.BooleanField(),
        db_persist=True,
    )
    # Set once we changed it, after which an update from the shop does not overwrite it.
    # Cleared if a shipment overtakes the change.
    address_changed_at = models.DateTimeField(_("address changed at"), null=True, blank=True)
    # Set when it was cancelled here rather than in the shop's own system.
    cancelled_at = models.DateTimeField(_("cancelled here at"), null=True, blank=True)
    # The shop cancelled the copies that are in no shipment. The status stays that of the parcels.
    is_remainder_cancelled = models.BooleanField(default=False, db_default=False)
    # When a file or the connector last confirmed it. NULL if the shop API keeps it current.
    imported_at = models.DateTimeField(_("imported at"), null=True, blank=True)
    # The source time of the latest update, so that an older update is ignored.
    shop_updated_at = models.DateTimeField(_("updated in the shop at"), null=True, blank=True)
    # `ReviewReason` codes. With any of them, no money moves without review.
    doubts = models.JSONField(_("doubts"), default=list, db_default=[], blank=True)
    # Set by a restore, and cleared by the first update that the shop writes after it.
    restored_at = models.DateTimeField(_("restored at"), null=True, blank=True)

    class Meta:
        verbose_name = _("order")
        verbose_name_plural = _("orders")
        default_permissions = ["view"]
        indexes = [models.Index(fields=["customer", "-placed_at"], name="order_by_customer")]
        constraints = [
            models.CheckConstraint(
                name="order_amounts_not_negative",
                condition=Q(total__gte=0, paid__gte=0, refunded_elsewhere__gte=0),
            )
        ]

    def __str__(self) -> str:
        return self.number


class CurrentLineManager(models.Manager["OrderLine"]):
    """Hides the lines that the shop has removed, which stay only for closed returns."""

    def get_queryset(self) -> models.QuerySet[OrderLine]:
        return super().get_queryset().filter(quantity__gt=0)


class OrderLine(models.Model):
    class Type(models.TextChoices):
        PHYSICAL = "physical", _("printed book")
        DIGITAL = "digital", _("digital item")
        GIFT_CARD = "gift_card", _("gift card")

    order = models.ForeignKey(Order, models.CASCADE, related_name="lines")
    title = models.CharField(_("book"), max_length=300)
    quantity = models.PositiveIntegerField(_("copies"), default=1)
    sku = models.CharField(_("SKU"), max_length=100, blank=True, default="", db_default="")
    # Paid for all copies, after every discount and with tax. NULL if the shop has not reported it.
    total = models.DecimalField(
        _("price paid"), max_digits=12, decimal_places=2, null=True, blank=True
    )
    author = models.CharField(_("author"), max_length=300, blank=True, default="", db_default="")
    type = models.CharField(max_length=12, choices=Type, default="physical", db_default="physical")
    release_date = models.DateField(_("release date"), null=True, blank=True)
    # Copies that the shop reports as refunded, those that we refunded included.
    refunded_quantity = models.PositiveIntegerField(default=0, db_default=0)
    # Copies cancelled here, or in a cancellation that awaits review.
    cancelled = models.PositiveIntegerField(_("cancelled"), default=0, db_default=0)
    # Copies in a return or a problem report that is under way or compensated.
    returned = models.PositiveIntegerField(_("returned"), default=0, db_default=0)

    objects = CurrentLineManager()

    class Meta:
        verbose_name = _("book")
        verbose_name_plural = _("books")
        default_permissions = ["view"]
        ordering = ["id"]
        constraints = [
            models.CheckConstraint(
                name="no_book_returned_twice",
                condition=Q(returned__lte=F("quantity") - F("cancelled")),
            ),
            models.CheckConstraint(name="line_total_not_negative", condition=Q(total__gte=0)),
        ]

    def __str__(self) -> str:
        return self.title

    @property
    def unit_price(self) -> Decimal | None:
        """For display only: rounded down, so it may not multiply back to `total`."""
        if self.total is None or not self.quantity:
            return None
        return price_copies(self.total, self.quantity, self.quantity - 1, 1)


class Shipment(models.Model):
    """One parcel. For an order that has none, the order's status applies to every copy."""

    order = models.ForeignKey(Order, models.CASCADE, related_name="shipments")
    carrier = models.CharField(_("carrier"), max_length=100, blank=True, db_default="")
    tracking_number = models.CharField(_("tracking"), max_length=200, blank=True, db_default="")
    tracking_url = models.URLField(max_length=500, blank=True, db_default="")
    shipped_at = models.DateTimeField(null=True, blank=True)
    expected_at = models.DateTimeField(null=True, blank=True)
    delivered_at = models.DateTimeField(null=True, blank=True)
    # [line id, count] pairs. NULL means every copy that is not cancelled.
    copies = models.JSONField(null=True, blank=True)

    class Meta:
        default_permissions = ()
        ordering = ["id"]

    def __str__(self) -> str:
        return self.tracking_number
