import hmac
import re
import secrets
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import pytest
from django.contrib.auth import get_user
from django.contrib.auth.models import User
from django.db import connection
from django.test import Client
from django.utils import timezone

from bookstore.accounts.magic_links import build_emailed_link
from bookstore.accounts.tasks import send_sign_in_link
from bookstore.models import Customer, Mail, SignInLink
from tests.support.actions import get_audit_rows

SECRET = "the shop's secret, of 32 characters or more"


@pytest.fixture(autouse=True)
def shared_secret(settings):
    settings.SIGN_IN_SECRET = SECRET


def build_shop_link(address, seconds=300, secret=SECRET, **changes):
    expires, nonce = int(time.time()) + seconds, secrets.token_hex(16)
    signature = hmac.new(secret.encode(), f"{expires}.{nonce}.{address}".encode(), "sha256")
    query = {"email": address, "expires": expires, "nonce": nonce}
    return "/accounts/link/?" + urlencode(query | {"signature": signature.hexdigest()} | changes)


def get_signed_in_username(link):
    client = Client()
    client.post(link)
    return get_user(client).get_username()


def strip_csrf_token(response):
    return response.status_code, response.text.replace(str(response.context["csrf_token"]), "")


def test_link_signs_in_once(ada):
    link = build_shop_link("ADA@example.com")
    assert (get_signed_in_username(link), get_signed_in_username(link)) == ("ada", "")
    assert get_audit_rows("user_id", "arguments", "decision", tool="sign_in") == [
        (ada.pk, {"link": "shop"}, "allowed"),
        (ada.pk, {"link": "shop"}, "denied"),
    ]


def test_signature_case_does_not_allow_reuse(ada):
    link = build_shop_link(ada.email)
    start, _, signature = link.rpartition("=")
    assert (
        get_signed_in_username(f"{start}={signature.upper()}"),
        get_signed_in_username(link),
    ) == ("ada", "")


def test_concurrent_requests_consume_link_once(ada):
    def open_link(link):
        try:
            return get_signed_in_username(link)
        finally:
            connection.close()

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(open_link, [build_shop_link(ada.email)] * 6)).count("ada") == 1


def test_get_and_head_do_not_consume_link(ada, client):
    link = build_shop_link(ada.email)
    assert (client.head(link).status_code, client.get(link).status_code) == (200, 200)
    assert not get_user(client).is_authenticated
    assert not SignInLink.objects.exists()
    assert get_signed_in_username(link) == "ada"


def test_link_post_requires_csrf_token(ada):
    assert Client(enforce_csrf_checks=True).post(build_shop_link(ada.email)).status_code == 403


@pytest.mark.parametrize(
    "overrides",
    [
        {"seconds": -1},
        {"seconds": 3600},
        {"secret": "another"},
        {"email": "grace@example.com"},
        {"email": "ada\0@example.com"},
        {"expires": "soon"},
        {"nonce": "0123456789abcdef"},
        {"signature": "ğ"},
        {"signature": ""},
    ],
    ids=str,
)
def test_expired_long_lived_or_tampered_link_is_rejected(ada, client, overrides):
    link = build_shop_link(ada.email, **overrides)
    assert (client.get(link).status_code, client.post(link).status_code) == (403, 403)
    assert not get_user(client).is_authenticated


def test_shop_link_is_rejected_without_secret(ada, settings):
    settings.SIGN_IN_SECRET = ""
    assert get_signed_in_username(build_shop_link(ada.email, secret="")) == ""


@pytest.mark.parametrize(
    "change", [{"is_staff": True}, {"is_superuser": True}, {"is_active": False}]
)
def test_link_is_rejected_for_staff_or_inactive_user(ada, client, change):
    client.post(build_shop_link(ada.email))
    assert get_user(client) == ada
    User.objects.filter(pk=ada.pk).update(**change)
    assert not get_user(client).is_authenticated
    assert Client().post(build_shop_link(ada.email)).status_code == 403
    send_sign_in_link(ada.email, "", "test-nonce")
    assert not Mail.objects.exists()


def test_link_is_rejected_for_erased_customer(ada):
    Customer.objects.filter(pk=ada.pk).update(erased_at=timezone.now())
    assert get_signed_in_username(build_shop_link(ada.email)) == ""


def test_unknown_and_staff_links_get_same_response(admin, client):
    for address in (admin.email, "nobody@example.com"):
        link = build_shop_link(address)
        assert client.get(link).status_code == 200
        response = client.post(link)
        assert response.status_code == 403 and "This link can't be used" in response.text


@pytest.mark.parametrize("address", ["ada@example.com", "nobody@example.com"])
def test_used_link_is_reported_when_opened(ada, client, address):
    link = build_shop_link(address)
    Client().post(link)
    response = client.get(link)
    assert response.status_code == 403 and "This link has already been used" in response.text


def test_expired_link_is_reported_when_opened(ada, client):
    assert "This link has expired" in client.get(build_shop_link(ada.email, seconds=-1)).text


@pytest.mark.parametrize(
    ("next_url", "expected"), [("/orders/", "/orders/"), ("//evil.example", "/")]
)
def test_next_url_is_restricted_to_site(ada, client, next_url, expected):
    assert client.post(build_shop_link(ada.email, next=next_url)).url == expected


def test_signed_in_customer_is_redirected(ada, grace, client_of):
    link = build_shop_link(ada.email, next="/orders/")
    assert client_of(ada).get(link).url == "/orders/"
    assert client_of(grace).get(link).status_code == 200


def test_emailed_link_signs_in_once_without_shop_secret(ada, settings, client):
    settings.SIGN_IN_SECRET = ""
    send_sign_in_link("Ada@Example.com", "/orders/", "test-nonce")
    link = build_emailed_link(ada.email, Mail.objects.get(customer_id=ada.pk).details)
    assert client.post(link).url == "/orders/"
    assert (get_user(client), get_signed_in_username(link)) == (ada, "")


def test_link_request_runs_no_query(ada, admin, client, django_assert_num_queries):
    responses = set()
    for address in (ada.email, admin.email, "nobody@example.com"):
        with django_assert_num_queries(0):
            status, page = strip_csrf_token(client.post("/accounts/email/", {"email": address}))
        responses.add((status, page.replace(address, "")))
    assert [status for status, _page in responses] == [200]


def test_invalid_email_is_redisplayed(db, client):
    response = client.post("/accounts/email/", {"email": "ada@example"})
    assert response.status_code == 400
    assert 'value="ada@example"' in response.text


def test_documented_example_builds_valid_link(ada, settings):
    page = (settings.BASE_DIR / "docs" / "sign-in.md").read_text("utf-8")
    recipe = {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], recipe)
    assert (
        get_signed_in_username(recipe["build_sign_in_link"](settings.SITE_URL, SECRET, ada.email))
        == "ada"
    )
