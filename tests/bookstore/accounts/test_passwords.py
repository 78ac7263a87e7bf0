import time

import pytest
from django.contrib.auth import get_user
from django.contrib.auth.models import User
from django.test import Client


def get_signed_in_username(identifier, password="right"):
    client = Client()
    client.post("/accounts/login/", {"username": identifier, "password": password})
    return get_user(client).get_username()


@pytest.fixture
def owner(db):
    return User.objects.create_user("owner", "Owner@example.com", "right")


@pytest.mark.parametrize("identifier", ["owner", "owner@example.com", " OWNER@EXAMPLE.COM "])
def test_username_or_email_address_signs_in(owner, identifier):
    assert get_signed_in_username(identifier) == "owner"
    assert get_signed_in_username(identifier, "wrong") == ""


def test_account_without_password_does_not_shadow_email_address(db):
    User.objects.create_user("owner@example.com", "owner@example.com")
    User.objects.create_user("owner", "owner@example.com", "right")
    assert get_signed_in_username("owner@example.com") == "owner"


def test_exact_username_takes_precedence(owner):
    User.objects.create_user("owner@example.com", "other@example.com", "right")
    assert get_signed_in_username("owner@example.com") == "owner@example.com"


@pytest.mark.parametrize("identifier", ["owner\0@example.com", "@", "a" * 300 + "@example.com"])
def test_malformed_identifier_is_refused(owner, identifier):
    assert get_signed_in_username(identifier) == ""


def test_username_and_email_address_share_failure_limit(owner, monkeypatch):
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now)
    for _ in range(5):
        get_signed_in_username("owner@example.com", "wrong")
    assert get_signed_in_username("owner") == ""


def test_sign_in_page_leads_with_link_except_in_admin(client, db):
    page = client.get("/accounts/login/").text
    assert page.index("E-mail me a link") < page.index('type="password"')
    assert "E-mail me a link" not in client.get("/admin/login/").text
