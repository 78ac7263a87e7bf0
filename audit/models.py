import json

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import Q
from django.db.models.functions import Now
from django.utils.translation import gettext_lazy as _


class AuditEntry(models.Model):
    """Ids, codes, amounts and lengths, never free text, so erasure never has to change it."""

    class Source(models.TextChoices):
        ASSISTANT = "assistant", _("assistant")
        CUSTOMER = "customer", _("customer")
        STAFF = "staff", _("staff")
        SHOP = "shop", _("shop")
        SYSTEM = "system", _("system")

    class Decision(models.TextChoices):
        ALLOWED = "allowed", _("allowed")
        DENIED = "denied", _("denied")
        ERROR = "error", _("error")

    # The agent worker may set neither `at`, `source` nor `approved_by`: it gets these defaults.
    at = models.DateTimeField(_("at"), db_default=Now())
    source = models.CharField(_("source"), max_length=16, choices=Source, db_default="assistant")
    approved_by = ArrayField(models.BigIntegerField(), db_default=[], verbose_name=_("approved by"))

    user_id = models.BigIntegerField(_("user"), null=True)
    customer_id = models.BigIntegerField(_("customer"), null=True)
    tool = models.CharField(_("tool"), max_length=40)
    arguments = models.JSONField(_("arguments"), db_default={})
    decision = models.CharField(_("decision"), max_length=8, choices=Decision)
    reason = models.CharField(_("reason"), max_length=40, db_default="")
    result = models.CharField(_("result"), max_length=40, db_default="")
    order = models.CharField(_("order"), max_length=32, db_default="")
    amount = models.DecimalField(_("amount"), max_digits=12, decimal_places=2, null=True)
    currency = models.CharField(_("currency"), max_length=3, db_default="")
    turn = models.UUIDField(_("turn"), null=True)
    card = models.UUIDField(_("card"), null=True)
    review = models.BigIntegerField(_("review"), null=True)
    refund = models.BigIntegerField(_("refund"), null=True)
    policy = models.CharField(_("policy"), max_length=120)

    class Meta:
        verbose_name = _("audit entry")
        verbose_name_plural = _("audit entries")
        default_permissions = ["view"]
        # Lists are ordered by `at`, so each filter's index includes it.
        indexes = [
            models.Index(fields=["at", "id"], name="audit_at"),
            models.Index(fields=["customer_id", "at"], name="audit_customer"),
            models.Index(fields=["tool", "at"], name="audit_tool"),
            models.Index(
                fields=["at", "tool", "decision"], name="audit_staff", condition=Q(source="staff")
            ),
            models.Index(fields=["user_id", "at"], name="audit_agent", condition=Q(source="staff")),
            models.Index(
                "approved_by__0", "at", name="audit_approver", condition=Q(source="staff")
            ),
            models.Index(
                fields=["decision", "tool", "at"],
                name="audit_refusal_by_tool",
                condition=~Q(decision="allowed"),
            ),
            models.Index(
                fields=["decision", "at"], name="audit_refusal", condition=~Q(decision="allowed")
            ),
            models.Index(fields=["order"], name="audit_order", condition=~Q(order="")),
            models.Index(fields=["turn"], name="audit_turn", condition=Q(turn__isnull=False)),
        ]

    def __str__(self) -> str:
        return f"{self.pk} {self.tool}"

    @property
    def account_id(self) -> int | None:
        """The account that this entry changed. A forged entry's `arguments` can be any JSON."""
        account = self.arguments.get("account") if isinstance(self.arguments, dict) else None
        return account if isinstance(account, int) else None

    @property
    def arguments_as_json(self) -> str:
        return json.dumps(self.arguments, ensure_ascii=False)


class Seal(models.Model):
    """One link of the keyed hash chain: the entries that one run of the sealer found."""

    position = models.BigIntegerField(primary_key=True)
    at = models.DateTimeField()
    entry_ids = ArrayField(models.BigIntegerField())
    # The concatenated SHA-256 digests of those entries.
    fingerprints = models.BinaryField()
    # The highest of `entry_ids`, by which the sealer finds its recent work.
    last_entry = models.BigIntegerField(db_index=True)
    # Every authentic entry up to this id, or before this time, is in this seal or an earlier one.
    settled_id = models.BigIntegerField()
    settled_at = models.DateTimeField()
    # Ids of entries whose timestamp is outside this seal's interval.
    misdated = ArrayField(models.BigIntegerField())
    # Whether the previous seal was invalid, or the chain truncated, when this one was made.
    after_break = models.BooleanField()
    digest = models.BinaryField()

    class Meta:
        # The title of its admin page.
        verbose_name = verbose_name_plural = _("verification")
        default_permissions = ()

    def __str__(self) -> str:
        return str(self.position)
