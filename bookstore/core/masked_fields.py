from typing import Any

from django import forms

from bookstore.core.masking import mask_card_numbers


class MaskedCharField(forms.CharField):
    """For every text that staff type and that is stored. Card numbers in it are masked."""

    def clean(self, value: Any) -> str:
        return mask_card_numbers(super().clean(value))
