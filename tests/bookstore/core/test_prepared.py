from datetime import timedelta
from decimal import Decimal

import pytest
from django.db import IntegrityError, connection
from django.db.models import F
from django.db.models.functions import Length
from django.forms.models import model_to_dict
from django.utils import timezone

from assistant.models import Conversation, Turn
from bookstore.accounts.tokens import issue_token, use_token
from bookstore.core.prepared import EqualsAny, PreparedQuery, insert_row, update_rows
from bookstore.models import Order


def filter_orders(customer_id, numbers):
    orders = Order.objects.filter(customer_id=customer_id).exclude(tracking__contains="5%'$1")
    if numbers is not None:
        orders = orders.filter(EqualsAny(F("number"), numbers))
    return orders.order_by("number")


@pytest.mark.parametrize(
    "select",
    [
        lambda orders: orders.values("total", "doubts", "customer_id", "placed_at"),
        lambda orders: orders.values_list("address", "number"),
        lambda orders: orders.values_list("total", flat=True),
    ],
)
def test_prepared_query_returns_the_rows_of_its_queryset(ada, grace, select):
    fetch = PreparedQuery(lambda *arguments: select(filter_orders(*arguments)))
    for user in (ada, grace):
        expected = list(select(filter_orders(user.pk, None)))
        assert expected
        assert fetch(user.pk, None) == expected
    assert fetch(ada.pk, ["1042", "'; --"]) == [select(Order.objects.filter(number="1042")).get()]
    assert fetch(ada.pk, []) == []


def test_prepared_query_builds_related_instances_and_annotations(ada, django_assert_num_queries):
    @PreparedQuery
    def fetch(number):
        orders = Order.objects.filter(number=number).select_related("customer__user")
        return orders.annotate(length=Length("number"))

    expected = model_to_dict(Order.objects.get(number="1042"))
    with django_assert_num_queries(1):
        (order,) = fetch("1042")
        assert (order.customer.user.email, order.length) == (ada.email, 4)
    assert model_to_dict(order) == expected


def test_prepared_query_refuses_a_constant_time(db):
    with pytest.raises(TypeError, match="times as arguments"):
        PreparedQuery(lambda: Order.objects.filter(placed_at__lt=timezone.now()))()


def test_cached_plan_applies_the_row_policy_of_each_token(ada, grace):
    fetch = PreparedQuery(lambda: Order.objects.values_list("customer_id", flat=True))
    tokens = {issue_token(user.pk, 60): {user.pk} for user in (ada, grace)} | {"unknown": set()}
    for token, expected in [*tokens.items()] * 4:
        with use_token(token, "reader"):
            assert set(fetch(using="reader")) == expected


def test_query_is_prepared_again_after_a_reconnection(ada):
    fetch = PreparedQuery(lambda number: Order.objects.filter(number=number).values_list("number"))
    for _ in range(2):
        connection.close()
        assert fetch("1042") == fetch("1042") == [("1042",)]
        with connection.cursor() as cursor:
            cursor.execute("SELECT generic_plans + custom_plans FROM pg_prepared_statements")
            assert cursor.fetchall() == [(2,)]


def test_insert_row_and_update_rows_store_what_the_orm_reads(ada):
    conversation = insert_row(Conversation(customer_id=ada.pk))
    turn = insert_row(Turn(conversation=conversation, customer_id=ada.pk, text="$1 %s"))
    assert model_to_dict(Turn.objects.get()) == model_to_dict(turn)
    with pytest.raises(IntegrityError):
        insert_row(turn)

    values = {
        "calls": [{"a": "ş"}],
        "cost": Decimal("0.5"),
        "lease_until": turn.created_at + timedelta(1),
    }
    assert update_rows(Turn, {"id": turn.id, "status": Turn.Status.RUNNING}, **values) == 0
    assert update_rows(Turn, {"id": turn.id, "status": Turn.Status.QUEUED}, **values) == 1
    assert Turn.objects.values(*values).get() == values
