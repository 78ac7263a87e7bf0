"""The second factor as it is enforced outside the demo."""

import os
import re
import subprocess
import sys
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.contrib import admin as django_admin
from django.contrib.auth.models import User
from django.core.management import CommandError, call_command
from django.db import connection
from django.test import Client
from django.urls import URLResolver
from django.utils import timezone
from django_otp.plugins.otp_static.models import StaticDevice, StaticToken
from django_otp.plugins.otp_totp.models import TOTPDevice

from bookstore.accounts import two_factor, two_factor_sessions
from bookstore.accounts.rate_limits import RateLimitExceeded
from bookstore.models import Customer
from tests.support.actions import get_audit_rows
from tests.support.two_factor import SETUP_PATH, generate_code, parse_key

VERIFY_PATH = "/accounts/two-factor/"
CODES_PATH = "/accounts/two-factor/recovery-codes/"
PASSWORD = "correct horse"


@pytest.fixture(autouse=True)
def outside_demo(settings):
    settings.DEMO = False


def sign_in(user, client=None):
    if not user.check_password(PASSWORD):
        user.set_password(PASSWORD)
        user.save()
    client = client or Client()
    response = client.post("/accounts/login/", {"username": user.username, "password": PASSWORD})
    assert response.status_code == 302
    return client


def enrol(client):
    """Return the TOTP key and the recovery codes."""
    key = parse_key(client.get(SETUP_PATH).text)
    page = client.post(SETUP_PATH, {"code": generate_code(key)}, follow=True)
    client.post(CODES_PATH)
    return key, page.context["codes"]


def get_final_path(client, path="/admin/"):
    return client.get(path, follow=True).request["PATH_INFO"]


def end_throttle_delay():
    for model in (TOTPDevice, StaticDevice):
        model.objects.update(throttling_failure_timestamp=timezone.now() - timedelta(days=1))


def iterate_paths(patterns, prefix):
    """Yield a path for each URL pattern, with a sample value for each parameter."""
    for pattern in patterns:
        route = re.sub(r"<uuid:\w+>", "00000000-0000-0000-0000-000000000000", str(pattern.pattern))
        route = re.sub(r"\(\?P<\w+>(\w+).*?\)", r"\1", route)
        path = prefix + re.sub(r"\(\?P<.*?\)|<.*?>", "1", route).strip("^$")
        if isinstance(pattern, URLResolver):
            yield from iterate_paths(pattern.url_patterns, path)
        else:
            yield path


def test_staff_enrol_at_sign_in_and_reach_the_requested_page(support):
    client = sign_in(support)
    page = client.get("/admin/bookstore/review/?stage=all", follow=True)
    url = page.redirect_chain[-1][0]
    assert url.startswith(SETUP_PATH)
    assert "no-store" in page["Cache-Control"]

    assert client.post(url, {"code": "12345x"}).status_code == 400
    assert not TOTPDevice.objects.exists()
    session_key = client.session.session_key
    url = client.post(url, {"code": generate_code(parse_key(page.text))}).url
    codes = client.get(url).context["codes"]

    assert client.session.session_key != session_key
    assert len(set(codes)) == 10
    assert client.get(url).context["codes"] == codes
    assert client.post(url).url == "/admin/bookstore/review/?stage=all"
    assert client.get("/admin/bookstore/review/").status_code == 200
    assert client.get(url).status_code == 302
    stored = str([list(StaticToken.objects.values()), dict(client.session)]).replace("-", "")
    assert codes[0].replace("-", "") not in stored
    assert get_audit_rows("tool", "user_id") == [("enrol_second_factor", support.pk)]


@pytest.mark.parametrize("is_enrolled", [False, True])
def test_no_admin_url_opens_with_a_password_alone(admin, is_enrolled):
    if is_enrolled:
        enrol(sign_in(admin))
    client, entries = sign_in(admin), get_audit_rows("id")
    paths = set(iterate_paths(django_admin.site.get_urls(), "/admin/")) - {"/admin/login/"}

    assert {"/admin/audit/auditentry/export/", "/admin/auth/user/1/password/"} < paths
    for path in paths:
        for response in (client.get(path), client.post(path)):
            assert response.get("Location", "").startswith(VERIFY_PATH), path
    assert get_audit_rows("id") == entries


def test_other_routes_treat_unverified_staff_as_anonymous(admin, make_order, settings):
    settings.METRICS_TOKEN = "metrics token"
    make_order(Customer.objects.create(user=admin))
    client = sign_in(admin)
    credentials = b64encode(f"admin:{PASSWORD}".encode()).decode()
    basic = Client(headers={"Authorization": f"Basic {credentials}"})

    for path in ("/api/v1/orders/", "/api/v1/reviews/", "/metrics", "/mcp"):
        assert {client.get(path).status_code, basic.get(path).status_code} <= {401, 403}, path
    assert get_final_path(basic) == "/admin/login/"
    assert get_final_path(client, "/orders/") == get_final_path(client, "/") == SETUP_PATH
    enrol(client)
    assert client.get("/api/v1/orders/").status_code == 200


