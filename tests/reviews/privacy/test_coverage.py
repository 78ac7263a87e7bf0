"""A new model or text field may hold personal data, so the data inventory must list it."""

import pytest
from django.apps import apps
from django.db import models

from reviews.privacy.data_inventory import NON_PERSONAL_MODELS, PERSONAL_DATA

TEXT_FIELD_TYPES = (
    *(models.CharField, models.TextField, models.JSONField, models.BinaryField),
    *(models.FileField, models.GenericIPAddressField),
)


def test_inventory_lists_every_model():
    tables = [model._meta.label for model in apps.get_models() if not model._meta.proxy]
    assert sorted(tables) == sorted(
        [*NON_PERSONAL_MODELS, *(table.model for table in PERSONAL_DATA)]
    )


@pytest.mark.parametrize("table", [t for t in PERSONAL_DATA if not t.delete], ids=lambda t: t.model)
def test_inventory_lists_every_text_field_of_retained_rows(table):
    fields = apps.get_model(table.model)._meta.concrete_fields
    text_fields = {f.name for f in fields if isinstance(f, TEXT_FIELD_TYPES) and not f.choices}
    assert text_fields - {*table.cleared, *table.retained} == set()


@pytest.mark.parametrize("label", NON_PERSONAL_MODELS)
def test_non_personal_model_has_no_relation_to_customer(label):
    fields = apps.get_model(label)._meta.concrete_fields
    targets = {field.related_model._meta.label for field in fields if field.is_relation}
    # An import names the member of staff who uploaded it.
    staff = {"auth.User"} if label == "bookstore.OrderImport" else set()
    assert targets - staff <= NON_PERSONAL_MODELS.keys()
