"""The toolkit raises on some malformed values. Each parameter is tested with each of them."""

import base64

import pytest
from django.test import Client

from bookstore.accounts.oauth.token_endpoint import ACCESS_TOKEN, GRANT_TYPE
from bookstore.core.cache import get_redis
from tests.bookstore.accounts.apps import CALLBACK, MCP, VERIFIER, App, post_form, query_of

MALFORMED_VALUES = [None, "", " ", "ğ", "\0", "a\nb", "%", "https://[", "{", "x" * 3000]


@pytest.fixture
def app(ada):
    return App(ada)


def test_consent_handles_malformed_parameters(app):
    extras = ["scope", "nonce", "claims", "response_mode", "prompt", "client", "request"]
    for name in [*query_of(app.consent_url()), *extras]:
        for value in MALFORMED_VALUES:
            response = app.browser.post(app.consent_url(**{name: value}), {"allow": ""})
            assert response.status_code in (302, 400), (name, value)


@pytest.mark.parametrize("grant", ["authorization_code", "refresh_token", GRANT_TYPE, "revoke"])
def test_token_endpoints_handle_malformed_parameters(app, grant):
    def build_valid_form():
        if grant == "authorization_code":
            return {"code": app.code(), "code_verifier": VERIFIER, "redirect_uri": CALLBACK}
        if grant == "refresh_token":
            return {"refresh_token": app.tokens()["refresh_token"], "resource": MCP, "scope": None}
        if grant == "revoke":
            return {"token": app.token(), "token_type_hint": None}
        return {"subject_token": app.token(), "subject_token_type": ACCESS_TOKEN}

    path = "/oauth/revoke/" if grant == "revoke" else "/oauth/token/"
    common = {"grant_type": grant, "client_id": app.client_id, "client_secret": None}
    form = common | build_valid_form()
    for name in list(form):
        get_redis().flushdb()
        for value in MALFORMED_VALUES:
            status = post_form(path, **form | {name: value}).status_code
            assert status in (200, 400, 401), (name, value)
            if status == 200:
                form = common | build_valid_form()


@pytest.mark.parametrize("login", ["ğ", "!", base64.b64encode(b"a\0:\xc4\x9f").decode()])
def test_malformed_basic_credentials_are_rejected(app, login):
    form = {"grant_type": "authorization_code", "code": app.code()}
    response = Client().post("/oauth/token/", form, headers={"Authorization": f"Basic {login}"})
    assert response.status_code in (400, 401)