def test_code_is_required_at_each_sign_in_and_works_once(support):
    first = sign_in(support)
    key, _codes = enrol(first)
    code = generate_code(key, drift=1)
    second = sign_in(support)

    assert get_final_path(second) == get_final_path(second, SETUP_PATH) == VERIFY_PATH
    response = second.post(f"{VERIFY_PATH}?next=//elsewhere.example/", {"code": f" {code} "})
    assert response.url == "/admin/"
    assert get_final_path(first) == get_final_path(second) == "/admin/"

    assert get_final_path(sign_in(support, first)) == VERIFY_PATH
    assert first.post(VERIFY_PATH, {"code": code}).status_code == 400
    assert get_final_path(first) == VERIFY_PATH


@pytest.mark.parametrize("method", ["totp", "recovery_code"])
def test_failures_throttle_every_session_and_are_audited(support, settings, method):
    settings.OTP_TOTP_THROTTLE_FACTOR = settings.OTP_STATIC_THROTTLE_FACTOR = 600
    key, codes = enrol(sign_in(support))
    wrong, right = ("9999999", generate_code(key, 1)) if method == "totp" else ("abc", codes[0])

    assert sign_in(support).post(VERIFY_PATH, {"code": wrong}).status_code == 400
    client = sign_in(support)
    response = client.post(VERIFY_PATH, {"code": right})
    assert (response.status_code, int(response["Retry-After"]) > 500) == (429, True)
    end_throttle_delay()
    assert client.post(VERIFY_PATH, {"code": right}).status_code == 302

    assert get_audit_rows("arguments__method", "reason", tool="verify_second_factor") == [
        *((method, "wrong_code"), (method, "rate_limited"), (method, ""))
    ]


def test_concurrent_requests_consume_a_code_once(support):
    key, _codes = enrol(sign_in(support))
    code = generate_code(key, drift=1)

    def try_code(_index):
        try:
            return two_factor.verify_code(support, code) is not None
        except RateLimitExceeded:
            return False
        finally:
            connection.close()

    with ThreadPoolExecutor(6) as executor:
        assert sum(executor.map(try_code, range(6))) == 1


def test_recovery_code_works_once_and_allows_replacing_the_device(support):
    lost_phone = sign_in(support)
    _key, codes = enrol(lost_phone)
    client = sign_in(support)
    page = client.post(VERIFY_PATH, {"code": codes[0].upper()}, follow=True)

    assert "Unused recovery codes: 9." in page.text
    assert get_final_path(client) == "/admin/"
    assert sign_in(support).post(VERIFY_PATH, {"code": codes[0]}).status_code == 400

    assert client.post(SETUP_PATH, {"code": "9999999"}).status_code == 400
    assert get_final_path(lost_phone) == "/admin/"
    enrol(client)
    assert get_final_path(client) == "/admin/"
    assert get_final_path(lost_phone) == "/accounts/login/"
    assert sign_in(support).post(VERIFY_PATH, {"code": codes[1]}).status_code == 400


def test_pending_enrolment_cannot_replace_a_device(support):
    other = sign_in(support)
    other_key = parse_key(other.get(SETUP_PATH).text)
    key, _codes = enrol(sign_in(support))
    other.post(SETUP_PATH, {"code": generate_code(other_key)})

    assert TOTPDevice.objects.get().bin_key == key != other_key
    assert get_final_path(other) == VERIFY_PATH


def test_enrolment_requires_a_recent_password(support, support2, ada, monkeypatch):
    verified, unenrolled, promoted = sign_in(support), sign_in(support2), sign_in(ada)
    enrol(verified)
    User.objects.filter(pk=ada.pk).update(is_staff=True)
    assert get_final_path(promoted) == "/accounts/login/"

    monkeypatch.setattr(two_factor_sessions, "SIGN_IN_TIMEOUT_SECONDS", 0)
    assert get_final_path(unenrolled) == get_final_path(verified, SETUP_PATH) == "/accounts/login/"
    assert get_final_path(verified) == "/admin/"


def test_reset_ends_sessions_and_requires_a_new_enrolment(support):
    client = sign_in(support)
    enrol(client)
    call_command("reset_two_factor", "support@example.com")

    assert not StaticToken.objects.exists()
    assert get_final_path(client) == get_final_path(client, SETUP_PATH) == "/accounts/login/"
    assert get_final_path(sign_in(support, client)) == SETUP_PATH
    assert get_audit_rows("arguments", tool="reset_second_factor") == [({"account": support.pk},)]
    for name, message in (("support", "no second factor"), ("suport", "No account")):
        with pytest.raises(CommandError, match=message):
            call_command("reset_two_factor", name)


def test_customers_have_no_second_step(ada):
    client = sign_in(ada)

    assert client.get("/orders/").status_code == 200
    assert client.get(SETUP_PATH).status_code == 403
    assert get_final_path(Client(), SETUP_PATH) == "/accounts/login/"


def test_demo_requires_a_code_only_after_a_voluntary_enrolment(support, settings):
    settings.DEMO = True
    client = sign_in(support)
    assert get_final_path(client) == "/admin/"

    enrol(client)
    assert get_final_path(sign_in(support)) == VERIFY_PATH


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("http://127.0.0.1:8000", "True"),
        ("http://192.168.1.5:8000", "False"),
        ("https://help.example.com", "False"),
    ],
)
def test_demo_mode_requires_a_loopback_url(url, expected):
    script = "from bookstore.project.settings.accounts import DEMO; print(DEMO)"
    variables = os.environ | {"BOOKSTORE_DEMO": "true", "BOOKSTORE_URL": url}
    output = subprocess.check_output([sys.executable, "-c", script], env=variables, text=True)
    assert output.strip() == expected
