"""What marking a restored database does to orders, refunds and the outboxes."""

from datetime import timedelta

import pytest
from django.utils import timezone

from bookstore.integrations.mail.tasks import send_mail
from bookstore.integrations.webhooks import send_due_webhooks
from bookstore.models import Approval, Conflict, Mail, Order, Refund, Review, ShopEvent
from bookstore.orders.services import restore
from bookstore.orders.services.conflicts import get_conflict_state, resolve_conflicts
from bookstore.orders.services.decisions import approve_review, decline_review, get_terms
from bookstore.orders.services.payments import report_failed, report_paid, retry_refund
from bookstore.orders.services.restore import mark_restored
from bookstore.orders.services.returns import accept_return, receive_return
from bookstore.orders.services.shop_events import resend_event
from bookstore.outbox.shop_events import may_have_reached_shop
from tests.bookstore.integrations import conftest as integration_fixtures
from tests.bookstore.integrations.shop import (
    build_row,
    get_payment_request,
    get_pending_events,
    get_refund,
    import_rows,
)
from tests.support.actions import (
    ADDRESS,
    as_staff,
    cancel_via_card,
    click_card,
    create_card,
    expect_refusal,
    get_audit_rows,
    get_order,
)

receiver, shop = integration_fixtures.receiver, integration_fixtures.shop

BACKED_UP_TABLES = (
    *("bookstore_order", "bookstore_orderline", "bookstore_refund", "bookstore_review"),
    *("bookstore_returnline", "bookstore_approval", "bookstore_shopevent", "bookstore_delivery"),
    *("bookstore_conflict", "bookstore_mail", "bookstore_orderimport", "assistant_card"),
)


@pytest.fixture
def take_backup(superuser_sql, db):
    """`take_backup()` returns a function that puts the rows back and marks them."""

    def take_backup():
        dumps = {}
        for table in BACKED_UP_TABLES:
            with superuser_sql.cursor().copy(f"COPY {table} TO STDOUT") as copy:
                dumps[table] = b"".join(copy)

        def restore_backup():
            for table, dump in dumps.items():
                superuser_sql.execute(f"DELETE FROM {table}")
                with superuser_sql.cursor().copy(f"COPY {table} FROM STDIN") as copy:
                    copy.write(dump)
            return mark_restored()

        return restore_backup

    return take_backup


def resolve_as(number, resolution, agent):
    seen = get_conflict_state(get_order(number)).seen
    resolve_conflicts(
        order=get_order(number),
        resolution=resolution,
        seen=seen,
        note="Checked.",
        actor=as_staff(agent),
    )


def approve_as(review, agent):
    review = Review.objects.get(pk=review.pk)
    current = get_terms(review)
    return approve_review(
        review=review, amount=current.amount, actor=as_staff(agent), acknowledged=current.warnings
    )


def test_an_order_needs_review_until_the_api_confirms_it(ada, shop):
    assert mark_restored().orders == Order.objects.count()
    assert not Order.objects.filter(restored_at=None).exists()
    assert create_card(ada, 1042).review_reason == "restored"
    assert create_card(ada, 1042, "address").review_reason == "restored"

    shop.put(1042, paid="650")
    assert create_card(ada, 1042).review_reason == ""
    assert create_card(ada, 1044).review_reason == "restored"


def test_only_an_export_written_after_the_restore_confirms_an_order(ada):
    line, start = build_row(7001, ada.email), timezone.now()
    import_rows(line, exported_at=start - timedelta(minutes=10))
    mark_restored()

    import_rows(line, build_row(7002, ada.email), exported_at=start - timedelta(minutes=5))
    assert create_card(ada, 7001).review_reason == "restored"
    # A copy of an imported file has a new modification time.
    import_rows(line)
    assert create_card(ada, 7001).review_reason == "restored"

    import_rows(line, export_time_stated=True)
    assert create_card(ada, 7001).review_reason == ""


@pytest.mark.parametrize("status", ["processing", "shipped", "delivered"])
def test_a_new_export_confirms_an_unchanged_order_whose_updated_at_is_old(ada, status):
    header = "number,email,status,placed_at,total,paid,refunded,title,updated_at"
    line = build_row(7001, ada.email, status) + ",2026-03-30 15:00"
    import_rows(line, header=header)
    mark_restored()
    import_rows(line, header=header, export_time_stated=True)
    assert get_order(7001).restored_at is None


def test_a_restored_self_service_card_cancels_nothing(ada):
    card = create_card(ada, 1042)
    mark_restored()
    with expect_refusal("replaced"):
        click_card(ada, card)
    assert not Refund.objects.exists()


def test_unpaid_refunds_are_held_and_leave_the_to_do_list(ada, grace, support):
    for customer, number in ((ada, 1042), (ada, 1044), (grace, 1043)):
        cancel_via_card(customer, number)
    report_failed(request=get_payment_request(1044), reason="No IBAN", actor=as_staff(support))
    report_paid(request=get_payment_request(1043), reference="EFT-1", actor=as_staff(support))
    mail_count = Mail.objects.count()

    counts = mark_restored()

    assert [get_refund(n).status for n in (1042, 1044, 1043)] == ["held", "held", "paid"]
    assert set(Conflict.objects.values_list("order__number", "kind")) == {
        ("1042", "restored"),
        ("1044", "restored"),
    }
    assert get_pending_events(1042) == ["order.cancelled", "refund.held"]
    assert Mail.objects.count() == mail_count
    assert get_audit_rows("order", "reason", tool="hold_refund") == [
        ("1042", "restored"),
        ("1044", "restored"),
    ]
    assert get_audit_rows("source", "arguments", tool="mark_restored") == [("system", vars(counts))]
    with expect_refusal("illegal_move"):
        retry_refund(refund=get_refund(1044), attempt=2, actor=as_staff(support))


