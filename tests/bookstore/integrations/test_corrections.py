"""A payment recorded with the wrong outcome can be corrected, and is never paid twice."""

import pytest

from bookstore.integrations.mail.rendering import render_mail
from bookstore.integrations.webhooks import send_due_webhooks
from bookstore.models import Conflict, Mail, Order, ShopEvent
from tests.bookstore.integrations.shop import get_payment_request, get_pending_events, get_refund
from tests.bookstore.integrations.test_admin import ADMIN, post_step
from tests.support.actions import cancel_via_card, get_audit_rows, get_order


@pytest.fixture
def support_client(client_of, support):
    return client_of(support)


@pytest.fixture
def paid_request(support_client, ada):
    cancel_via_card(ada, 1042)
    post_step(support_client, ShopEvent.objects.earliest("id"), "done")
    post_step(support_client, get_payment_request(1042), "paid")
    return get_payment_request(1042)


def post_correction(client, reason="Wrong row", paid_at=None):
    refund = get_refund(1042)
    fields = {"reason": reason, "paid_at": (paid_at or refund.paid_at).isoformat()}
    return client.post(f"{ADMIN}/refund/{refund.pk}/change/", fields)


def settle_conflict(client, resolution):
    url = f"{ADMIN}/conflict/{Conflict.objects.latest('id').pk}/change/"
    seen = client.get(url).context["state"].seen
    return client.post(url, {"resolution": resolution, "seen": seen, "note": "Checked"})


def test_a_correction_holds_the_refund_is_audited_and_tells_the_customer(
    support_client, support, paid_request
):
    assert "Wrong row" in support_client.get(post_correction(support_client).url).text

    assert (get_refund(1042).status, get_refund(1042).paid_at) == ("held", None)
    assert get_pending_events(1042) == ["refund.held"]
    [(user_id, amount, arguments)] = get_audit_rows(
        "user_id", "amount", "arguments", tool="correct_refund"
    )
    assert (user_id, amount, arguments["reason_length"]) == (support.pk, 650, 9)
    body = render_mail(Mail.objects.get(template="refund_corrected")).body
    assert "by mistake" in body
    assert "650.00 TRY has not been paid yet" in body


def test_a_corrected_refund_is_requested_again_under_the_same_payment_id(
    support_client, paid_request
):
    post_correction(support_client)

    settle_conflict(support_client, "pay")

    assert get_pending_events(1042) == ["refund.due"]
    assert get_payment_request(1042).payment_id == paid_request.payment_id
    assert Conflict.objects.get().note == "Wrong row\nChecked"


def test_a_corrected_refund_is_capped_by_what_is_left(support_client, paid_request):
    Order.objects.filter(number="1042").update(refunded_elsewhere=200)
    post_correction(support_client)

    settle_conflict(support_client, "pay")

    assert get_payment_request(1042).amount == 450


def confirm_payment(shop, request, route):
    if route == "report":
        assert shop.report(request, "paid", reference="bank-1").status_code == 200
    else:
        assert shop.put(1042, status="cancelled", paid="650", refunded="650").status_code == 200


@pytest.mark.parametrize("route", ["report", "total"])
def test_a_payment_that_the_shop_confirmed_cannot_be_corrected(
    support_client, shop, paid_request, route
):
    confirm_payment(shop, paid_request, route)

    response = post_correction(support_client)

    assert (response.status_code, get_refund(1042).status) == (409, "paid")
    assert "The shop has confirmed this payment" in response.text
    assert "It was not paid" not in response.text


@pytest.mark.parametrize("route", ["report", "total"])
def test_a_confirmation_after_the_correction_prevents_a_second_payment(
    support_client, shop, paid_request, route
):
    post_correction(support_client)

    confirm_payment(shop, paid_request, route)

    assert get_refund(1042).status == "paid"
    assert settle_conflict(support_client, "pay").status_code == 409
    assert get_order(1042).refunded_elsewhere == 0


def test_a_failure_that_the_shop_reported_is_left_to_its_conflict(
    support_client, shop, paid_request
):
    shop.report(paid_request, "failed")
    assert post_correction(support_client).status_code == 409

    settle_conflict(support_client, "noted")

    assert (post_correction(support_client).status_code, get_refund(1042).status) == (409, "paid")


def test_a_correction_needs_a_reason_and_the_permission(
    support_client, client_of, auditor, paid_request
):
    assert post_correction(support_client, reason=" ").status_code == 409
    assert post_correction(client_of(auditor)).status_code == 403
    assert get_refund(1042).status == "paid"


def test_a_stale_correction_does_not_undo_a_later_payment(support_client, paid_request):
    first_paid_at = get_refund(1042).paid_at
    post_correction(support_client)
    settle_conflict(support_client, "pay")
    post_step(support_client, get_payment_request(1042), "paid")

    response = post_correction(support_client, paid_at=first_paid_at)

    assert (response.status_code, get_refund(1042).status) == (409, "paid")
    assert "Wrong row" in response.text


def test_the_webhook_of_a_corrected_refund_cannot_be_resent(support_client, receiver, ada):
    receiver.start()
    cancel_via_card(ada, 1042)
    send_due_webhooks(), send_due_webhooks()
    post_step(support_client, get_payment_request(1042), "paid")
    post_correction(support_client)

    assert post_step(support_client, get_payment_request(1042), "resend").status_code == 409
    assert get_pending_events(1042) == ["refund.held"]


@pytest.mark.parametrize("retried", [False, True])
def test_a_payment_recorded_as_failed_by_mistake_can_be_recorded_as_paid(
    support_client, ada, retried
):
    cancel_via_card(ada, 1042)
    request, url = get_payment_request(1042), f"{ADMIN}/failedrefund/{get_refund(1042).pk}/change/"
    post_step(support_client, request, "failed")
    assert f"todo/{request.pk}/change/#paid" in support_client.get(url).text
    if retried:
        support_client.post(url, {"attempt": 2})
    assert "It is paid" in support_client.get(f"{ADMIN}/todo/{request.pk}/change/").text

    post_step(support_client, request, "paid")

    assert get_refund(1042).status == "paid"
    assert "refund.due" not in get_pending_events(1042)
