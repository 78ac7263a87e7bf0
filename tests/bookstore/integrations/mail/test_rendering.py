"""The content of each outcome's mail, as a real SMTP server receives it."""

from decimal import Decimal
from uuid import uuid4

import pytest
from django.utils import translation

from audit.writer import Actor
from bookstore.integrations.mail.tasks import send_mail
from bookstore.integrations.upsert.apply import report_shipped
from bookstore.models import Customer, Refund, Review
from bookstore.orders.services import decisions, returns
from bookstore.outbox.mail import enqueue_mail, enqueue_refund_mail
from tests.support.actions import (
    ADDRESS,
    as_staff,
    cancel_via_card,
    click_card,
    create_card,
    get_order,
)


@pytest.fixture
def read_last_mail(smtp):
    def read(name):
        send_mail()
        mail = smtp.get_messages_to(name)[-1]
        return f"{mail['Subject']}\n{mail.get_content()}"

    return read


def test_refund_is_reported_due_until_paid(ada, read_last_mail):
    cancel_via_card(ada, 1042)
    assert "A refund of 650.00 TRY is due to you." in read_last_mail("ada")

    Refund.objects.update(status="paid")
    enqueue_refund_mail(Refund.objects.get())
    assert "Your refund of 650.00 TRY has been paid." in read_last_mail("ada")


def test_unpaid_order_mail_promises_no_refund(ada, make_order, read_last_mail):
    cancel_via_card(ada, make_order(ada, paid=0))

    assert "There is nothing to refund." in read_last_mail("ada")


def test_mail_uses_customer_language(ada, read_last_mail):
    cancel_via_card(ada, 1042)
    Customer.objects.update(language="tr")

    assert "650,00 TRY" in read_last_mail("ada")


def test_review_is_mailed_to_customer_and_each_agent(ada, smtp, read_last_mail):
    cancel_via_card(ada, 1045)

    assert "is not cancelled yet" in read_last_mail("ada")
    assert read_last_mail("support").startswith("New: Cancellation of order 1045\n")
    assert f"/admin/bookstore/review/{Review.objects.get().pk}/change/" in read_last_mail(
        "support2"
    )
    assert smtp.get_messages_to("auditor") == smtp.get_messages_to("admin") == []


def test_support_email_receives_alerts_and_replies(ada, smtp, settings):
    settings.SUPPORT_EMAIL = "help@example.com"
    cancel_via_card(ada, 1045)

    send_mail()

    assert [mail["To"] for mail in smtp.received] == ["ada@example.com", "help@example.com"]
    assert smtp.received[0]["Reply-To"] == "help@example.com"


def test_decline_mail_has_reason_but_not_note(ada, support, read_last_mail):
    cancel_via_card(ada, 1045)
    reason = "It's packed & <sealed>.\nBcc: grace@example.com"

    decisions.decline_review(
        review=Review.objects.get(), reason=reason, note="Rude", actor=as_staff(support)
    )

    assert reason in read_last_mail("ada").replace("\r", "")
    assert "Rude" not in read_last_mail("ada")


def test_withdrawal_is_mailed(ada, read_last_mail):
    cancel_via_card(ada, 1045)

    decisions.withdraw_review(review=Review.objects.get(), actor=Actor("customer", ada.pk))

    assert "is withdrawn. The order goes ahead as it was." in read_last_mail("ada")


def test_address_change_mail_has_address(ada, read_last_mail):
    click_card(ada, create_card(ada, 1042, "address"), address=ADDRESS)

    assert "A. Lovelace, Moda Cd. 3, Kadıköy, Türkiye" in read_last_mail("ada")


def test_return_is_mailed_at_each_step(deniz, support, read_last_mail, settings):
    settings.RETURN_INSTRUCTIONS = "Post them to PK 12, Kadıköy."
    first, second = (line.pk for line in get_order(1038).lines.all())
    with translation.override("tr"):
        click_card(deniz, create_card(deniz, 1038, "return"), copies={first: 1, second: 1})
    arguments = {"review": Review.objects.get(), "actor": as_staff(support)}
    assert "lütfen kitapları göndermeyin" in read_last_mail("deniz")

    returns.accept_return(**arguments)
    assert "Post them to PK 12, Kadıköy." in read_last_mail("deniz")
    returns.receive_return(**arguments)
    assert "kitaplar bize ulaştı" in read_last_mail("deniz")
    decisions.approve_review(
        **arguments, amount=Decimal(420), copies={first: 1}, reason="One is missing."
    )

    excluded_line = "Kürk Mantolu Madonna (1 adet için geri ödeme yok)"
    for expected in (excluded_line, "One is missing.", "420,00 TRY geri ödenecek"):
        assert expected in read_last_mail("deniz")


def test_overtaken_review_is_mailed(ada, support, read_last_mail):
    cancel_via_card(ada, 1045)

    report_shipped(order=get_order(1045), actor=as_staff(support))

    assert "was shipped before support could decide" in read_last_mail("ada")


@pytest.mark.parametrize(
    ("template", "subject"),
    [
        ("conflict_opened", "Conflict on order 1045"),
        ("refund_failed", "The refund for order 1045 failed"),
        ("webhook_stuck", "The shop has not heard about order 1045"),
        ("review_overdue", "Overdue: Cancellation of order 1045"),
        ("chat_waiting", "New: A customer is waiting"),
        ("chat_overdue", "Overdue: A customer is waiting"),
    ],
)
def test_support_alert_links_to_admin_page(ada, read_last_mail, settings, template, subject):
    cancel_via_card(ada, 1045)
    review = Review.objects.get()
    ids = {"refund": review.refund.pk, "conflict": 1, "event": 1, "conversation": str(uuid4())}

    enqueue_mail(template, ada.pk, to_support=True, order=review.order, review=review, **ids)

    assert read_last_mail("support").startswith(subject)
    assert f"{settings.SITE_URL}/admin/" in read_last_mail("support")


def test_answer_mail_links_to_conversation(ada, read_last_mail):
    chat = uuid4()

    enqueue_mail("chat_answered", ada.pk, conversation=str(chat))

    assert f"/chat/{chat}/" in read_last_mail("ada")
