import pytest
from django.contrib.auth.models import User
from django.db import connection, transaction

from bookstore.orders import account_search, admin_base
from bookstore.orders.account_search import filter_accounts, find_account_ids


@pytest.fixture
def caller(ada):
    User.objects.filter(pk=ada.pk).update(first_name="İpek Işıl", last_name="Kılıç-O’Şahin")
    return ada


def test_name_is_found_in_any_case_order_and_accents(caller):
    terms = ["İpek", "ipek", "IPEK", "ıpek", "IŞIL", "isil", "KILIÇ İPEK", "kilic, ipek", "o'sahin"]

    assert [term for term in terms if find_account_ids(term) != [caller.pk]] == []


def test_other_words_and_punctuation_find_nobody(caller):
    terms = ["İpek Hopper", "İp", "-", "'", "%", ".*", "\\"]

    assert [term for term in terms if find_account_ids(term)] == []


def test_search_uses_the_indexes(caller):
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SET LOCAL enable_seqscan = off")
        plan = filter_accounts("ipek").explain()

    assert "user_by_name" in plan
    assert "Seq Scan" not in plan


def test_lists_find_a_callers_rows_by_name(caller, support, client_of):
    client = client_of(support)

    orders = client.get("/admin/bookstore/order/", {"q": "ipek KILIÇ"}).context["cl"].result_list

    assert {order.customer_id for order in orders} == {caller.pk}
    assert "İpek Işıl" in client.get("/admin/bookstore/customer/", {"q": "IŞIL"}).text
    assert client.get("/admin/bookstore/order/", {"q": "a\0b"}).status_code == 200


def test_truncated_result_is_reported(caller, support, client_of, monkeypatch):
    monkeypatch.setattr(account_search, "MAX_ACCOUNTS", 1)
    monkeypatch.setattr(admin_base, "MAX_ACCOUNTS", 1)

    assert "Too many customers" in client_of(support).get("/admin/bookstore/order/?q=ipek").text
