"""The admin pages of the texts that agents insert into their answers."""

from django import forms
from django.conf import settings
from django.contrib import admin
from django.utils.text import Truncator
from django.utils.translation import gettext_lazy as _

from assistant.models import SavedReply
from bookstore.core.masked_fields import MaskedCharField


class SavedReplyForm(forms.ModelForm[SavedReply]):
    text = MaskedCharField(
        label=_("Text"),
        max_length=settings.MESSAGE_MAX_LENGTH,
        widget=forms.Textarea,
        help_text=_("Every agent can insert it into an answer, and edit it before sending."),
    )

    class Meta:
        model = SavedReply
        fields = ["title", "text"]
        field_classes = {"title": MaskedCharField}


@admin.register(SavedReply)
class SavedReplyAdmin(admin.ModelAdmin[SavedReply]):
    form = SavedReplyForm
    list_display = ("title", "format_preview")
    search_fields = ("title", "text")
    show_full_result_count = False
    actions = None

    @admin.display(description=_("text"))
    def format_preview(self, reply: SavedReply) -> str:
        return Truncator(reply.text).chars(120)
