import time
from email import message_from_bytes, policy

import pytest
from django.db import transaction
from django.utils import timezone

from bookstore.integrations.mail.tasks import MAX_ATTEMPTS, send_mail
from bookstore.models import Customer, Mail
from bookstore.outbox.mail import enqueue_mail, erase_mail
from tests.support.actions import cancel_via_card, get_audit_rows, get_order


def get_statuses():
    return list(Mail.objects.order_by("id").values_list("status", flat=True))


def send_when_due():
    Mail.objects.update(next_attempt_at=timezone.now())
    send_mail()


def test_worker_sends_through_configured_server(smtp, ada, running):
    with running("shop", env={"EMAIL_URL": f"smtp://127.0.0.1:{smtp.port}"}):
        cancel_via_card(ada, 1042)
        deadline = time.monotonic() + 120
        while get_statuses() != ["sent"] and time.monotonic() < deadline:
            time.sleep(0.2)

    assert [mail["Subject"] for mail in smtp.get_messages_to("ada")] == ["Order 1042 is cancelled"]


def test_rolled_back_change_sends_nothing(smtp, ada):
    with pytest.raises(ZeroDivisionError), transaction.atomic():
        cancel_via_card(ada, 1042)
        raise ZeroDivisionError

    send_mail()

    assert smtp.received == []


def test_mail_is_retried_after_outage_and_sent_once(smtp, ada):
    smtp.stop()
    cancel_via_card(ada, 1042)
    send_mail()
    assert (get_order(1042).status, Mail.objects.get().error) == (
        "cancelled",
        "ConnectionRefusedError",
    )

    smtp.start()
    send_mail()
    assert smtp.received == []
    send_when_due()
    send_when_due()

    assert (len(smtp.received), get_statuses()) == (1, ["sent"])


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        ("450 4.1.1 User unknown", "waiting"),
        ("550 5.1.1 ada@example.com: User unknown in relay recipient table", "failed"),
        ("550 5.1.10 Recipient not found", "failed"),
        ("550 No such user here", "failed"),
        ("554 5.7.1 Relay access denied", "waiting"),
        ("550 relay not permitted", "waiting"),
        ("530 5.7.0 Authentication required", "waiting"),
        ("550 5.1.0 Sender address rejected: User unknown", "waiting"),
    ],
)
def test_rejected_recipient_fails_only_if_unknown(smtp, ada, grace, reply, status):
    smtp.refusals["ada@example.com"] = reply
    cancel_via_card(ada, 1042)
    cancel_via_card(grace, 1043)

    send_mail()

    assert get_statuses() == [status, "sent"]
    assert Mail.objects.get(status=status).error == f"SMTPRecipientsRefused {reply[:3]}"
    smtp.refusals.clear()
    send_when_due()
    assert len(smtp.get_messages_to("ada")) == (status == "waiting")


@pytest.mark.parametrize("reply", ["554 5.7.1 Spam", "421 4.3.0 Closing", None])
def test_rejected_content_does_not_block_other_mail(smtp, ada, grace, reply):
    smtp.data_refusals["ada@example.com"] = reply
    cancel_via_card(ada, 1042)
    cancel_via_card(grace, 1043)

    send_mail()

    assert get_statuses() == ["waiting", "sent"]


def test_render_failure_does_not_block_other_mail(smtp, ada):
    enqueue_mail("no_such_template", ada.pk)
    cancel_via_card(ada, 1042)

    send_mail()

    assert get_statuses() == ["waiting", "sent"]


def test_support_can_retry_failed_mail(smtp, ada, support, client_of):
    cancel_via_card(ada, 1042)
    smtp.stop()
    Mail.objects.update(attempts=MAX_ATTEMPTS - 1)
    send_mail()
    assert get_statuses() == ["failed"]
    assert "Mail that was not sent" in client_of(support).get("/admin/").text

    smtp.start()
    form = {"action": "retry", "_selected_action": Mail.objects.get().pk}
    client_of(support).post("/admin/bookstore/mail/", form)
    send_mail()

    assert (len(smtp.received), get_audit_rows("user_id", tool="retry_mail")) == (
        1,
        [(support.pk,)],
    )


def test_second_sender_skips_while_lock_is_held(smtp, ada, login):
    cancel_via_card(ada, 1042)
    first = login("bookstore_app")
    first.execute("SELECT pg_advisory_lock(hashtext('mail'), 0)")

    send_mail()
    assert smtp.received == []

    first.execute("SELECT pg_advisory_unlock_all()")
    send_mail()
    assert len(smtp.received) == 1


def test_mail_is_skipped_for_erased_customer_or_expired_link(smtp, ada, grace):
    cancel_via_card(ada, 1042)
    Customer.objects.filter(pk=ada.pk).update(erased_at=timezone.now())
    enqueue_mail("sign_in", grace.pk, expires=str(int(time.time()) - 1), nonce="n", next="/")

    send_mail()

    assert (smtp.received, get_statuses()) == ([], ["skipped", "skipped"])


def test_file_backend_writes_private_erasable_files(ada, settings, tmp_path):
    settings.MAILERS = {"default": {"BACKEND": "bookstore.outbox.mail.FileBackend"}}
    settings.MAIL_DIRECTORY = directory = tmp_path / "mail"
    cancel_via_card(ada, 1042)

    send_mail()

    [file] = directory.glob("*/*.eml")
    assert message_from_bytes(file.read_bytes(), policy=policy.default)["To"] == "ada@example.com"
    assert directory.stat().st_mode & 0o077 == 0
    erase_mail(ada.pk)
    assert (list(directory.iterdir()), get_statuses()) == ([], [])


@pytest.mark.parametrize("language", ["en", "tr"])
def test_sign_in_link_is_copyable_from_eml_file(ada, settings, tmp_path, language):
    settings.MAILERS = {"default": {"BACKEND": "bookstore.outbox.mail.FileBackend"}}
    settings.MAIL_DIRECTORY = tmp_path
    Customer.objects.filter(pk=ada.pk).update(language=language)
    enqueue_mail("sign_in", ada.pk, expires=str(int(time.time()) + 600), nonce="n", next="/")

    send_mail()

    [file] = tmp_path.glob("*/*.eml")
    body = message_from_bytes(file.read_bytes(), policy=policy.default).get_content()
    [link] = [line for line in body.splitlines() if line.startswith(settings.SITE_URL)]
    assert len(link) > 78
    assert link in file.read_text().splitlines()
