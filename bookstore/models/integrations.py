from uuid import uuid4

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from .customers import Customer
from .orders import Order
from .refunds import Refund
from .reviews import Review


class ShopEvent(models.Model):
    """An operation that the shop's own system must perform. The outbox, and the to-do list.

    It holds no personal data: an address is read from the order when it is needed.
    """

    class Kind(models.TextChoices):
        HELD = "order.held", _("Hold the shipment")
        RELEASED = "order.released", _("Release the shipment")
        CANCELLED = "order.cancelled", _("Stop the shipment")
        ITEMS_CANCELLED = "order.items_cancelled", _("Remove books from the order")
        REPLACEMENT_DUE = "order.replacement_due", _("Send a replacement")
        ADDRESS_CHANGED = "order.address_changed", _("Use the new address")
        REFUND_DUE = "refund.due", _("Pay the refund")
        REFUND_HELD = "refund.held", _("Do not pay the refund")

    class Channel(models.TextChoices):
        LIST = "list", _("to-do list")
        WEBHOOK = "webhook", _("webhook")
        CONNECTOR = "connector", _("connector")

    class Reason(models.TextChoices):
        """Why the connector has left an event to staff."""

        READ_ONLY = "read_only", _("Writing to the shop is switched off")
        UNSUPPORTED = "unsupported", _("The connector cannot do this")
        REFUSED = "refused", _("The shop refused it")
        UNREACHABLE = "unreachable", _("The shop could not be reached")
        UNCLEAR = "unclear", _("It was sent, and may have been done: look it up in the shop first")
        UNREADABLE = "unreadable", _("The order could not be read from the shop")
        SHIPPED = "shipped", _("The order has shipped")
        NOT_CANCELLED = "not_cancelled", _("The order is not cancelled in the shop")
        BLOCKED = "blocked", _("An earlier item of this order is on the list")
        RESTORED = "restored", _("It comes from a restored backup, and may have been done")

    class Status(models.TextChoices):
        OPEN = "open", _("waiting")
        DONE = "done", _("done")
        # A webhook that has exhausted its attempts, and waits for staff.
        STUCK = "stuck", _("stuck")
        DROPPED = "dropped", _("no longer needed")

    UNFINISHED = ("open", "stuck")

    public_id = models.UUIDField(_("webhook id"), default=uuid4, unique=True)
    kind = models.CharField(_("what to do"), max_length=24, choices=Kind)
    order = models.ForeignKey(Order, models.PROTECT, "events", verbose_name=_("order"))
    refund = models.ForeignKey(Refund, models.PROTECT, "events", null=True, blank=True)
    # [line id, count] pairs: the copies to remove or to replace.
    copies = models.JSONField(default=list, db_default=[], blank=True)
    # The refund's amount and attempt at the time of the request.
    amount = models.DecimalField(
        _("amount"), max_digits=12, decimal_places=2, null=True, blank=True
    )
    refund_attempt = models.PositiveSmallIntegerField(null=True, blank=True)
    # The payment's idempotency key. It is reused when a held refund is requested again.
    payment_id = models.UUIDField(_("payment id"), null=True, blank=True, db_index=True)
    # Only the connector hands an event over, to the list. No event is ever in two channels.
    channel = models.CharField(_("channel"), max_length=12, choices=Channel, default=Channel.LIST)
    status = models.CharField(_("status"), max_length=8, choices=Status, default=Status.OPEN)
    created_at = models.DateTimeField(_("created at"), default=timezone.now)

    # Counted before each request, since one that fails may still have arrived.
    attempts = models.PositiveIntegerField(_("attempts"), default=0)
    next_attempt_at = models.DateTimeField(_("next attempt at"), default=timezone.now)
    # The start of the connector's first write, and the platform's id of a job or refund under way.
    sent_at = models.DateTimeField(null=True, blank=True)
    job_id = models.CharField(max_length=200, blank=True, default="", db_default="")
    reason = models.CharField(
        _("reason"), max_length=16, choices=Reason, blank=True, default="", db_default=""
    )
    # The connector's latest error, which may quote the shop.
    error = models.CharField(max_length=300, blank=True, default="", db_default="")

    done_at = models.DateTimeField(_("done at"), null=True, blank=True)
    done_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.PROTECT, "+", null=True, blank=True
    )
    reference = models.CharField(_("reference"), max_length=200, blank=True, default="")

    class Meta:
        verbose_name = _("webhook")
        verbose_name_plural = _("webhooks")
        default_permissions = ["view"]
        permissions = [("handle_shopevent", "Can tick off, resend and retry")]
        indexes = [
            models.Index(fields=["channel", "status", "id"], name="event_by_status"),
            models.Index(
                fields=["next_attempt_at"],
                condition=Q(channel="webhook", status="open"),
                name="webhooks_to_send",
            ),
        ]
        constraints = [
            models.UniqueConstraint(
                name="refund_asked_for_once",
                fields=["refund"],
                condition=Q(kind="refund.due", status__in=["open", "stuck"]),
            )
        ]

    def __str__(self) -> str:
        return f"{self.get_kind_display()}: {self.order}"

    def get_status_display(self) -> str:  # type: ignore[no-redef]
        if self.has_failed_payment:
            return str(_("payment failed"))
        return str(_("sent, not paid") if self.is_unpaid else self.Status(self.status).label)

    @property
    def is_unpaid(self) -> bool:
        """A payment request is also done once it is delivered, or reported as failed."""
        if (self.kind, self.status) != (self.Kind.REFUND_DUE, self.Status.DONE) or not self.refund:
            return False
        is_current = self.refund_attempt == self.refund.attempt
        return not (is_current and self.refund.status == Refund.Status.PAID)

    @property
    def has_failed_payment(self) -> bool:
        attempt = self.refund.attempt if self.is_unpaid and self.refund else 0
        return (self.refund_attempt or attempt) < attempt

    @property
    def badge_class(self) -> str:
        if self.has_failed_payment or self.status == self.Status.STUCK:
            return "bad"
        if self.is_unpaid or self.status == self.Status.OPEN:
            return "warn"
        return "ok" if self.status == self.Status.DONE else ""


