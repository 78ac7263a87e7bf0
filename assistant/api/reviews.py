from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.generics import get_object_or_404
from rest_framework.mixins import ListModelMixin
from rest_framework.request import Request
from rest_framework.response import Response

from assistant.api.view import REFUSALS, CustomerView
from bookstore.models import Review
from bookstore.orders.services.decisions import withdraw_review


class ReviewSerializer(serializers.ModelSerializer[Review]):
    order = serializers.CharField(source="order.number")

    class Meta:
        model = Review
        fields = ["id", "kind", "order", "status", "decline_reason", "created_at", "decided_at"]


class ReviewView(CustomerView):
    serializer_class = ReviewSerializer
    queryset = Review.objects.none()

    def get_queryset(self) -> QuerySet[Review]:
        reviews = Review.objects.filter(customer_id=self.customer_id)
        return reviews.select_related("order").order_by("-id")


class Reviews(ListModelMixin, ReviewView):
    @extend_schema(responses={200: ReviewSerializer(many=True), **REFUSALS})
    def get(self, request: Request) -> Response:
        """What the customer has sent to support, newest first."""
        return self.list(request)


class Withdraw(ReviewView):
    @extend_schema(request=None, responses={200: ReviewSerializer, **REFUSALS})
    def post(self, request: Request, id: int) -> Response:
        review = get_object_or_404(self.get_queryset(), id=id)
        withdraw_review(review=review, actor=self.actor)
        return Response(ReviewSerializer(review).data)
