"""Runs the shop worker's connector tasks in the test's process, and the customer's actions."""

from datetime import timedelta

from django.db.models import F
from django.utils import timezone

from assistant.cards.buttons import offer_card
from bookstore.integrations import tasks
from bookstore.models import Mail, RefreshRequest, ShopConnection, ShopEvent
from bookstore.orders.ledger import load_ledger
from tests.bookstore.integrations.connectors.fake_platform import Book
from tests.support.actions import click_card

NUMBER = "7001"
BOOKS, SHIPPING, TOTAL = [Book("Dune", 2, 220), Book("Emma", 1, 110)], 22, 572


def run_workers(round_count=4):
    """Each round retries whatever is waiting, without its delay."""
    for _round in range(round_count):
        ShopEvent.objects.update(next_attempt_at=timezone.now())
        RefreshRequest.objects.update(next_attempt_at=timezone.now())
        ShopConnection.objects.update(paused_until=None)
        tasks.send_connector_events()
        tasks.refresh_records()


def age_events(**duration):
    age = timedelta(**duration)
    ShopEvent.objects.update(created_at=F("created_at") - age, sent_at=F("sent_at") - age)


def cancel_copies(user, order, title, quantity=1):
    selected = {order.lines.get(title=title).pk: quantity}
    kind = "item_cancellation"
    card = offer_card(customer_id=user.pk, number=order.number, kind=kind, selected=selected)
    return click_card(user, card)


def get_todo_items():
    events = ShopEvent.objects.filter(channel="list", status="open").order_by("id")
    return list(events.values_list("kind", "reason"))


def get_support_mails():
    return list(Mail.objects.filter(to_support=True).values_list("template", flat=True))


def assert_settled(platform, order, payments):
    """The gateway paid `payments`, and each is counted once, as ours, after further reads too."""
    tasks.sync_shop()
    order.refresh_from_db()
    assert platform.get_order_state(order.number).payments == payments
    assert [(r.status, r.amount) for r in load_ledger(order).refunds] == [
        ("paid", amount) for amount in payments
    ]
    assert (order.refunded_elsewhere, order.doubts) == (0, [])
    assert not order.conflicts.exists()
    assert not order.events.filter(status__in=ShopEvent.UNFINISHED).exists()
