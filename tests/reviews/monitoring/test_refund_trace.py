from assistant.cards.buttons import dismiss_card, renew_card
from assistant.models import Card
from audit.writer import SHOP
from bookstore.models import Refund, Review
from bookstore.orders.services.decisions import approve_review, withdraw_review
from bookstore.orders.services.payments import report_paid
from tests.support.actions import as_staff, cancel_via_card, click_card, create_card, expect_refusal
from tests.support.agent import build_call_step


def get_trace(client, refund):
    page = client.get(f"/admin/reviews/refundtrace/{refund.pk}/")
    return [step.row.entry.tool if step.row else step.event.kind for step in page.context["steps"]]


def test_trace_runs_from_tool_call_to_payment(agent, deniz, support, support2, auditor, client_of):
    agent.say(deniz, "1049 iptal", build_call_step("preview_cancellation", numbers=["1049"]))
    card = renew_card(customer_id=deniz.pk, card_id=Card.objects.get().pk)
    click_card(deniz, card)
    with expect_refusal("used"):
        click_card(deniz, card)
    for approver in (support, support2):
        approve_review(review=Review.objects.get(), amount=6400, actor=as_staff(approver))
    refund = Refund.objects.get()
    report_paid(request=refund.events.get(), reference="EFT-1", actor=SHOP)

    assert get_trace(client_of(auditor), refund) == [
        *("preview_cancellation", "renew_card", "confirm_cancellation", "confirm_cancellation"),
        *("approve_review", "approve_review", "refund.due", "report_refund_paid"),
    ]
    assert client_of(support).get(f"/admin/reviews/refundtrace/{refund.pk}/").status_code == 403


def test_trace_excludes_other_cards_and_refunds(ada, support, auditor, client_of):
    dismiss_card(customer_id=ada.pk, card_id=create_card(ada, 1045).pk)
    cancel_via_card(ada, 1045)
    withdraw_review(review=Review.objects.get(), actor=as_staff(support))
    cancel_via_card(ada, 1045)

    first, second = Refund.objects.order_by("pk")
    expected = ["preview_cancellation", "confirm_cancellation"]
    assert get_trace(client_of(auditor), first) == [*expected, "withdraw_review"]
    assert get_trace(client_of(auditor), second) == expected
