from uuid import UUID

from django.core.exceptions import BadRequest
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_POST

from assistant.models import Turn
from assistant.turns.ratings import rate_turn
from assistant.web.customer_view import customer_view, respond_done


@require_POST
@customer_view
def post_rating(request: HttpRequest, customer_id: int, turn_id: UUID) -> HttpResponse:
    if (rating := request.POST.get("rating")) not in ("", *Turn.Rating.values):
        raise BadRequest
    rate_turn(customer_id=customer_id, turn_id=turn_id, rating=str(rating))
    return respond_done(request)
