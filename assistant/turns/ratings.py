"""The customer's thumbs up or down on a reply."""

from uuid import UUID

from django.db import transaction

from assistant.models import Conversation, Turn
from assistant.turns.outcomes import parse_outcomes
from assistant.turns.questions import build_question_key
from bookstore.core.errors import Refusal, RefusalCode
from bookstore.core.locks import lock_customer


@transaction.atomic
def rate_turn(*, customer_id: int, turn_id: UUID, rating: str) -> Turn:
    """Replace the rating of the customer's turn. An empty `rating` removes it."""
    lock_customer(customer_id)
    if not (turn := Turn.objects.filter(id=turn_id, customer=customer_id).first()):
        raise Refusal(RefusalCode.TURN_NOT_FOUND)
    codes = {outcome.code for outcome in parse_outcomes(turn.outcomes)}
    if not turn.finished or codes == {"with_person"}:
        raise Refusal(RefusalCode.NO_REPLY_TO_RATE)
    if turn.rating == rating:
        return turn
    turn.rating, fields = rating, ["rating"]
    if "help" in codes and "no_help" not in codes:
        # An article that did not help leaves the question unanswered.
        turn.question_key = build_question_key(turn.text) if rating == Turn.Rating.DOWN else ""
        fields.append("question_key")
    Conversation.objects.filter(id=turn.conversation_id).update(summarized_at=None)
    turn.save(update_fields=fields)
    return turn
