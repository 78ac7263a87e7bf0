from django.conf import settings
from django.db import models
from django.utils.translation import gettext_lazy as _


class Customer(models.Model):
    """Shares its id with its user, who holds the name and the e-mail address."""

    user = models.OneToOneField(settings.AUTH_USER_MODEL, models.PROTECT, primary_key=True)
    # Empty until the customer shows a preference.
    language = models.CharField(_("language"), max_length=2, blank=True, db_default="")
    # Set while an erasure is blocked by an open order, review or refund.
    erasure_requested_at = models.DateTimeField(_("erasure requested at"), null=True, blank=True)
    erased_at = models.DateTimeField(_("erased at"), null=True, blank=True)
    # A visitor who chats without signing in: see `bookstore.accounts.guests`.
    is_guest = models.BooleanField(default=False, db_default=False)
    # A guest's unverified address for support's answers. Never an identity.
    contact_email = models.EmailField(blank=True, db_default="")

    class Meta:
        verbose_name = _("customer")
        verbose_name_plural = _("customers")
        default_permissions = ["view"]
        indexes = [
            models.Index(
                fields=["erasure_requested_at"],
                condition=models.Q(erasure_requested_at__isnull=False),
                name="waiting_erasures",
            ),
            models.Index(fields=["user"], condition=models.Q(is_guest=True), name="guests"),
        ]

    def __str__(self) -> str:
        if self.is_guest:
            return str(_("Guest %(number)s") % {"number": self.pk})
        return self.user.get_full_name() or self.user.get_username()


class ErasedCustomer(models.Model):
    """A keyed hash of an erased e-mail address, so that a later import does not recreate it."""

    email_digest = models.CharField(max_length=64, primary_key=True)
    customer = models.ForeignKey(Customer, models.PROTECT)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.email_digest


class CustomerToken(models.Model):
    """Authorizes its bearer as one customer for a few minutes. Deleting it revokes it."""

    digest = models.CharField(max_length=64, primary_key=True)
    customer = models.ForeignKey(Customer, models.CASCADE)
    # Both empty for a token that only reads orders. No foreign keys: they are a layer above.
    conversation = models.UUIDField(null=True)
    turn = models.UUIDField(null=True, db_index=True)
    # The digest of the token that this was exchanged for. It is revoked with its parent.
    parent = models.CharField(max_length=64, blank=True, db_default="")
    expires_at = models.DateTimeField(db_index=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.digest[:8]


class SignInLink(models.Model):
    """A used sign-in link. An unused one has no row, and is verified by its signature."""

    digest = models.CharField(max_length=64, primary_key=True)
    expires_at = models.DateTimeField(db_index=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.digest[:8]
