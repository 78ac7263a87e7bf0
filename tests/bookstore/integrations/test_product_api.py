from datetime import date
from decimal import Decimal

import pytest
from django.test import Client

from audit.models import AuditEntry
from bookstore.models import Product

URL = "/api/v1/shop/products/A/1/"
BODY = {
    "title": "Dune",
    "author": "Frank Herbert",
    "price": "10.50",
    "currency": "eur",
    "stock": 3,
    "release_date": "2027-03-01",
    "url": "https://shop.example.com/dune",
    "description": "Sand.",
}


def test_put_creates_and_updates_a_product_with_an_audit_entry(shop):
    bodies = [BODY, BODY, {"title": "Dune", "stock": None}]
    statuses = [shop.client.put(URL, body, "application/json").status_code for body in bodies]
    assert statuses == [201, 200, 200]
    fields = Product.objects.values_list("sku", "price", "currency", "stock", "release_date")
    assert fields.get() == ("A/1", Decimal("10.50"), "EUR", None, date(2027, 3, 1))
    entries = AuditEntry.objects.filter(tool="upsert_product").order_by("id")
    assert [entry.result for entry in entries] == ["created", "unchanged", "updated"]


def test_only_the_title_is_required(shop):
    shop.client.put(URL, {"title": "?"}, "application/json")
    assert Product.objects.values_list("currency", "price").get() == ("TRY", None)


def test_invalid_field_is_rejected_by_name(shop):
    for name, value in [
        *[("title", ""), ("title", "a\0"), ("price", "-1"), ("currency", "XYZ1"), ("isbn", "1")],
        *[("stock", 2**31), ("release_date", "soon"), ("url", "http://example.com/"), ("qty", 1)],
    ]:
        response = shop.client.put(URL, BODY | {name: value}, "application/json")
        assert (response.status_code, name in response.text) == (400, True)
    assert not Product.objects.exists()


@pytest.mark.usefixtures("shop")
def test_put_requires_the_shop_key():
    assert Client().put(URL, BODY, "application/json").status_code == 401


def test_put_returns_503_during_an_import(shop, login):
    login("bookstore_app").execute("SELECT pg_advisory_lock(hashtext('products'), 0)")
    assert shop.client.put(URL, BODY, "application/json").status_code == 503
