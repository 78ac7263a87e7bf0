"""The validation that the product API and product files share."""

from django.core.exceptions import ValidationError
from django.core.validators import URLValidator
from django.utils.translation import gettext as _
from stdnum import isbn

MAX_SKU_LENGTH, MAX_URL_LENGTH, MAX_DESCRIPTION_LENGTH = 100, 500, 20_000
MAX_STOCK = 10**9


def parse_sku(text: str) -> str:
    if not (0 < len(sku := text.strip()) <= MAX_SKU_LENGTH and sku.isprintable()):
        raise ValueError(_("A SKU has 1 to 100 printable characters."))
    return sku


def parse_isbn(text: str) -> str:
    if not isbn.is_valid(text):
        raise ValueError(_("This must be an ISBN-10 or ISBN-13 with a correct check digit."))
    return str(isbn.to_isbn13(isbn.compact(text)))


def parse_product_url(text: str) -> str:
    validator = URLValidator(schemes=["https"])
    validator.max_length = MAX_URL_LENGTH
    try:
        validator(text)
        if text.isprintable():
            return text
    except ValidationError:
        pass
    raise ValueError(_("This must be an https URL of up to 500 characters."))
