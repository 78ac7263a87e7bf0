"""The demo's accounts and orders. Ada owns the orders under test; Grace is another customer."""

from itertools import count

import pytest
from django.test import Client
from django.utils import timezone


@pytest.fixture
def users(db):
    from bookstore.runtime import demo

    users = demo.create_accounts()
    demo.create_orders(users)
    return users


def _build_user_fixture(name):
    return pytest.fixture(name=name)(lambda users: users[name])


ada, grace, deniz = (
    _build_user_fixture("ada"),
    _build_user_fixture("grace"),
    _build_user_fixture("deniz"),
)
support, support2 = _build_user_fixture("support"), _build_user_fixture("support2")
auditor, admin = _build_user_fixture("auditor"), _build_user_fixture("admin")


@pytest.fixture
def client_of(db):
    """`client_of(ada)` is a signed-in test client."""

    def create_client(user):
        client = Client()
        client.force_login(user)
        return client

    return create_client


@pytest.fixture
def make_order(db):
    """`make_order(ada, 700)` is a paid order being prepared. Keywords set any other field."""
    from bookstore.models import Order

    numbers = count(5001)

    def create_order(user, total=100, books=None, **fields):
        fields = {
            "number": str(next(numbers)),
            "status": "processing",
            "currency": "TRY",
            "paid": total,
            "placed_at": timezone.now(),
            **fields,
        }
        order = Order.objects.create(customer_id=user.pk, total=total, **fields)
        for title, price in (books or {f"Book {order.number}": total}).items():
            order.lines.create(title=title, total=price)
        order.refresh_from_db()
        return order

    return create_order
