from collections.abc import Mapping
from typing import Any

from django import forms
from django.utils.translation import gettext_lazy as _


def _build_field(label: Any, autocomplete: str, max_length: int, **options: Any) -> forms.CharField:
    widget = forms.TextInput({"autocomplete": f"shipping {autocomplete}"})
    return forms.CharField(label=label, max_length=max_length, widget=widget, **options)


class AddressForm(forms.Form):
    name = _build_field(_("Recipient"), "name", 120)
    street = _build_field(_("Street address"), "street-address", 300)
    city = _build_field(_("District and city"), "address-level2", 120)
    postcode = _build_field(_("Postcode"), "postal-code", 20, required=False)
    country = _build_field(_("Country"), "country-name", 60)


def format_address(address: Mapping[str, str]) -> str:
    return ", ".join(address[name] for name in AddressForm.base_fields if address.get(name))
