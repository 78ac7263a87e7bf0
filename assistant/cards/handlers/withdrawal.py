from typing import Any

from assistant.cards.handlers import Action, CardHandler
from assistant.models import Card
from audit.codes import AuditResult
from bookstore.core.action_kinds import ActionKind
from bookstore.orders.services.base import ChangeResult
from bookstore.orders.services.decisions import withdraw_review


class WithdrawalHandler(CardHandler):
    code = ActionKind.WITHDRAWAL
    changes_order = False
    outcomes = (AuditResult.WITHDRAWN,)
    prefetch_lookups = ("order__reviews",)

    def execute(self, action: Action) -> ChangeResult:
        review = action.order.reviews.get(pk=action.options["review"])
        withdraw_review(review=review, actor=action.actor, origin=action.origin)
        return ChangeResult(AuditResult.WITHDRAWN)

    def get_card_context(self, card: Card) -> dict[str, Any]:
        reviews = {str(each.pk): each for each in card.order.reviews.all()} if card.order else {}
        return {"target_review": reviews.get(card.form_options.get("review", ""))}
