import time

import pytest
from django.contrib.auth import get_user
from django.test import Client
from redis import RedisError

from bookstore.accounts.magic_links import build_emailed_link


@pytest.fixture(autouse=True)
def fixed_window(monkeypatch):
    """A window that ended mid-test would reset the count."""
    monkeypatch.setattr("django_ratelimit.core._get_window", lambda value, period: 2**31)


@pytest.fixture
def ada(ada):
    ada.set_password("right")
    ada.save()
    return ada


def post_login(password, username="ada", address="192.0.2.1", path="/accounts/login/"):
    return Client(REMOTE_ADDR=address).post(path, {"username": username, "password": password})


@pytest.mark.parametrize("path", ["/accounts/login/", "/admin/login/"])
def test_password_attempts_are_rate_limited(ada, path):
    assert post_login("right", path=path).status_code == 302
    assert [post_login("wrong", path=path).status_code for _ in range(5)] == [200] * 5
    response = post_login("right", username="ADA", path=path)
    assert response.status_code == 429
    assert int(response["Retry-After"]) > 0
    assert "Too many attempts" in response.text


def test_one_ip_address_cannot_lock_account(ada):
    for _ in range(25):
        post_login("wrong")
    assert post_login("right", address="192.0.2.2").status_code == 302


def test_ipv6_addresses_share_limit_by_prefix(ada):
    for n in range(5):
        post_login("wrong", address=f"2001:db8::{n}")
    assert post_login("right", address="2001:db8::ff").status_code == 429
    assert post_login("right", address="2001:db8:1::1").status_code == 302


@pytest.mark.parametrize("email", ["ada@example.com", "nobody@example.com"])
def test_link_mails_are_rate_limited_per_email(ada, email):
    responses = [
        Client(REMOTE_ADDR=f"192.0.2.{n}").post("/accounts/email/", {"email": email})
        for n in range(4)
    ]
    assert [response.status_code for response in responses] == [200, 200, 200, 429]
    assert responses[-1].has_header("Retry-After")


def test_invalid_links_are_rate_limited(db, client):
    statuses = [client.post("/accounts/link/").status_code for _ in range(31)]
    assert statuses == [403] * 30 + [429]


def test_limiter_outage_blocks_passwords_but_not_links(ada, client, monkeypatch):
    def raise_redis_error(*args, **kwargs):
        raise RedisError

    monkeypatch.setattr("bookstore.core.rate_limits.get_usage", raise_redis_error)
    response = client.post("/accounts/login/", {"username": "ada", "password": "right"})
    assert response.status_code == 503
    assert not get_user(client).is_authenticated
    client.post(
        build_emailed_link(ada.email, {"expires": str(int(time.time()) + 60), "nonce": "n" * 8})
    )
    assert get_user(client) == ada
