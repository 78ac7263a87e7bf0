from django.db import models
from django.db.models import Q
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from .customers import Customer
from .orders import Order
from .reviews import Review


class Mail(models.Model):
    """The mail outbox. A row commits with the change that it reports.

    It holds no address and no text: both are looked up when it is sent.
    """

    class Status(models.TextChoices):
        WAITING = "waiting", _("waiting")
        SENT = "sent", _("sent")
        # The customer was erased, or there is no address to write to.
        SKIPPED = "skipped", _("skipped")
        FAILED = "failed", _("failed")

    template = models.CharField(_("mail"), max_length=40)
    # The customer concerned, who is also the recipient unless `to_support` is set.
    customer = models.ForeignKey(Customer, models.PROTECT, null=True, verbose_name=_("customer"))
    to_support = models.BooleanField(_("to support"), default=False)
    order = models.ForeignKey(Order, models.PROTECT, null=True, verbose_name=_("order"))
    review = models.ForeignKey(Review, models.PROTECT, null=True)
    # Ids and codes for the template, never a secret.
    details = models.JSONField(default=dict, db_default={})
    created_at = models.DateTimeField(_("created at"), default=timezone.now)

    status = models.CharField(_("status"), max_length=8, choices=Status, default=Status.WAITING)
    attempts = models.PositiveSmallIntegerField(_("attempts"), default=0)
    next_attempt_at = models.DateTimeField(_("next attempt"), default=timezone.now)
    # The exception type and the SMTP code. The server's message may contain the address.
    error = models.CharField(_("last error"), max_length=80, blank=True)

    class Meta:
        verbose_name = _("mail")
        verbose_name_plural = _("mail")
        default_permissions = ["view"]
        indexes = [
            models.Index(
                fields=["status", "next_attempt_at"],
                name="mail_unsent",
                condition=Q(status__in=["waiting", "failed"]),
            )
        ]

    def __str__(self) -> str:
        return self.template
