from uuid import uuid4

from django.db import models
from django.db.models import Q
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from bookstore.core.action_kinds import ORDER_KINDS, ActionKind
from bookstore.core.review_reasons import ReviewReason
from bookstore.models import Customer, Order, Review
from bookstore.orders.policy import Offer

from .conversations import Conversation
from .turns import Turn


class Card(models.Model):
    """A proposal that waits for the customer's click. A trigger lets it close, but never change."""

    class Status(models.TextChoices):
        # An open card past `expires_at` is expired.
        OPEN = "open", _("open")
        CONFIRMED = "confirmed", _("confirmed")
        DISMISSED = "dismissed", _("dismissed")
        REPLACED = "replaced", _("replaced")

    id = models.UUIDField(primary_key=True, default=uuid4)
    customer = models.ForeignKey(Customer, models.PROTECT, "cards", verbose_name=_("customer"))
    # Both empty for a card made on "My orders".
    conversation = models.ForeignKey(Conversation, models.CASCADE, "cards", null=True)
    turn = models.ForeignKey(Turn, models.CASCADE, "cards", null=True)
    kind = models.CharField(_("kind"), max_length=24, choices=ActionKind)
    order = models.ForeignKey(Order, models.PROTECT, "cards", null=True, verbose_name=_("order"))
    amount = models.DecimalField(_("amount"), max_digits=12, decimal_places=2)
    review_reason = models.CharField(_("why"), max_length=20, choices=ReviewReason, blank=True)
    # [line id, count] pairs: the copies that the card acts on, or preselects.
    selected = models.JSONField(default=list, db_default=[], blank=True)
    # Other preselected form values, as codes. The agent worker writes both, so validate them.
    options = models.JSONField(default=dict, db_default={}, blank=True)
    # A digest of the books and currency that the card shows.
    contents = models.CharField(max_length=64)
    created_at = models.DateTimeField(_("created at"), default=timezone.now)
    expires_at = models.DateTimeField(_("expires at"))

    status = models.CharField(_("status"), max_length=12, choices=Status, default=Status.OPEN)
    # The review that the click opened.
    review = models.ForeignKey(Review, models.PROTECT, "cards", null=True)

    class Meta:
        verbose_name = _("card")
        verbose_name_plural = _("cards")
        default_permissions = ["view"]
        constraints = [
            models.UniqueConstraint(
                name="one_open_card",
                fields=["customer", "order", "kind"],
                condition=Q(status="open"),
                nulls_distinct=False,
            ),
            # The agent worker writes these columns, and the web copies them into audit entries.
            models.CheckConstraint(
                name="card_has_known_codes",
                condition=Q(review_reason__in=["", *ReviewReason.values])
                & (
                    Q(kind__in=[kind.value for kind in ORDER_KINDS], order__isnull=False)
                    | Q(kind="hand_over", order=None)
                ),
            ),
        ]

    def __str__(self) -> str:
        return str(self.id)

    @property
    def offer(self) -> Offer:
        return Offer(self.amount, self.review_reason)

    @property
    def copies(self) -> dict[int, int]:
        """`selected` by line id, or nothing if it is malformed."""
        try:
            return {int(line_id): int(count) for line_id, count in self.selected}
        except TypeError, ValueError:
            return {}

    @property
    def form_options(self) -> dict[str, str]:
        """`options` without any malformed value."""
        options = self.options if isinstance(self.options, dict) else {}
        return {name: value for name, value in options.items() if isinstance(value, str)}

    @property
    def route(self) -> str:
        return self.offer.route

    @property
    def state(self) -> str:
        """The status, or "expired"."""
        is_expired = self.status == self.Status.OPEN and self.expires_at <= timezone.now()
        return "expired" if is_expired else self.status
