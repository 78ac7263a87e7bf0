"""Webhook delivery to a real server that is down, slow or flaky."""

import base64
import random
from collections import Counter
from datetime import timedelta

import pytest
from django.core.cache import cache
from django.db import connections, transaction
from django.utils import timezone
from django.utils.http import http_date
from standardwebhooks import Webhook

from bookstore.integrations.webhooks import PAUSE_KEY, send_due_webhooks
from bookstore.models import Delivery, Mail, Review, ShopEvent
from bookstore.orders.services import decisions
from bookstore.orders.services.conflicts import get_conflict_state, resolve_conflicts
from bookstore.orders.services.shop_events import mark_event_done, resend_event
from tests.bookstore.integrations.shop import (
    SECRET,
    build_row,
    get_payment_request,
    get_pending_events,
    get_refund,
    import_rows,
)
from tests.bookstore.runtime.operator import Operator
from tests.support.actions import (
    ADDRESS,
    as_staff,
    cancel_via_card,
    click_card,
    create_card,
    expect_refusal,
    get_order,
)


def get_outcomes():
    return list(Delivery.objects.order_by("id").values_list("outcome", flat=True))


def build_responder(*first):
    queue = list(first)
    return lambda message: queue.pop(0) if queue else 204


def test_events_are_signed_and_delivered_in_order(receiver, ada, support):
    receiver.start()
    click_card(ada, create_card(ada, 1045, "address"), address=ADDRESS)
    decisions.approve_review(review=Review.objects.latest("id"), amount=0, actor=as_staff(support))
    cancel_via_card(ada, 1045)
    decisions.approve_review(
        review=Review.objects.latest("id"), amount=1450, actor=as_staff(support)
    )
    send_due_webhooks()
    assert receiver.types(1045) == [
        *("order.held", "order.address_changed", "order.released"),
        *("order.held", "order.cancelled", "refund.due"),
    ]
    assert receiver.messages[1]["data"]["address"]["city"] == "Kadıköy"
    request = get_payment_request(1045)
    assert receiver.messages[-1]["data"] == {
        **{"order": "1045", "sequence": request.pk, "payment_id": str(request.payment_id)},
        **{"amount": "1450.00", "currency": "TRY", "reason": "cancellation"},
    }
    assert get_refund(1045).status == "due", "delivered is not paid"


def test_rolled_back_change_sends_nothing(receiver, ada):
    with transaction.atomic():
        cancel_via_card(ada, 1042)
        assert get_pending_events(1042)
        transaction.set_rollback(True)
    assert not ShopEvent.objects.exists()


def test_retries_back_off(receiver, ada, settings):
    settings.WEBHOOK_RETRY_SECONDS = (100, 1000, 10_000)
    cancel_via_card(ada, 1042)
    for delay in (100, 1000):
        before = timezone.now()
        send_due_webhooks(), send_due_webhooks()
        next_at = ShopEvent.objects.earliest("id").next_attempt_at
        assert before + timedelta(seconds=delay) <= next_at
        assert next_at <= timezone.now() + timedelta(seconds=1.2 * delay)
        ShopEvent.objects.update(next_attempt_at=before)
    receiver.start()
    send_due_webhooks()
    assert get_outcomes() == ["unreachable", "unreachable", "delivered", "delivered"]
    assert receiver.types(1042) == ["order.cancelled", "refund.due"]


@pytest.mark.parametrize(
    ("answer", "outcome"),
    [("hang", "timed_out"), ("drop", "broken"), (500, "refused"), (307, "refused")],
)
def test_retry_has_same_id_and_body(receiver, ada, settings, answer, outcome):
    settings.WEBHOOK_TIMEOUT_SECONDS = 2 if answer == "hang" else 30
    receiver.start().answer = build_responder(answer)
    cancel_via_card(ada, 1042)
    while get_pending_events(1042):
        send_due_webhooks()
    first, second = receiver.messages[:2]
    assert (first["id"], first["raw"][0]) == (second["id"], second["raw"][0])
    assert (get_outcomes()[0], get_outcomes().count("delivered")) == (outcome, 2)


@pytest.mark.parametrize(
    ("retry_after", "expected_seconds"),
    [("600", 600), ("date", 600), ("9" * 30, 24 * 3600), ("1", 100), ("soon", 100), ("-5", 100)],
)
def test_retry_after_extends_the_delay(receiver, ada, settings, retry_after, expected_seconds):
    settings.WEBHOOK_RETRY_SECONDS, start_time = (100,), timezone.now()
    date = http_date(start_time.timestamp() + 601)
    receiver.response_headers["Retry-After"] = date if retry_after == "date" else retry_after
    receiver.start().answer = build_responder(500)
    cancel_via_card(ada, 1042)
    send_due_webhooks()
    next_at = ShopEvent.objects.earliest("id").next_attempt_at
    assert start_time + timedelta(seconds=expected_seconds) <= next_at
    assert next_at <= timezone.now() + timedelta(seconds=1.21 * expected_seconds)


@pytest.mark.parametrize("status", [429, 503])
def test_overloaded_receiver_pauses_other_orders(receiver, ada, status):
    receiver.response_headers["Retry-After"] = "600"
    receiver.start().answer = build_responder(status)
    cancel_via_card(ada, 1042)
    send_due_webhooks()
    cancel_via_card(ada, 1044)
    send_due_webhooks()
    assert receiver.types(1044) == []

    cache.delete(PAUSE_KEY)
    send_due_webhooks()
    assert receiver.types(1044) == ["order.cancelled", "refund.due"]


