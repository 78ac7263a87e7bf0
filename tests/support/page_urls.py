"""The URLs of pages and API lists, for query counts and benchmarks."""

from assistant.help import demo as articles
from assistant.models import Turn
from assistant.turns.hand_over import request_hand_over
from assistant.turns.send import start_conversation
from audit.models import AuditEntry
from audit.writer import Actor
from tests.support.actions import cancel_via_card, create_card, get_order

CUSTOMER_PATHS = [
    *("/chat/", "/chat/{chat}/", "/cards/{card}/", "/orders/", "/help/", "/help/en/returns/"),
    *("/accounts/apps/", "/api/v1/orders/", "/api/v1/orders/1042/", "/api/v1/cards/"),
    *("/api/v1/conversations/", "/api/v1/turns/{turn}/", "/api/v1/reviews/"),
]
STAFF_PATHS = [
    *("", "bookstore/review/", "bookstore/review/?stage=all", "bookstore/review/next/"),
    *("bookstore/review/?stage=all&reason__exact=stale_import", "bookstore/review/?q=1045"),
    *("bookstore/review/{review}/change/", "bookstore/order/", "bookstore/order/?q=1042"),
    *("bookstore/order/?q=ada@example.com", "bookstore/order/{order}/change/"),
    *("bookstore/refund/", "bookstore/refund/?status__exact=failed", "bookstore/customer/"),
    *("bookstore/customer/{customer}/change/", "bookstore/mail/", "bookstore/todo/"),
    *("bookstore/todo/csv/", "bookstore/shopevent/", "bookstore/conflict/"),
    *("bookstore/failedrefund/", "bookstore/orderimport/", "auth/user/", "auth/user/?q=ada"),
    *("assistant/conversation/", "assistant/conversation/?stage=all"),
    *("assistant/conversation/{chat}/change/", "assistant/helparticle/", "assistant/switch/"),
    *("audit/auditentry/", "audit/auditentry/{entry}/", "audit/auditentry/?customer=ada"),
    *("audit/auditentry/?agent=support", "audit/auditentry/?agent=support2"),
    *("audit/auditentry/?tool=preview_cancellation", "audit/auditentry/?decision=error"),
    *("audit/auditentry/?tool=preview_cancellation&decision=denied", "audit/seal/"),
    *("audit/auditentry/?order=1042", "audit/auditentry/export/?customer=ada"),
    *("reviews/day/", "reviews/refundtrace/{refund}/"),
]


def create_page_urls(ada):
    """Create the rows that the URLs refer to. Return `{username: {pattern: path}}`."""
    articles.seed_articles()
    cancel_via_card(ada, 1042)
    cancel_via_card(ada, 1045)
    chat = start_conversation(ada.pk)
    outcomes = [{"code": "orders", "orders": ["1042", "1044", "1045"]}, {"code": "refunds"}]
    turn = Turn.objects.create(
        conversation=chat, customer_id=ada.pk, text="Orders?", status="done", outcomes=outcomes
    )
    request_hand_over(conversation=chat, actor=Actor("customer", ada.pk))
    ids = {
        **{"chat": chat.id, "turn": turn.id, "card": create_card(ada, 1044).id, "customer": ada.pk},
        **{"order": get_order(1042).pk, "refund": get_order(1042).refunds.get().pk},
        **{"review": get_order(1045).reviews.get().pk, "entry": AuditEntry.objects.first().pk},
    }
    return {
        "ada": {path: path.format(**ids) for path in CUSTOMER_PATHS},
        "admin": {f"/admin/{path}": f"/admin/{path}".format(**ids) for path in STAFF_PATHS},
    }
