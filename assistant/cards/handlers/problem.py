from typing import Any

from django import forms
from django.utils import timezone
from django.utils.text import capfirst
from django.utils.translation import gettext_lazy as _
from rest_framework import serializers

from assistant.cards.forms import NOTE_MAX_LENGTH, CopiesForm, Line, NoteField
from assistant.cards.handlers import Action, CardHandler
from assistant.cards.photo_fields import Base64PhotosField, PhotosField
from assistant.models import Card
from audit.codes import AuditResult
from bookstore.core.action_kinds import ActionKind
from bookstore.core.masking import mask_card_numbers
from bookstore.models import Order, Photo, Review
from bookstore.orders.problem_policy import get_claimable_copies
from bookstore.orders.selectors import load_order_snapshot
from bookstore.orders.services.base import ChangeResult
from bookstore.orders.services.problems import report_problem
from bookstore.orders.snapshots import OrderSnapshot


def _build_choice_field(label: Any, choices: Any) -> forms.ChoiceField:
    options = [(code, capfirst(text)) for code, text in choices]
    # Unlike ChoiceField's own, these messages do not quote the input.
    messages = forms.ModelChoiceField.default_error_messages
    options = [("", _("Choose…")), *options]
    return forms.ChoiceField(label=label, choices=options, error_messages=dict(messages))


class StaffProblemForm(CopiesForm):
    problem = _build_choice_field(_("Problem"), Review.Problem.choices)
    remedy = _build_choice_field(_("Remedy"), Review.Remedy.choices)
    note: forms.CharField = NoteField(_("The customer's reason"))
    photos = PhotosField(label=_("Photos (optional, up to 5)"), required=False)

    def __init__(self, order: Order, **options: Any) -> None:
        snapshot = load_order_snapshot(order)
        counts = get_claimable_copies(snapshot, timezone.now())
        books = [(line, counts[line.id]) for line in snapshot.lines if line.id in counts]
        super().__init__(books=books, **options)


class ProblemForm(StaffProblemForm):
    field_prefix = "book"
    remedy = _build_choice_field(_("What would you like?"), Review.Remedy.choices)
    note = forms.CharField(
        label=_("Details (optional)"),
        max_length=NOTE_MAX_LENGTH,
        required=False,
        widget=forms.Textarea({"rows": 2}),
    )

    def __init__(self, order: Order, **options: Any) -> None:
        super().__init__(order, **options)
        # The server cannot refill a file input, so the browser keeps it after a refusal.
        self.fields["photos"].widget.attrs["hx-preserve"] = self.is_bound

    def build_quantity_field(self, line: Line, max_count: int) -> forms.Field:
        if max_count == 1:
            is_only_book = len(self.books) == 1
            return forms.BooleanField(label=line.title, required=False, initial=is_only_book)
        field = super().build_quantity_field(line, max_count)
        field.required, field.help_text = False, _("up to %(n)s") % {"n": max_count}
        return field


class ProblemHandler(CardHandler):
    code = ActionKind.PROBLEM
    outcomes = (AuditResult.SENT_TO_REVIEW,)
    api_fields = {
        "problem": serializers.ChoiceField(Review.Problem.choices, required=False),
        "remedy": serializers.ChoiceField(Review.Remedy.choices, required=False),
        "photos": Base64PhotosField(required=False, help_text="Up to 5 images, in Base64."),
    }

    start_link_label = _("Report a problem")
    start_copies_heading = _("Copies")
    start_title = _("Report a problem with order %(order)s")

    def execute(self, action: Action) -> ChangeResult:
        values = {**action.options, **action.input}
        return report_problem(
            order=action.order,
            copies=values.get("copies") or action.selected,
            problem=values.get("problem", ""),
            remedy=values.get("remedy", ""),
            note=mask_card_numbers(values.get("note", "")),
            photos=values.get("photos", ()),
            actor=action.actor,
            origin=action.origin,
        )

    def build_form(self, order: Order, **options: Any) -> CopiesForm:
        return ProblemForm(order, **options)

    def build_staff_form(self, order: Order, **options: Any) -> CopiesForm:
        return StaffProblemForm(order, **options)

    def can_staff_start(self, order: OrderSnapshot) -> bool:
        return bool(get_claimable_copies(order, timezone.now()))

    def get_card_context(self, card: Card) -> dict[str, Any]:
        photos = Photo.objects.filter(review=card.review_id or 0)
        return {"photo_ids": photos.values_list("id", flat=True)}
