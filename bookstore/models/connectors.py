from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from .orders import Order


class ShopConnection(models.Model):
    """The connector's state. There is at most one row, which another shop's address replaces."""

    url = models.CharField(max_length=500, unique=True)
    created_at = models.DateTimeField(default=timezone.now)
    is_writing_enabled = models.BooleanField(default=False)

    order_cursor = models.JSONField(default=dict)
    product_cursor = models.JSONField(default=dict)
    # The start of the unfinished pass over the orders, and its progress.
    pass_started_at = models.DateTimeField(null=True)
    read_count = models.PositiveIntegerField(default=0)
    total_count = models.PositiveIntegerField(null=True)
    # Every change to an order before this time has been read. NULL during the first sync.
    synced_at = models.DateTimeField(null=True)
    products_synced_at = models.DateTimeField(null=True)
    # When a page of orders was last stored.
    progressed_at = models.DateTimeField(null=True)

    # The latest sync's failure. Empty after a success.
    error = models.CharField(max_length=300, blank=True, default="")
    are_credentials_rejected = models.BooleanField(default=False)
    # A throttling shop's request to wait.
    paused_until = models.DateTimeField(null=True)
    # Staff have been mailed about the current outage.
    is_outage_reported = models.BooleanField(default=False)

    webhooks_checked_at = models.DateTimeField(null=True)
    webhook_error = models.CharField(max_length=300, blank=True, default="")
    webhook_received_at = models.DateTimeField(null=True)

    class Meta:
        verbose_name = _("shop connection")
        verbose_name_plural = _("shop connection")
        default_permissions = ["view", "change"]

    def __str__(self) -> str:
        return self.url


class OrderLink(models.Model):
    """An order's identity on the platform."""

    external_id = models.CharField(max_length=100, unique=True)
    # NULL for an order that could not be stored.
    order = models.OneToOneField(Order, models.PROTECT, null=True, related_name="link")
    # The platform's id of the account that owns the order's e-mail address.
    customer_external_id = models.CharField(max_length=100, blank=True, default="", db_index=True)
    # The start of the latest request that read it.
    read_at = models.DateTimeField()
    # Why that read could not be applied. Empty if it was.
    problem = models.CharField(max_length=300, blank=True, default="")

    class Meta:
        default_permissions = ()
        indexes = [
            models.Index(fields=["id"], condition=~models.Q(problem=""), name="unreadable_orders")
        ]

    def __str__(self) -> str:
        return self.external_id


class RefreshRequest(models.Model):
    """A record to read again from the shop. Repeated requests share one row."""

    # A `connectors.protocol.Resource`.
    resource = models.CharField(max_length=8)
    external_id = models.CharField(max_length=100)
    requested_at = models.DateTimeField(default=timezone.now)
    next_attempt_at = models.DateTimeField(default=timezone.now)
    # The start of the latest attempt, if it failed.
    failed_at = models.DateTimeField(null=True)

    class Meta:
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(
                name="one_refresh_for_a_record", fields=["resource", "external_id"]
            )
        ]

    def __str__(self) -> str:
        return f"{self.resource} {self.external_id}"
