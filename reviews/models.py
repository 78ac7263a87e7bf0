from django.db import models
from django.utils.translation import gettext_lazy as _

from bookstore.models import Refund


class Day(models.Model):
    """One day's counters, so that the dashboard reads one row for each day at any load."""

    date = models.DateField(primary_key=True)
    # A `reviews.monitoring.counters.Counters`. It holds nothing about any one customer.
    figures = models.JSONField()
    # The sum of this day and all before it, for the metrics.
    totals = models.JSONField()
    # The counters include everything before this time.
    counted_at = models.DateTimeField()

    class Meta:
        # The title of its admin page.
        verbose_name = verbose_name_plural = _("dashboard")
        default_permissions = ["view"]

    def __str__(self) -> str:
        return str(self.date)


class OutcomeDay(models.Model):
    """How one day's conversations ended. Unlike a `Day`, it changes when one is continued."""

    date = models.DateField(primary_key=True)
    # A `reviews.monitoring.counters.Counters`. It holds nothing about any one customer.
    counters = models.JSONField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return str(self.date)


class RefundTrace(Refund):
    """A proxy that provides the admin URL of the refund trace page."""

    class Meta:
        proxy = True
        default_permissions = ()
