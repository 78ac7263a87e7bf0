"""Which reviews wait for support, and which one an agent should take next."""

from django.conf import settings
from django.db.models import Q, QuerySet
from django.db.models.functions import Coalesce
from django.utils import timezone

from bookstore.core.action_kinds import ActionKind
from bookstore.models import Review
from bookstore.orders.services.decisions import get_valid_approvals

# `Review.waiting_since`, for the database.
WAITING_SINCE = Coalesce("received_at", "created_at")
EARLIER_CLAIM_COUNT = 10


def get_waiting_reviews() -> QuerySet[Review]:
    return Review.objects.filter(status__in=Review.WAITING_FOR_SUPPORT)


def get_overdue_reviews() -> QuerySet[Review]:
    reviews = get_waiting_reviews().alias(since=WAITING_SINCE)
    return reviews.filter(since__lt=timezone.now() - settings.REVIEW_OVERDUE_AFTER)


def get_earlier_claims(review: Review) -> QuerySet[Review]:
    """The customer's other problem reports, on any order, newest first."""
    claims = Review.objects.filter(customer=review.customer_id, kind=ActionKind.PROBLEM)
    others = claims.exclude(pk=review.pk).select_related("order", "refund")
    return others.order_by("-created_at")[:EARLIER_CLAIM_COUNT]


def get_next_review(agent_id: int | None, after: Review | None = None) -> Review | None:
    """Return the oldest review that `agent_id` may approve and no other agent has claimed."""
    reviews = (
        get_waiting_reviews()
        .filter(Q(claimed_by=None) | Q(claimed_by=agent_id))
        .exclude(Q(customer=agent_id) | Q(started_by=agent_id))
        .exclude(approvals__in=get_valid_approvals().filter(agent=agent_id))
        .alias(since=WAITING_SINCE)
    )
    if after:
        since = after.waiting_since
        reviews = reviews.filter(Q(since__gt=since) | Q(since=since, pk__gt=after.pk))
    return reviews.order_by("since", "pk").first()
