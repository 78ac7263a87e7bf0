from assistant.cards.handlers import Action, CardHandler
from assistant.models import Conversation
from assistant.turns.hand_over import request_hand_over
from audit.codes import AuditResult
from bookstore.core.action_kinds import ActionKind
from bookstore.orders.services.base import ChangeResult


class HandOverHandler(CardHandler):
    code = ActionKind.HAND_OVER
    outcomes = (AuditResult.HANDED_OVER,)

    def execute(self, action: Action) -> ChangeResult:
        conversation = Conversation.objects.get(cards=action.origin.card)
        request_hand_over(conversation=conversation, actor=action.actor, card=action.origin.card)
        return ChangeResult(AuditResult.HANDED_OVER)
