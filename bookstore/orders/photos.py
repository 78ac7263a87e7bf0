"""Validates an uploaded photo and re-encodes it, so that only its pixels are stored."""

from io import BytesIO
from typing import IO

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _
from PIL import Image, ImageOps

MAX_PHOTO_COUNT = 5
MAX_MEGABYTES = 10
MAX_MEGAPIXELS = 52
STORED_SIZE = (1600, 1600)
FORMATS = ("JPEG", "PNG", "WEBP")


def reencode_photo(file: IO[bytes]) -> bytes:
    """Return an upright JPEG without metadata, or raise ValidationError."""
    max_bytes = MAX_MEGABYTES * 2**20
    if len(data := file.read(max_bytes + 1)) > max_bytes:
        raise ValidationError(_("A photo can have up to %(limit)s MB.") % {"limit": MAX_MEGABYTES})
    try:
        image = _decode_image(data)
    except Image.DecompressionBombError, Image.DecompressionBombWarning:
        message = _("A photo can have up to %(limit)s megapixels.") % {"limit": MAX_MEGAPIXELS}
        raise ValidationError(message) from None
    # Pillow's decoders raise all of these for a damaged file.
    except OSError, SyntaxError, ValueError:
        raise ValidationError(_("A photo must be a JPEG, PNG or WebP image.")) from None
    # A new image has none of the original's EXIF data, comments or profiles.
    canvas, output = Image.new("RGB", image.size, "white"), BytesIO()
    canvas.paste(image, mask=image)
    canvas.save(output, "JPEG", quality=85)
    return output.getvalue()


def _decode_image(data: bytes) -> Image.Image:
    with Image.open(BytesIO(data), formats=FORMATS) as image:
        # Only the header has been read so far.
        if image.width * image.height > MAX_MEGAPIXELS * 10**6:
            raise Image.DecompressionBombError
        image.thumbnail(STORED_SIZE)
        return ImageOps.exif_transpose(image).convert("RGBA")
