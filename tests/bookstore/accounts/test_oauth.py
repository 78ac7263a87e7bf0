from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.conf import settings
from django.db import connection
from django.test import Client
from django.utils import timezone
from oauth2_provider.models import AccessToken, Application, Grant, RefreshToken

from bookstore.accounts.oauth.connections import delete_unused_apps
from tests.bookstore.accounts.apps import (
    CALLBACK,
    ORDERS,
    App,
    bearing,
    post_form,
    query_of,
    register_client,
)
from tests.support.actions import get_audit_rows


@pytest.fixture
def app(ada):
    return App(ada)


def can_read_orders(token):
    return bearing(token).get("/api/v1/orders/").status_code == 200


def test_discovery_lists_only_safe_options(db, client):
    server = client.get("/.well-known/oauth-authorization-server").json()
    assert server["code_challenge_methods_supported"] == ["S256"]
    assert server["response_types_supported"] == ["code"]
    assert server["client_id_metadata_document_supported"] is False
    assert server["registration_endpoint"] == f"{settings.SITE_URL}/oauth/register/"
    resource = client.get("/.well-known/oauth-protected-resource/mcp").json()
    assert resource["resource"] == f"{settings.SITE_URL}/mcp"
    assert resource["authorization_servers"] == [server["issuer"]]


@pytest.mark.parametrize(
    "uri", ["http://127.0.0.1:7/back", "http://localhost/back", "cursor://an.editor/back"]
)
def test_native_app_can_register(db, uri):
    assert register_client(redirect_uris=[uri]).status_code == 201


@pytest.mark.parametrize(
    "overrides",
    [
        {"redirect_uris": []},
        {"redirect_uris": ["http://app.example/"]},
        {"redirect_uris": ["javascript://app.example/%0Aalert(1)"]},
        {"redirect_uris": ["https://shop.example@app.example/"]},
        {"redirect_uris": ["https://app.example/ http://app.example/"]},
        {"redirect_uris": ["https://app.example:port/"]},
        {"redirect_uris": ["https://аpp.example/"]},
        {"redirect_uris": ["https://["]},
        {"client_name": "a\0"},
        {"client_name": "\u202eredaeR"},
        {"client_name": ["Reader"]},
        {"grant_types": ["client_credentials"]},
        {"software_statement": "x" * 20_000},
    ],
    ids=lambda overrides: ascii(overrides)[:70],
)
def test_invalid_registration_is_rejected(db, overrides):
    response = register_client(**overrides)
    assert (response.status_code, response.json()["error"][:8]) == (400, "invalid_")
    assert not Application.objects.exists()


def test_client_urls_are_not_stored_or_fetched(app, monkeypatch):
    fetched = []
    monkeypatch.setattr(
        "oauth2_provider.cimd.SafeMetadataFetcher.fetch",
        lambda *arguments: fetched.append(arguments),
    )
    assert "logo_uri" not in register_client(logo_uri="https://app.example/logo").json()
    response = app.browser.get(app.consent_url(client_id="https://app.example/client.json"))
    assert (response.status_code, fetched) == (400, [])


def test_consent_page_escapes_name_and_shows_host(ada):
    app = App(ada, client_name="<b>Reader</b>")
    page = app.browser.get(app.consent_url())
    assert "&lt;b&gt;Reader" in page.text
    assert ">app.example<" in page.text
    assert page["Content-Security-Policy"] == (
        "default-src 'self'; base-uri 'none'; object-src 'none'; frame-ancestors 'none'"
    )
    assert app.browser.get("/accounts/apps/")["Content-Security-Policy"] == (
        "default-src 'self'; base-uri 'none'; object-src 'none'; form-action 'self'; "
        "frame-ancestors 'none'"
    )
    assert not Grant.objects.exists()


def test_consent_is_requested_every_time(app):
    app.tokens()
    assert app.browser.get(app.consent_url(approval_prompt="auto")).status_code == 200


def test_consent_requires_customer_and_csrf_token(app, support, client_of):
    assert Client().get(app.consent_url()).url.startswith("/accounts/login/?next=/oauth/")
    assert client_of(support).post(app.consent_url(), {"allow": ""}).status_code == 403
    other_site = Client(enforce_csrf_checks=True)
    other_site.cookies = app.browser.cookies
    assert other_site.post(app.consent_url(), {"allow": ""}).status_code == 403
    assert not Grant.objects.exists()


def test_denied_consent_creates_no_grant(app):
    redirect_url = app.browser.post(app.consent_url(), {"deny": ""}).url
    assert redirect_url.startswith(CALLBACK)
    expected = {"error": "access_denied", "state": "the state", "iss": settings.SITE_URL}
    assert query_of(redirect_url) == expected
    assert not Grant.objects.exists()


def test_granted_scopes_are_subset_of_requested(app, ada):
    assert app.tokens()["scope"] == "orders:read cards:propose"
    assert app.tokens(propose=False)["scope"] == "orders:read"
    assert app.tokens(scope="orders:read")["scope"] == "orders:read"
    assert get_audit_rows("user_id", tool="connect_app") == [(ada.pk,)] * 3


@pytest.mark.parametrize(
    "overrides",
    [
        {"code_challenge": None},
        {"code_challenge": "x" * 200},
        {"code_challenge_method": "plain"},
        {"code_challenge_method": None},
        {"response_type": "token"},
        {"response_type": None},
        {"scope": "admin"},
        {"scope": "cards:propose"},
        {"resource": "https://other.example/mcp"},
        {"resource": settings.SITE_URL},
        {"redirect_uri": "https://other.example/callback"},
        {"redirect_uri": "https://app.example:port/callback"},
        {"client_id": "unknown"},
        {"state": "\0"},
    ],
    ids=lambda overrides: ascii(overrides)[:50],
)
def test_invalid_consent_request_does_not_redirect(app, overrides):
    url = app.consent_url(**overrides)
    for response in (app.browser.get(url), app.browser.post(url, {"allow": ""})):
        assert response.status_code == 400
        assert 'href="https://other.example' not in response.text
    assert not Grant.objects.exists()


