"""An OAuth client that performs the authorization code flow step by step."""

import base64
import hashlib
from urllib.parse import parse_qsl, urlencode, urlsplit

from django.conf import settings
from django.test import Client

CALLBACK = "https://app.example/callback"
VERIFIER = "v" * 43
CHALLENGE = base64.urlsafe_b64encode(hashlib.sha256(VERIFIER.encode()).digest()).decode()[:-1]
MCP = f"{settings.SITE_URL}/mcp"
ORDERS = f"{settings.SITE_URL}/api/v1/orders/"


def register_client(**changes):
    metadata = {
        "client_name": "Reader",
        "redirect_uris": [CALLBACK],
        "token_endpoint_auth_method": "none",
    }
    return Client().post("/oauth/register/", metadata | changes, "application/json")


def query_of(url):
    return dict(parse_qsl(urlsplit(url).query))


def bearing(token):
    return Client(headers={"Authorization": f"Bearer {token}"}, enforce_csrf_checks=True)


def post_form(path, **form):
    body = urlencode({name: value for name, value in form.items() if value is not None}, True)
    client = Client(enforce_csrf_checks=True)
    return client.post(path, body, "application/x-www-form-urlencoded")


class App:
    def __init__(self, user, **metadata):
        self.registered = register_client(**metadata).json()
        self.client_id = self.registered["client_id"]
        self.browser = Client()
        self.browser.force_login(user)

    def consent_url(self, **changes):
        query = {
            "client_id": self.client_id,
            "redirect_uri": CALLBACK,
            "response_type": "code",
            "code_challenge": CHALLENGE,
            "code_challenge_method": "S256",
            "state": "the state",
            "resource": MCP,
        } | changes
        return "/oauth/authorize/?" + urlencode({k: v for k, v in query.items() if v is not None})

    def code(self, propose=True, **changes):
        form = {"allow": ""} | ({"propose": "on"} if propose else {})
        return query_of(self.browser.post(self.consent_url(**changes), form).url)["code"]

    def redeem(self, code, **changes):
        form = {"code": code, "code_verifier": VERIFIER, "redirect_uri": CALLBACK} | changes
        return self.request_token(grant_type="authorization_code", **form)

    def refresh(self, tokens, **changes):
        form = {"refresh_token": tokens["refresh_token"]} | changes
        return self.request_token(grant_type="refresh_token", **form)

    def request_token(self, **form):
        return post_form("/oauth/token/", **{"client_id": self.client_id} | form)

    def tokens(self, **changes):
        return self.redeem(self.code(**changes)).json()

    def token(self, **changes):
        return self.tokens(**changes)["access_token"]
