from collections.abc import Mapping

from django import forms
from django.utils.translation import gettext_lazy as _

from assistant.cards.forms import CopiesForm, NoteField
from bookstore.core.review_reasons import ReviewReason


class ApproveForm(CopiesForm):
    # The amount that the page showed, or that the agent enters if the shop's data is incomplete.
    amount = forms.DecimalField(label=_("Refund"), min_value=0, max_digits=12, decimal_places=2)
    left_out = NoteField(_("Why the other books are not refunded (the customer reads this)"))
    # The copies that the page's amount and warnings were calculated for.
    shown_books = forms.CharField(required=False)


def serialize_copies(copies: Mapping[int, int]) -> str:
    """A canonical string of the non-zero counts in `copies`, for comparison across requests."""
    return ",".join(f"{line_id}:{count}" for line_id, count in sorted(copies.items()) if count)


class DeclineForm(forms.Form):
    reason = NoteField(_("Reason (the customer reads this)"))
    note = NoteField(_("Internal note (only staff read this)"))


class OfferForm(forms.Form):
    """The offer that the start page showed."""

    amount = forms.DecimalField(
        label=_("Refund"), max_digits=12, decimal_places=2, widget=forms.HiddenInput
    )
    review_reason = forms.ChoiceField(
        choices=ReviewReason, required=False, widget=forms.HiddenInput
    )