class ToDo(ShopEvent):
    class Meta:
        proxy = True
        verbose_name = _("thing to do in the shop")
        verbose_name_plural = _("to do in the shop")
        default_permissions = ["view"]


class FailedRefund(Refund):
    class Meta:
        proxy = True
        verbose_name = _("failed refund")
        verbose_name_plural = _("failed refunds")
        default_permissions = ["view"]


class Delivery(models.Model):
    """One webhook request. The response body is never read."""

    class Outcome(models.TextChoices):
        DELIVERED = "delivered", _("delivered")
        REFUSED = "refused", _("answered with an error")
        TIMED_OUT = "timed_out", _("no answer in time")
        UNREACHABLE = "unreachable", _("could not connect")
        BROKEN = "broken", _("the connection broke")

    event = models.ForeignKey(ShopEvent, models.CASCADE, related_name="deliveries")
    at = models.DateTimeField(default=timezone.now)
    outcome = models.CharField(max_length=12, choices=Outcome, default=Outcome.DELIVERED)
    status_code = models.PositiveSmallIntegerField(null=True, blank=True)
    milliseconds = models.PositiveIntegerField(default=0)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.outcome


class Conflict(models.Model):
    """A shop update contradicts a change made here. No refund is requested while it is open."""

    class Kind(models.TextChoices):
        SHIPPED = "shipped", _("Shipped although cancelled here")
        ITEMS_SHIPPED = "items_shipped", _("Books shipped although cancelled here")
        UNEXPLAINED_REFUND = "unexplained_refund", _("A refund that we did not ask for")
        PAYMENT_CHANGED = "payment_changed", _("The amount paid has changed")
        WITHDRAWN_PAID = "withdrawn_paid", _("A payment that we had called off was made")
        PAID_FAILED = "paid_failed", _("A refund reported as paid has failed")
        UNVERIFIED_REFUND = "unverified_refund", _("A recorded refund may have moved no money")
        NEW_DOUBT = "new_doubt", _("The shop's data now puts the refund in doubt")
        ADDRESS_OVERTAKEN = "address_overtaken", _("Shipped before the address was changed")
        RESTORED = "restored", _("Unpaid in a restored backup")

    class Resolution(models.TextChoices):
        PAY = "pay", _("Pay what is still owed")
        PAID = "paid", _("The shop has already paid it")
        WITHDRAW = "withdraw", _("Do not pay")
        NOTED = "noted", _("Dealt with in the shop")
        INCLUDED = "included", _("The shop's total includes our paid refunds")

    order = models.ForeignKey(Order, models.PROTECT, "conflicts", verbose_name=_("order"))
    kind = models.CharField(_("what happened"), max_length=20, choices=Kind, default=Kind.SHIPPED)
    amount = models.DecimalField(_("amount"), max_digits=12, decimal_places=2, default=0)
    created_at = models.DateTimeField(_("created at"), default=timezone.now)
    resolution = models.CharField(
        _("resolution"), max_length=8, choices=Resolution, blank=True, default=""
    )
    resolved_at = models.DateTimeField(_("resolved at"), null=True, blank=True)
    resolved_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.PROTECT, "+", null=True, blank=True
    )
    note = models.TextField(_("internal note"), blank=True, default="")

    class Meta:
        verbose_name = _("conflict")
        verbose_name_plural = _("conflicts")
        default_permissions = ["view"]
        permissions = [("resolve_conflict", "Can resolve conflicts")]
        indexes = [
            models.Index(fields=["id"], condition=Q(resolved_at=None), name="open_conflicts")
        ]
        constraints = [
            models.UniqueConstraint(
                name="one_open_conflict_of_a_kind",
                fields=["order", "kind"],
                condition=Q(resolved_at=None),
            )
        ]

    def __str__(self) -> str:
        return f"{self.get_kind_display()}: {self.order}"


