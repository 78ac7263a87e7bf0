from django.db import models
from django.db.models import Q
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from bookstore.core.action_kinds import get_review_kind_choices

from .customers import Customer
from .orders import Order
from .reviews import Review


class Refund(models.Model):
    class Status(models.TextChoices):
        AWAITING_REVIEW = "awaiting_review", _("awaiting review")
        DECLINED = "declined", _("declined")
        WITHDRAWN = "withdrawn", _("withdrawn")
        DUE = "due", _("due")
        HELD = "held", _("held")
        FAILED = "failed", _("failed")
        PAID = "paid", _("paid")

    class Route(models.TextChoices):
        SELF_SERVICE = "self_service", _("self-service")
        REVIEW = "review", _("review")

    TRANSITIONS = {
        "awaiting_review": {"due", "declined", "withdrawn"},
        "due": {"paid", "failed", "held"},
        "held": {"due", "paid", "withdrawn"},
        "failed": {"due", "paid", "held"},
        # Only by a correction, when staff recorded the payment by mistake.
        "paid": {"held"},
        "declined": set(),
        # Only if the shop was asked for it, and pays in spite of the hold that followed.
        "withdrawn": {"paid"},
    }
    # These count against what was paid.
    OWED = ("due", "held", "failed", "paid")

    order = models.ForeignKey(Order, models.PROTECT, "refunds", verbose_name=_("order"))
    customer = models.ForeignKey(Customer, models.PROTECT, "refunds", verbose_name=_("customer"))
    review = models.OneToOneField(Review, models.PROTECT, null=True, blank=True)
    kind = models.CharField(_("kind"), max_length=24, choices=get_review_kind_choices)
    route = models.CharField(_("route"), max_length=12, choices=Route)
    status = models.CharField(_("status"), max_length=16, choices=Status)
    amount = models.DecimalField(_("amount"), max_digits=12, decimal_places=2)
    currency = models.CharField(_("currency"), max_length=3)
    # [line id, count] pairs. Empty for a whole order, and where the review names the copies.
    copies = models.JSONField(default=list, db_default=[], blank=True)
    created_at = models.DateTimeField(_("created at"), default=timezone.now, db_index=True)
    paid_at = models.DateTimeField(_("paid at"), null=True, blank=True)
    # Incremented on each failure, so that a retry is a new payment and a repeat is not.
    attempt = models.PositiveSmallIntegerField(_("attempt"), default=1, db_default=1)
    # The shop's own reference for the payment.
    reference = models.CharField(
        _("reference"), max_length=200, blank=True, db_default="", default=""
    )
    # Whether the shop's reported refund total includes it. NULL until a total has shown either.
    in_shop_total = models.BooleanField(null=True, blank=True)

    class Meta:
        verbose_name = _("refund")
        verbose_name_plural = _("refunds")
        default_permissions = ["view"]
        indexes = [models.Index(fields=["status", "id"], name="refund_by_status")]
        constraints = [
            models.CheckConstraint(name="refund_not_negative", condition=Q(amount__gte=0)),
            models.UniqueConstraint(
                name="one_cancellation_refund",
                fields=["order"],
                condition=Q(kind="cancellation") & ~Q(status__in=["declined", "withdrawn"]),
            ),
        ]

    def __str__(self) -> str:
        return f"{self.amount} {self.currency}"

    def describe_copies(self) -> str:
        counts = dict(self.copies)
        lines = self.order.lines.filter(pk__in=counts)
        return ", ".join(f"{counts[line.pk]} × {line}" for line in lines)