def test_marking_twice_adds_no_conflict_or_event(ada):
    cancel_via_card(ada, 1042)
    mark_restored()
    event_ids = set(ShopEvent.objects.values_list("pk", flat=True))
    mark_restored()
    assert set(ShopEvent.objects.values_list("pk", flat=True)) == event_ids
    assert Conflict.objects.count() == 1


def test_a_failure_while_marking_changes_nothing(ada, monkeypatch):
    cancel_via_card(ada, 1042)
    monkeypatch.setattr(restore, "cancel_payment_request", lambda refund: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        mark_restored()
    assert (get_order(1042).restored_at, get_refund(1042).status) == (None, "due")


def test_a_webhook_sent_since_the_backup_is_requested_again_only_after_a_check(
    ada, support, take_backup, receiver
):
    receiver.start()
    cancel_via_card(ada, 1042)
    restore_backup = take_backup()
    send_due_webhooks()
    payment_id = receiver.messages[-1]["data"]["payment_id"]
    receiver.messages.clear()

    restore_backup()
    send_due_webhooks()
    assert receiver.types(1042) == ["order.cancelled", "refund.held"]
    assert may_have_reached_shop(get_refund(1042))

    resolve_as(1042, "pay", support)
    send_due_webhooks()
    assert receiver.types(1042)[-1] == "refund.due"
    assert receiver.messages[-1]["data"]["payment_id"] == payment_id


def test_webhooks_that_would_send_a_parcel_wait_for_a_person(ada, support, receiver):
    receiver.start()
    cancel_via_card(ada, 1045)
    decline_review(review=Review.objects.get(), reason="Packed.", actor=as_staff(support))
    for number in (1042, 1044):
        click_card(ada, create_card(ada, number, "address"), address=ADDRESS)
    cancel_via_card(ada, 1044)

    assert mark_restored().suspended_webhooks == 2
    send_due_webhooks()
    assert receiver.types(1045) == ["order.held"]
    assert receiver.types(1042) == []
    assert receiver.types(1044) == ["order.cancelled", "refund.held"]

    resend_event(event=get_order(1042).events.get(), actor=as_staff(support))
    send_due_webhooks()
    assert receiver.types(1042) == ["order.address_changed"]


def test_restored_mail_is_kept_but_not_sent(ada, mailoutbox):
    cancel_via_card(ada, 1042)
    mark_restored()
    send_mail()
    assert mailoutbox == []
    assert list(Mail.objects.values_list("template", "status")) == [("order_cancelled", "failed")]


def test_a_first_approval_is_voided(deniz, support, support2):
    cancel_via_card(deniz, 1049)
    assert approve_as(Review.objects.get(), support) == "first_approval"
    mark_restored()
    assert not Approval.objects.exists()
    assert approve_as(Review.objects.get(), support2) == "first_approval"


def test_a_return_approved_since_the_backup_is_held_and_keeps_its_payment_id(
    deniz, support, take_backup, shop
):
    click_card(
        deniz, create_card(deniz, 1038, "return"), copies={get_order(1038).lines.first().pk: 1}
    )
    review = Review.objects.get()
    accept_return(review=review, actor=as_staff(support))
    receive_return(review=review, actor=as_staff(support))
    restore_backup = take_backup()
    approve_as(review, support)
    payment_id = get_payment_request(1038).payment_id

    restore_backup()
    shop.put(1038, status="delivered", paid="530")
    approve_as(review, support)
    assert (get_refund(1038).status, get_pending_events(1038)) == ("held", [])

    resolve_as(1038, "pay", support)
    assert get_payment_request(1038).payment_id == payment_id


@pytest.mark.parametrize("order_is_in_backup", [True, False])
def test_a_cancellation_repeated_after_a_restore_has_the_same_payment_id(
    ada, take_backup, shop, order_is_in_backup
):
    if order_is_in_backup:
        shop.put(7001, email=ada.email, paid="100")
    restore_backup = take_backup()
    shop.put(7001, email=ada.email, paid="100")
    cancel_via_card(ada, 7001)
    payment_id = get_payment_request(7001).payment_id

    restore_backup()
    shop.put(7001, email=ada.email, paid="100")
    assert cancel_via_card(ada, 7001) == "cancelled"
    assert get_payment_request(7001).payment_id == payment_id


def test_different_payments_have_different_ids(ada, deniz, support):
    cancel_via_card(ada, 1042)
    report_failed(request=get_payment_request(1042), reason="No IBAN", actor=as_staff(support))
    retry_refund(refund=get_refund(1042), attempt=2, actor=as_staff(support))
    cancel_via_card(ada, 1044)
    for line in get_order(1038).lines.all():
        click_card(deniz, create_card(deniz, 1038, "return"), copies={line.pk: 1})
        review = Review.objects.latest("id")
        accept_return(review=review, actor=as_staff(support))
        receive_return(review=review, actor=as_staff(support))
        approve_as(review, support)
    requests = ShopEvent.objects.filter(kind="refund.due")
    assert len({event.payment_id for event in requests}) == len(requests) == 5


def test_installations_do_not_share_payment_ids(ada, take_backup, settings, shop):
    restore_backup = take_backup()
    cancel_via_card(ada, 1042)
    payment_id = get_payment_request(1042).payment_id
    restore_backup()
    settings.AUDIT_KEY = "the key of another installation"
    shop.put(1042, paid="650")
    cancel_via_card(ada, 1042)
    assert get_payment_request(1042).payment_id != payment_id
