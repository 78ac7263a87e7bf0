"""The status of a customer's refunds and reviews, for cards, chats and "My orders"."""

from dataclasses import dataclass

from django.conf import settings

from assistant.models import Card
from assistant.replies.orders import format_request_status
from bookstore.models import Refund, Review
from bookstore.orders.selectors import load_requests

TONES = {"approved": "success", "declined": "error", "withdrawn": "", "overtaken": ""}


@dataclass(frozen=True)
class RequestStatus:
    # An address change has a review and no refund; a self-service cancellation has no review.
    request: Refund | Review

    @property
    def review(self) -> Review | None:
        return self.request if isinstance(self.request, Review) else self.request.review

    @property
    def version(self) -> tuple[object, ...]:
        amount = self.request.amount if isinstance(self.request, Refund) else None
        return self.request.status, amount, self.review and self.review.status

    @property
    def text(self) -> str:
        return format_request_status(self.request)

    @property
    def tone(self) -> str:
        if self.request.status in (Refund.Status.HELD, Refund.Status.FAILED):
            return "warning"
        return TONES.get(self.review.status, "warning") if self.review else "success"

    @property
    def instructions(self) -> str:
        is_accepted = self.review and self.review.status == Review.Status.ACCEPTED
        return str(settings.RETURN_INSTRUCTIONS) if is_accepted else ""

    @property
    def is_withdrawable(self) -> bool:
        review = self.review
        return review is not None and Review.Status.WITHDRAWN in Review.TRANSITIONS[review.status]

    def is_result_of(self, card: Card) -> bool:
        key = (self.request.order_id, self.request.kind, self.review and self.review.id)
        if key != (card.order_id, card.kind, card.review_id):
            return False
        if self.review or not isinstance(refund := self.request, Refund):
            return True
        # An order can have many self-service refunds. The card's is the first that matches.
        is_match = (refund.copies, refund.amount > 0) == (card.selected, card.amount > 0)
        return is_match and refund.created_at >= card.created_at


def load_request_statuses(customer_id: int, order_ids: list[int]) -> list[RequestStatus]:
    return [*map(RequestStatus, load_requests(customer_id, order_ids))]