def test_gone_receiver_is_not_retried_and_support_is_alerted(receiver, ada):
    receiver.start().answer = build_responder(410)
    cancel_via_card(ada, 1042)
    send_due_webhooks(), send_due_webhooks()
    assert (get_outcomes(), ShopEvent.objects.earliest("id").status) == (["refused"], "stuck")
    assert Mail.objects.filter(template="webhook_stuck", to_support=True).count() == 1


def test_both_secrets_verify_during_rotation(receiver, ada, settings):
    new_secret = f"whsec_{base64.b64encode(bytes(range(32))).decode()}"
    settings.WEBHOOK_SECRET, settings.WEBHOOK_OLD_SECRET = new_secret, SECRET
    receiver.start()
    cancel_via_card(ada, 1042)
    send_due_webhooks()
    for secret in (new_secret, SECRET):
        assert Webhook(secret).verify(*receiver.messages[0]["raw"])["type"] == "order.cancelled"


@pytest.mark.parametrize("variable", ["BOOKSTORE_WEBHOOK_SECRET", "BOOKSTORE_WEBHOOK_OLD_SECRET"])
def test_undecodable_secret_is_refused_at_start(tmp_path, variable):
    operator = Operator(
        tmp_path, BOOKSTORE_WEBHOOK_URL="http://127.0.0.1/hooks", BOOKSTORE_WEBHOOK_SECRET=SECRET
    )
    assert operator.refused("check", **{variable: "a" * 33}).startswith(f"{variable} must be")


def test_flaky_receiver_gets_every_event_and_no_duplicate_payment(receiver, settings):
    settings.WEBHOOK_RETRY_SECONDS = (0,) * 100
    numbers = range(1, 21)
    import_rows(*(build_row(number, f"c{number}@example.com") for number in numbers))
    for number in numbers:
        cancel_via_card(get_order(number).customer.user, number)
    rng, payments = random.Random(5), {}

    def respond_flakily(message):
        behaviour = rng.choice(["fails first", "fails after", "drops after", "works"])
        if behaviour != "fails first" and message["type"] == "refund.due":
            payments.setdefault(message["data"]["payment_id"], message["data"]["order"])
        return {"works": 200, "drops after": "drop"}.get(behaviour, 503)

    receiver.start().answer = respond_flakily
    while ShopEvent.objects.filter(status="open").exists():
        send_due_webhooks()
    assert Counter(payments.values()) == {str(number): 1 for number in numbers}
    assert len(receiver.messages) > len({message["id"] for message in receiver.messages}) == 40
    assert all(receiver.types(number) == sorted(receiver.types(number)) for number in numbers)


def test_stuck_event_blocks_its_order_until_resent(receiver, ada, support, settings):
    settings.WEBHOOK_RETRY_SECONDS = (0,)
    receiver.start().answer = lambda message: 500 if message["data"]["order"] == "1042" else 200
    cancel_via_card(ada, 1042), cancel_via_card(ada, 1044)
    while get_pending_events(1044) or not ShopEvent.objects.filter(status="stuck"):
        send_due_webhooks()
    assert receiver.types(1042) == ["order.cancelled"] * 2
    assert Mail.objects.filter(template="webhook_stuck", to_support=True).count() == 1

    receiver.answer = build_responder()
    resend_event(event=ShopEvent.objects.get(status="stuck"), actor=as_staff(support))
    send_due_webhooks()
    assert receiver.types(1042)[2:] == ["order.cancelled", "refund.due"]


def test_obsolete_event_cannot_be_resent(receiver, shop, ada, support):
    receiver.start()
    cancel_via_card(ada, 1045), cancel_via_card(ada, 1042)
    decisions.withdraw_review(review=Review.objects.get(), actor=as_staff(support))
    send_due_webhooks()
    resend_event(event=get_payment_request(1042), actor=as_staff(support))
    send_due_webhooks()
    assert len({m["id"] for m in receiver.messages if m["type"] == "refund.due"}) == 1
    assert receiver.types(1042).count("refund.due") == 2

    shop.put(1042, status="shipped")
    for event in (get_payment_request(1042), ShopEvent.objects.get(kind="order.held")):
        with expect_refusal("illegal_move"):
            resend_event(event=event, actor=as_staff(support))


def test_refund_held_during_delivery_is_cancelled(receiver, shop, ada):
    def ship_concurrently(message):
        if message["type"] != "refund.due":
            return 200
        shop.put(1042, status="shipped")
        connections.close_all()
        return 500

    receiver.start().answer = ship_concurrently
    cancel_via_card(ada, 1042)
    while get_pending_events(1042):
        send_due_webhooks()
    assert receiver.types(1042) == ["order.cancelled", "refund.due", "refund.held"]


def test_todo_event_is_never_sent_as_webhook(receiver, shop, ada, support, settings):
    url, settings.WEBHOOK_URL = receiver.start().url, ""
    cancel_via_card(ada, 1042)
    settings.WEBHOOK_URL = url
    mark_event_done(event=ShopEvent.objects.earliest("id"), reference="-", actor=as_staff(support))
    shop.put(1042, status="shipped")
    seen = get_conflict_state(get_order(1042)).seen
    resolve_conflicts(
        order=get_order(1042), resolution="pay", seen=seen, note="", actor=as_staff(support)
    )
    cancel_via_card(ada, 1044)
    send_due_webhooks()
    assert (receiver.types(1042), get_pending_events(1042)) == ([], ["refund.due"])
    assert receiver.types(1044) == ["order.cancelled", "refund.due"]


def test_webhook_event_never_becomes_todo(receiver, ada, settings):
    cancel_via_card(ada, 1042)
    settings.WEBHOOK_URL = ""
    send_due_webhooks()
    assert list(ShopEvent.objects.order_by("id").values_list("channel", "status")) == [
        *(("webhook", "stuck"), ("webhook", "open"))
    ]
