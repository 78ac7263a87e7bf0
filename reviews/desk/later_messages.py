"""What the customer wrote after sending a request. No approval succeeds without having shown it."""

from collections.abc import Sequence

from django.http import HttpRequest

from assistant.models import Turn
from bookstore.core.errors import Refusal, RefusalCode
from bookstore.models import Review


def load_later_turns(review: Review) -> list[Turn]:
    """From every conversation, since a request from "My orders" belongs to none. Newest first."""
    turns = Turn.objects.filter(customer=review.customer_id, created_at__gt=review.created_at)
    return list(
        turns.exclude(text="").only("text", "created_at", "conversation").order_by("-created_at")
    )


def get_read_marker(turns: Sequence[Turn]) -> str:
    """Identifies the `turns` that a page shows. Empty if there is none."""
    return f"{len(turns)}:{turns[0].pk}" if turns else ""


def check_messages_read(request: HttpRequest, review: Review) -> None:
    marker = get_read_marker(load_later_turns(review))
    if marker and request.POST.get("read_marker") != marker:
        raise Refusal(RefusalCode.UNREAD_MESSAGE)
