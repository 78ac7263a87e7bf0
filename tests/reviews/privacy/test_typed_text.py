"""What customers and staff type must not be stored where it does not belong."""

import pytest

from assistant.models import Message, SavedReply
from assistant.turns.hand_over import request_hand_over
from assistant.turns.send import start_conversation
from audit.models import AuditEntry
from audit.writer import Actor
from bookstore.core.masking import mask_order_number
from bookstore.models import Conflict
from bookstore.orders.services.conflicts import get_conflict_state
from tests.bookstore.accounts.apps import bearing
from tests.bookstore.integrations.shop import KEY
from tests.support.actions import cancel_via_card, get_order
from tests.support.agent import build_call_step

TYPED, MASKED = "Card 4111 1111 1111 1111", "Card [card]"


@pytest.fixture
def order(ada):
    cancel_via_card(ada, 1042)
    return get_order(1042)


@pytest.mark.parametrize(
    ("number", "own_numbers", "expected"),
    [
        ("1043", ["1042"], "1043"),
        ("KB-78", ["KB-77"], "KB-78"),
        ("x9z", ["x9z"], "x9z"),
        ("zeynepuniq1985", ["1042"], "?"),
        ("ZY-85", ["KB-77"], "?"),
        ("19850412", ["1042"], "?"),
        ("5321234567", ["1000000001"], "?"),
        ("1043", [], "?"),
    ],
)
def test_mask_order_number_keeps_only_the_shops_format(number, own_numbers, expected):
    assert mask_order_number(number, own_numbers) == expected


def test_text_typed_as_an_order_number_is_not_audited(agent, ada):
    step = build_call_step("preview_cancellation", numbers=["zeynepuniq1985"])
    agent.say(ada, "hm", step)

    assert AuditEntry.objects.filter(reason="order_not_found", order="?").exists()
    assert "zeynep" not in str(list(AuditEntry.objects.values()))


@pytest.mark.parametrize(
    ("kind", "step"),
    [("order.cancelled", "done"), ("refund.due", "paid"), ("refund.due", "failed")],
)
def test_card_number_in_a_reference_is_masked(order, support, client_of, kind, step):
    event = order.events.get(kind=kind)
    form = {"step": step, "reference": TYPED}
    client_of(support).post(f"/admin/bookstore/todo/{event.pk}/change/", form)

    stored = str([*order.events.values("reference"), *order.refunds.values("reference")])
    assert (MASKED in stored, "4111" in stored) == (True, False)


def test_card_number_in_the_shops_failure_reason_is_masked(order, settings):
    settings.SHOP_API_KEY = KEY
    path = f"/api/v1/shop/refunds/{order.events.get(kind='refund.due').payment_id}/failed/"
    bearing(KEY).post(path, {"reason": TYPED}, "application/json")

    assert order.refunds.get().reference == MASKED


def test_card_number_in_a_correction_is_masked(order, support, client_of):
    client, event = client_of(support), order.events.get(kind="refund.due")
    client.post(f"/admin/bookstore/todo/{event.pk}/change/", {"step": "paid", "reference": "R"})
    refund = order.refunds.get()
    form = {"paid_at": refund.paid_at.isoformat(), "reason": TYPED}
    client.post(f"/admin/bookstore/refund/{refund.pk}/change/", form)

    assert Conflict.objects.get().note == MASKED


def test_card_number_in_an_answer_is_masked(ada, support, client_of):
    chat = start_conversation(ada.pk)
    request_hand_over(conversation=chat, actor=Actor("customer", ada.pk))
    form = {"step": "answer", "text": TYPED}
    client_of(support).post(f"/admin/assistant/conversation/{chat.pk}/change/", form)

    assert Message.objects.get(author=support).text == MASKED


def test_card_number_in_a_saved_reply_is_masked(support, client_of):
    client_of(support).post("/admin/assistant/savedreply/add/", {"title": TYPED, "text": TYPED})

    assert list(SavedReply.objects.values_list("title", "text")) == [(MASKED, MASKED)]


def test_conflict_note_is_masked_and_hidden_from_auditors(order, support, auditor, client_of):
    order.refunds.update(status="held")
    order.events.update(status="dropped")
    conflict = Conflict.objects.create(order=order, kind="payment_changed")
    path = f"/admin/bookstore/conflict/{conflict.pk}/change/"
    form = {"resolution": "pay", "seen": get_conflict_state(order).seen, "note": TYPED}
    client_of(support).post(path, form)

    assert Conflict.objects.get().note == MASKED
    assert MASKED in client_of(support).get(path).text
    page = client_of(auditor).get(path)
    assert (page.status_code, MASKED in page.text) == (200, False)