def test_code_is_single_use_and_bound_to_verifier_and_client(app, ada):
    code = app.code()
    assert app.redeem(code, code_verifier="w" * 43).status_code == 400
    assert app.redeem(code, code_verifier=None).status_code == 400
    assert App(ada).redeem(code).status_code == 400
    assert app.redeem(code, resource=ORDERS).json()["error"] == "invalid_target"
    assert [app.redeem(code).status_code for _ in range(2)] == [200, 400]


def test_confidential_client_must_send_secret(ada):
    app = App(ada, token_endpoint_auth_method="client_secret_post")
    code = app.code()
    assert app.redeem(code).status_code == 401
    assert app.redeem(code, client_secret=app.registered["client_secret"]).status_code == 200


@pytest.mark.parametrize(
    "form",
    [
        {},
        {"grant_type": "password", "username": "ada", "password": "x"},
        {"grant_type": "client_credentials"},
        {"grant_type": "urn:ietf:params:oauth:grant-type:device_code"},
        {"grant_type": "authorization_code"},
        {"grant_type": "authorization_code", "code": "\0"},
        {"grant_type": "refresh_token"},
    ],
    ids=ascii,
)
def test_unsupported_grants_and_malformed_requests_are_rejected(app, form):
    assert app.request_token(**form).status_code == 400


def test_malformed_resource_is_rejected(app):
    assert app.redeem(app.code(), resource="https://[").status_code == 400


def test_tokens_are_stored_hashed(app):
    assert app.tokens()["expires_in"] == 3600
    assert (AccessToken.objects.get().token, RefreshToken.objects.get().token) == ("", "")


def test_refresh_cannot_escalate_and_replay_revokes(app):
    first = app.tokens(resource=ORDERS, propose=False)
    assert app.refresh(first, scope="orders:read cards:propose").status_code == 400
    second = app.refresh(first).json()
    assert (can_read_orders(first["access_token"]), can_read_orders(second["access_token"])) == (
        False,
        True,
    )
    assert app.refresh(first).status_code == 400
    assert not can_read_orders(second["access_token"])


def test_concurrent_refreshes_issue_one_token(app):
    def refresh(tokens):
        try:
            return app.refresh(tokens).status_code
        finally:
            connection.close()

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(refresh, [app.tokens()] * 4)) == [200, 400, 400, 400]


def test_client_can_revoke_token(app):
    token = app.token(resource=ORDERS)
    assert post_form("/oauth/revoke/", client_id=app.client_id, token=token).status_code == 200
    assert not can_read_orders(token)


def test_customer_lists_and_disconnects_apps(app, ada, grace, client_of):
    tokens, unused_code = app.tokens(resource=ORDERS), app.code()
    other_token = App(ada, client_name="Planner").token(resource=ORDERS)
    assert "Reader" in app.browser.get("/accounts/apps/").text
    assert "Reader" not in client_of(grace).get("/accounts/apps/").text

    url = f"/accounts/apps/{Application.objects.get(name='Reader').pk}/disconnect/"
    client_of(grace).post(url)
    assert can_read_orders(tokens["access_token"])
    assert "Reader" not in app.browser.post(url, follow=True).text
    assert (can_read_orders(tokens["access_token"]), can_read_orders(other_token)) == (False, True)
    assert (app.refresh(tokens).status_code, app.redeem(unused_code).status_code) == (400, 400)
    assert get_audit_rows("user_id", tool="disconnect_app") == [(ada.pk,)]


def test_app_is_listed_until_refresh_token_expires(app):
    tokens = app.tokens()
    AccessToken.objects.update(expires=timezone.now() - timedelta(days=29))
    delete_unused_apps()
    assert "Reader" in app.browser.get("/accounts/apps/").text
    AccessToken.objects.update(expires=timezone.now() - timedelta(days=31))
    assert "Reader" not in app.browser.get("/accounts/apps/").text
    assert app.refresh(tokens).status_code == 400


def test_unused_apps_are_deleted(app):
    app.tokens()
    register_client(client_name="Abandoned")
    Application.objects.update(updated=timezone.now() - timedelta(days=91))
    register_client(client_name="New")
    delete_unused_apps()
    assert {*Application.objects.values_list("name", flat=True)} == {"Reader", "New"}


def test_admin_has_no_application_page(admin, client_of):
    assert client_of(admin).get("/admin/oauth2_provider/application/").status_code == 404


def test_consent_to_fewer_scopes_revokes_earlier_credentials(ada):
    app, other_app = App(ada), App(ada)
    wide, unredeemed_code = app.tokens(resource=ORDERS), app.code()
    other_token = other_app.token(resource=ORDERS)
    narrow = app.token(propose=False, resource=ORDERS)

    def get_status(token):
        return bearing(token).get("/api/v1/orders/").status_code

    assert list(map(get_status, (wide["access_token"], narrow, other_token))) == [401, 200, 200]
    assert (app.refresh(wide).status_code, app.redeem(unredeemed_code).status_code) == (400, 400)
    # Consent to the same or more scopes leaves the app's other devices connected.
    app.token(propose=False)
    app.token()
    assert get_status(narrow) == 200
