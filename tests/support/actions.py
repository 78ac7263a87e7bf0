"""Helpers that act as a customer or a support agent."""

from contextlib import contextmanager

import pytest

from assistant.cards.buttons import offer_card
from assistant.cards.confirm import confirm_card
from audit.models import AuditEntry
from audit.writer import Actor
from bookstore.core.errors import Refusal
from bookstore.models import Order

ADDRESS = {"name": "A. Lovelace", "street": "Moda Cd. 3", "city": "Kadıköy", "country": "Türkiye"}


def create_card(user, number, kind="cancellation"):
    return offer_card(customer_id=user.pk, number=str(number), kind=kind)


def click_card(user, card, **fields):
    return confirm_card(customer_id=user.pk, card_id=card.id, card_input=fields)


def cancel_via_card(user, number):
    return click_card(user, create_card(user, number))


def as_staff(user):
    return Actor("staff", user.pk)


def get_order(number):
    return Order.objects.get(number=str(number))


def get_audit_rows(*columns, **filters):
    return list(AuditEntry.objects.filter(**filters).order_by("id").values_list(*columns))


@contextmanager
def expect_refusal(code):
    with pytest.raises(Refusal) as raised:
        yield
    assert raised.value.code == code
