from datetime import datetime

from django.conf import settings
from django.db import models
from django.db.models import F, Q
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from bookstore.core.action_kinds import HOLDING_KINDS, ActionKind, get_review_kind_choices
from bookstore.core.review_reasons import ReviewReason

from .customers import Customer
from .orders import Order, OrderLine


class Review(models.Model):
    """A request that waits for support. Its amount, where it has one, is on its refund."""

    class Status(models.TextChoices):
        OPEN = "open", _("waiting for support")
        ACCEPTED = "accepted", _("accepted, waiting for the books")
        RECEIVED = "received", _("books received")
        APPROVED = "approved", _("approved")
        DECLINED = "declined", _("declined")
        WITHDRAWN = "withdrawn", _("withdrawn")
        # The shop shipped or cancelled the order first.
        OVERTAKEN = "overtaken", _("overtaken by the shop")

    class Problem(models.TextChoices):
        DAMAGED = "damaged", _("damaged")
        WRONG = "wrong", _("wrong book")
        MISSING = "missing", _("missing from the parcel")
        NOT_RECEIVED = "not_received", _("parcel not received")

    class Remedy(models.TextChoices):
        REFUND = "refund", _("refund")
        REPLACEMENT = "replacement", _("replacement")

    TRANSITIONS = {
        "open": {"accepted", "approved", "declined", "withdrawn", "overtaken"},
        "accepted": {"received", "declined", "withdrawn"},
        "received": {"approved", "declined"},
        "approved": set(),
        "declined": set(),
        "withdrawn": set(),
        "overtaken": set(),
    }
    UNDECIDED = ("open", "accepted", "received")
    # An accepted return waits for the customer instead.
    WAITING_FOR_SUPPORT = ("open", "received")

    kind = models.CharField(_("kind"), max_length=24, choices=get_review_kind_choices)
    order = models.ForeignKey(Order, models.PROTECT, "reviews", verbose_name=_("order"))
    customer = models.ForeignKey(Customer, models.PROTECT, "reviews", verbose_name=_("customer"))
    status = models.CharField(_("status"), max_length=12, choices=Status, default=Status.OPEN)
    reason = models.CharField(_("reason"), max_length=20, choices=ReviewReason)
    started_by = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="+")
    # The conversation that led here. No foreign key: the assistant is a layer above.
    conversation = models.UUIDField(null=True, blank=True)
    address = models.JSONField(_("new address"), default=dict, blank=True)
    problem = models.CharField(
        max_length=12, choices=Problem, blank=True, db_default="", default=""
    )
    # The remedy that the customer asked for, and the one of the latest approval.
    remedy = models.CharField(max_length=12, choices=Remedy, blank=True, db_default="", default="")
    granted_remedy = models.CharField(
        max_length=12, choices=Remedy, blank=True, db_default="", default=""
    )
    # The part of the refund that is for shipping.
    refunded_shipping = models.DecimalField(
        max_digits=12, decimal_places=2, db_default=0, default=0
    )
    customer_note = models.TextField(_("customer's note"), blank=True)
    created_at = models.DateTimeField(_("created at"), default=timezone.now)
    received_at = models.DateTimeField(_("books received at"), null=True, blank=True)
    # Support has been mailed that it is overdue.
    reminded = models.BooleanField(default=False, db_default=False)

    claimed_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.SET_NULL, "+", null=True, blank=True
    )
    decided_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.PROTECT, "+", null=True, blank=True
    )
    decided_at = models.DateTimeField(_("decided at"), null=True, blank=True, db_index=True)
    # Also why a return was refunded only in part.
    decline_reason = models.TextField(_("reason for the customer"), blank=True)
    internal_note = models.TextField(_("internal note"), blank=True)

    class Meta:
        verbose_name = _("review")
        verbose_name_plural = _("reviews")
        default_permissions = ["view"]
        permissions = [
            ("decide_review", "Can decide reviews"),
            ("act_for_customer", "Can start a cancellation or a return for a customer"),
        ]
        indexes = [models.Index(fields=["status", "created_at"], name="review_queue")]
        constraints = [
            models.UniqueConstraint(
                name="one_hold_per_order",
                fields=["order"],
                condition=Q(status="open", kind__in=[kind.value for kind in HOLDING_KINDS]),
            )
        ]

    def __str__(self) -> str:
        return f"{self.get_kind_display()} {self.order}"

    def get_status_display(self) -> str:  # type: ignore[no-redef]
        return str(
            _("replacement approved") if self.is_replaced else self.Status(self.status).label
        )

    @property
    def is_replaced(self) -> bool:
        is_approved = self.status == self.Status.APPROVED
        return is_approved and self.granted_remedy == self.Remedy.REPLACEMENT

    @property
    def has_books_to_send_back(self) -> bool:
        """Whether this problem report names a printed book that the customer has."""
        has_arrived = self.problem in (self.Problem.DAMAGED, self.Problem.WRONG)
        return has_arrived and self.books.filter(line__type=OrderLine.Type.PHYSICAL).exists()

    @property
    def holds_order(self) -> bool:
        return self.kind in HOLDING_KINDS

    @property
    def template(self) -> str:
        return ActionKind(self.kind).template

    @property
    def waiting_since(self) -> datetime:
        return self.received_at or self.created_at

    @property
    def overdue(self) -> bool:
        is_late = self.waiting_since < timezone.now() - settings.REVIEW_OVERDUE_AFTER
        return bool(is_late and self.status in self.WAITING_FOR_SUPPORT)


class Approval(models.Model):
    """One agent's approval. It is valid only for this amount and these books, under this policy."""

    review = models.ForeignKey(Review, models.CASCADE, related_name="approvals")
    agent = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="+")
    amount = models.DecimalField(max_digits=12, decimal_places=2)
    # For a return: [line id, copies] pairs, in order.
    books = models.JSONField(default=list, db_default=[])
    policy = models.CharField(max_length=120)
    at = models.DateTimeField(default=timezone.now)

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(name="one_yes_each", fields=["review", "agent"])]

    def __str__(self) -> str:
        return str(self.agent)


class ReturnLine(models.Model):
    review = models.ForeignKey(Review, models.CASCADE, related_name="books")
    line = models.ForeignKey(OrderLine, models.PROTECT, related_name="+")
    quantity = models.PositiveIntegerField()
    # The number of copies that support refunded.
    refunded = models.PositiveIntegerField(default=0, db_default=0)

    class Meta:
        default_permissions = ()
        ordering = ["line_id"]
        constraints = [
            models.CheckConstraint(
                name="refunded_only_if_returned", condition=Q(refunded__lte=F("quantity"))
            )
        ]

    def __str__(self) -> str:
        return f"{self.quantity} × {self.line}"

    @property
    def left_out(self) -> int:
        return self.quantity - self.refunded


class Photo(models.Model):
    """A JPEG for a problem report. In the database, so that backups and erasure cover it."""

    review = models.ForeignKey(Review, models.CASCADE, related_name="photos")
    data = models.BinaryField()

    class Meta:
        default_permissions = ()
        ordering = ["id"]

    def __str__(self) -> str:
        return str(self.pk)
