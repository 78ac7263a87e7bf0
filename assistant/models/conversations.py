from uuid import uuid4

from django.conf import settings
from django.db import models
from django.db.models import F, Q
from django.utils import timezone
from django.utils.formats import date_format
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from bookstore.models import Customer

STALE_SUMMARY = Q(summarized_at=None) | Q(summarized_at__lt=F("active_at"))


class Conversation(models.Model):
    class State(models.TextChoices):
        ASSISTANT = "assistant", _("with the assistant")
        WAITING = "waiting", _("waiting for a person")
        WITH_PERSON = "with_person", _("with a person")

    class Channel(models.TextChoices):
        CHAT = "chat", _("chat")
        MCP = "mcp", _("connected app")

    id = models.UUIDField(primary_key=True, default=uuid4)
    customer = models.ForeignKey(
        Customer, models.PROTECT, "conversations", db_index=False, verbose_name=_("customer")
    )
    channel = models.CharField(_("channel"), max_length=8, choices=Channel, default=Channel.CHAT)
    state = models.CharField(_("state"), max_length=12, choices=State, default=State.ASSISTANT)
    agent = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, "+", null=True, blank=True)
    handed_over_at = models.DateTimeField(_("handed over at"), null=True, blank=True)
    created_at = models.DateTimeField(_("created at"), default=timezone.now)
    # The last message, from either side.
    active_at = models.DateTimeField(_("last message"), default=timezone.now, db_index=True)
    # Its share of the dashboard's counters: see `reviews.monitoring.summaries`.
    summary = models.JSONField(null=True, blank=True)
    # The `active_at` that `summary` covers. A hand-over, a rating or a click on a card clears it.
    summarized_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        verbose_name = _("conversation")
        verbose_name_plural = _("conversations")
        default_permissions = ["view"]
        permissions = [("answer_conversation", "Can answer handed-over conversations")]
        indexes = [
            models.Index(fields=["customer", "-active_at"], name="conversation_by_customer"),
            models.Index(fields=["handed_over_at"], name="inbox", condition=~Q(state="assistant")),
            models.Index(fields=["active_at"], name="stale_summaries", condition=STALE_SUMMARY),
        ]

    def __str__(self) -> str:
        return str(self.id)


class Message(models.Model):
    """A message from support or the server in a handed-over chat. The customer's are turns."""

    class Kind(models.TextChoices):
        SUPPORT = "support", _("Support wrote")
        HANDED_OVER = "handed_over", _("You are in line for a person. You can keep writing here.")
        UNANSWERED = (
            "unanswered",
            _(
                "Nobody is free right now. Your messages are saved: support will answer here, "
                "and we will e-mail you when they do. You can go back to the assistant at any time."
            ),
        )
        HANDED_BACK = "handed_back", _("You are back with the assistant.")

    conversation = models.ForeignKey(Conversation, models.CASCADE, related_name="messages")
    kind = models.CharField(max_length=12, choices=Kind)
    author = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, "+", null=True)
    text = models.TextField(blank=True)
    # Set on a notice that was given outside the opening hours.
    opens_at = models.DateTimeField(null=True, blank=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.kind

    @property
    def notice(self) -> str:
        """The text of a message from the server."""
        if not self.opens_at:
            return self._get_notice_within_opening_hours()
        opens_at = timezone.localtime(self.opens_at)
        return _(
            "Support is closed now. You can expect an answer here once it opens: %(day)s at "
            "%(time)s (%(zone)s). You can keep writing, or go back to the assistant."
        ) % {
            "day": date_format(opens_at, "l, j F"),
            "time": date_format(opens_at, "H:i"),
            "zone": f"UTC{opens_at:%:z}".removesuffix(":00"),
        }

    def _get_notice_within_opening_hours(self) -> str:
        if self.kind == self.Kind.UNANSWERED:
            customer = self.conversation.customer
            if not (customer.contact_email or customer.user.email):
                return gettext(
                    "Nobody is free right now. Your messages are saved, and support will answer "
                    "here. You can go back to the assistant at any time."
                )
        return self.get_kind_display()


class SavedReply(models.Model):
    """A text that any agent can insert into an answer."""

    title = models.CharField(_("title"), max_length=80, unique=True)
    text = models.TextField(_("text"))

    class Meta:
        verbose_name = _("saved reply")
        verbose_name_plural = _("saved replies")
        ordering = ["title"]

    def __str__(self) -> str:
        return self.title
