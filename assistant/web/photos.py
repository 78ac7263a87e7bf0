from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.views.decorators.http import require_safe

from assistant.web.customer_view import customer_view
from bookstore.models import Photo


@require_safe
@customer_view
def show_photo(request: HttpRequest, customer_id: int, photo_id: int) -> HttpResponse:
    photo = get_object_or_404(Photo, id=photo_id, review__customer=customer_id)
    return HttpResponse(bytes(photo.data), "image/jpeg")