class OrderImport(models.Model):
    class Status(models.TextChoices):
        QUEUED = "queued", _("waiting")
        RUNNING = "running", _("running")
        CHECKED = "checked", _("checked, not imported")
        IMPORTED = "imported", _("imported")
        FAILED = "failed", _("failed")

    name = models.CharField(_("file"), max_length=255, default="")
    status = models.CharField(_("status"), max_length=8, choices=Status, default=Status.QUEUED)
    dry_run = models.BooleanField(default=False)
    # The fields of `bookstore.integrations.importers.options.Options`.
    options = models.JSONField(default=dict, blank=True)
    language = models.CharField(max_length=10, default="en")
    # The compressed file, only for as long as a worker may need it.
    upload = models.BinaryField(null=True)
    # Of the orders as read, so that a file saved again is still the same file.
    digest = models.CharField(max_length=64, blank=True, default="", db_index=True)
    # When the shop wrote the file, as far as known. Its orders' age counts from then.
    exported_at = models.DateTimeField(_("exported at"), default=timezone.now)
    report = models.JSONField(default=dict, blank=True)
    # These quote cells, so they are kept only for a day.
    problems = models.JSONField(default=list, blank=True)
    created_at = models.DateTimeField(_("created at"), default=timezone.now)
    created_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.PROTECT, "+", null=True, blank=True, verbose_name=_("by")
    )

    class Meta:
        verbose_name = _("order import")
        verbose_name_plural = _("order imports")
        default_permissions = ["view", "add"]

    def __str__(self) -> str:
        return self.name


class AddressChange(models.Model):
    """An address change that was applied to an order, by the customer or by an approval."""

    order = models.ForeignKey(Order, models.PROTECT, "address_changes")
    customer = models.ForeignKey(Customer, models.PROTECT, "address_changes")
    # NULL for a self-service change. Only those count towards the daily limit.
    review = models.OneToOneField(Review, models.PROTECT, null=True, related_name="+")
    # The request to the shop. Its `done_at` is the time of the acknowledgement.
    event = models.OneToOneField(ShopEvent, models.PROTECT, related_name="+")
    # Restored if the order ships before the acknowledgement. Empty where it is unknown.
    previous_address = models.JSONField(default=dict)
    # A shipment was reported and judged to use this address.
    is_shipped = models.BooleanField(default=False)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return str(self.order)
