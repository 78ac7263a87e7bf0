"""The photo inputs of the problem card's form and of the JSON API. Both return re-encoded JPEGs."""

from base64 import b64decode
from io import BytesIO
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _
from rest_framework import serializers

from bookstore.core.api import BoundedListField
from bookstore.orders.photos import MAX_PHOTO_COUNT, reencode_photo


class PhotosInput(forms.FileInput):
    allow_multiple_selected = True


class PhotosField(forms.Field):
    widget = PhotosInput({"accept": "image/jpeg,image/png,image/webp"})

    def to_python(self, value: Any) -> list[bytes]:
        if len(files := value or []) > MAX_PHOTO_COUNT:
            raise ValidationError(_("Attach up to %(limit)s photos.") % {"limit": MAX_PHOTO_COUNT})
        photos = []
        for file in files:
            try:
                photos.append(reencode_photo(file))
            except ValidationError as error:
                raise ValidationError(f"{file.name}: {error.message}") from None
        return photos


class Base64PhotosField(BoundedListField):
    child = serializers.CharField()

    def __init__(self, **options: Any) -> None:
        super().__init__(max_length=MAX_PHOTO_COUNT, **options)

    def to_internal_value(self, data: Any) -> list[bytes]:
        texts = super().to_internal_value(data)
        try:
            files = [BytesIO(b64decode(text, validate=True)) for text in texts]
        except ValueError:
            raise ValidationError(_("A photo must be encoded in Base64.")) from None
        for index, file in enumerate(files):
            file.name = f"photos[{index}]"
        return PhotosField().to_python(files)
