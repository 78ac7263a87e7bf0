from typing import Any
from uuid import UUID

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from assistant.api.view import REFUSALS, CustomerView
from assistant.models import Turn
from assistant.turns.ratings import rate_turn
from bookstore.accounts.guests import enforce_guest_limits


class RatingSerializer(serializers.Serializer[Any]):
    rating = serializers.ChoiceField(
        Turn.Rating.choices, allow_blank=True, help_text="An empty string removes the rating."
    )


class Rating(CustomerView):
    @extend_schema(request=RatingSerializer, responses={200: RatingSerializer, **REFUSALS})
    def post(self, request: Request, id: UUID) -> Response:
        """Rate the reply of a finished turn. This replaces any earlier rating of it."""
        customer_id, rating = self.customer_id, self.validate_body(RatingSerializer)["rating"]
        enforce_guest_limits(request, "requests")
        turn = rate_turn(customer_id=customer_id, turn_id=id, rating=rating)
        return Response(RatingSerializer(turn).data)
