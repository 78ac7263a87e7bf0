from uuid import uuid4

from django.db import models
from django.db.models import Q
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from bookstore.core.prepared import PreparedQuery
from bookstore.models import Customer

from .conversations import Conversation


class Turn(models.Model):
    """One message from the customer, and its outcomes."""

    class Status(models.TextChoices):
        QUEUED = "queued", _("queued")
        RUNNING = "running", _("running")
        DONE = "done", _("done")
        FAILED = "failed", _("failed")

    class Tier(models.TextChoices):
        # A button or an MCP call stated the step.
        PRESET = "preset", _("preset")
        ROUTER = "router", _("router")
        MODEL = "model", _("model")
        PERSON = "person", _("person")

    class Queue(models.TextChoices):
        QUICK = "quick"
        MODEL = "model"

    class Rating(models.TextChoices):
        UP = "up", _("helpful")
        DOWN = "down", _("not helpful")

    UNFINISHED = ("queued", "running")

    id = models.UUIDField(primary_key=True, default=uuid4)
    conversation = models.ForeignKey(Conversation, models.CASCADE, "turns", db_index=False)
    customer = models.ForeignKey(Customer, models.PROTECT, "turns", db_index=False)
    # With card numbers masked.
    text = models.TextField()
    # [{"tool": …, "arguments": …}], where no tier has to decide.
    preset = models.JSONField(default=list, blank=True)
    idempotency_key = models.CharField(max_length=200, blank=True)
    # The customer's remaining daily tokens, up to the limit for one turn.
    token_budget = models.PositiveIntegerField(default=0)
    # Written once, after the turn has ended, by `assistant.replies.history`.
    reply = models.JSONField(null=True, blank=True)
    # Sent by a guest. It stays set after a sign-in has moved the turn to an account.
    is_guest = models.BooleanField(default=False, db_default=False)
    attempts = models.PositiveSmallIntegerField(default=1)
    created_at = models.DateTimeField(default=timezone.now, db_index=True)
    # The customer's rating of the reply.
    rating = models.CharField(max_length=4, choices=Rating, blank=True, default="", db_default="")
    # Set while the dashboard lists `text` as unanswered: see `assistant.turns.questions`.
    question_key = models.TextField(blank=True, default="", db_default="")

    # The agent worker writes the rest, so the web treats it as untrusted.
    status = models.CharField(max_length=8, choices=Status, default=Status.QUEUED)
    queue = models.CharField(max_length=8, choices=Queue, default=Queue.QUICK)
    # After this, the sweep assumes that the worker died or the broker lost the message.
    lease_until = models.DateTimeField(default=timezone.now)
    language = models.CharField(max_length=2, default="en")
    tier = models.CharField(max_length=8, choices=Tier, blank=True)
    # Codes and ids: see `assistant.turns.outcomes`.
    outcomes = models.JSONField(default=list, blank=True)
    # [{"tool", "error" (a code, or ""), "count", "size" (bytes of result), "ms"}], in order.
    calls = models.JSONField(default=list, blank=True)
    # What the next turn needs of this one's dialogue state, as codes and ids.
    dialogue = models.JSONField(default=dict, db_default={}, blank=True)
    model_rounds = models.PositiveSmallIntegerField(default=0)
    prompt_tokens = models.PositiveIntegerField(default=0)
    output_tokens = models.PositiveIntegerField(default=0)
    cost = models.DecimalField(max_digits=12, decimal_places=6, default=0)
    finished_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        verbose_name = _("turn")
        verbose_name_plural = _("turns")
        default_permissions = ["view"]
        indexes = [
            models.Index(fields=["conversation", "created_at"], name="turn_by_conversation"),
            models.Index(fields=["customer", "created_at"], name="turn_by_customer"),
            models.Index(
                fields=["customer"], name="turn_without_reply", condition=Q(reply__isnull=True)
            ),
            models.Index(fields=["created_at"], condition=Q(is_guest=True), name="guest_turns"),
            models.Index(
                fields=["created_at"], condition=~Q(question_key=""), name="unanswered_by_time"
            ),
            models.Index(
                fields=["question_key"], condition=~Q(question_key=""), name="unanswered_by_key"
            ),
        ]
        constraints = [
            models.UniqueConstraint(
                name="one_running_turn",
                fields=["conversation"],
                condition=Q(status__in=["queued", "running"]),
            ),
            models.UniqueConstraint(
                name="one_turn_per_key",
                fields=["conversation", "idempotency_key"],
                condition=~Q(idempotency_key=""),
            ),
        ]

    def __str__(self) -> str:
        return str(self.id)

    @property
    def finished(self) -> bool:
        return self.status not in self.UNFINISHED


class Switch(models.Model):
    """Disables one tool, or the whole assistant. A name without a row is enabled."""

    ASSISTANT = "assistant"

    # A tool's name, or ASSISTANT.
    name = models.CharField(_("name"), max_length=40, primary_key=True)
    on = models.BooleanField(_("on"), default=True)

    class Meta:
        verbose_name = _("switch")
        # The name of its page in admin.
        verbose_name_plural = _("tools and switches")
        default_permissions = ["view", "change"]

    def __str__(self) -> str:
        return self.name

    @classmethod
    def fetch_disabled_names(cls) -> set[str]:
        return set(_fetch_disabled_names())


@PreparedQuery
def _fetch_disabled_names() -> models.QuerySet[Switch, str]:
    return Switch.objects.filter(on=False).values_list("name", flat=True)
