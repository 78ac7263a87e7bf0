"""Bearer tokens on the Orders API, and exchanging one for a narrower one."""

from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.utils import timezone
from oauth2_provider.models import AccessToken, Application

from bookstore.accounts.oauth.connections import revoke_connection
from bookstore.accounts.oauth.token_endpoint import ACCESS_TOKEN, GRANT_TYPE
from bookstore.accounts.tokens import issue_token
from bookstore.models import CustomerToken
from tests.bookstore.accounts.apps import MCP, ORDERS, App, bearing, post_form
from tests.support.actions import create_card, get_audit_rows, get_order
from tests.support.turns import create_queued_turn


def get_order_status(token, number=1042):
    return bearing(token).get(f"/api/v1/orders/{number}/").status_code


def request_exchange(token, **changes):
    form = {"subject_token": token, "subject_token_type": ACCESS_TOKEN} | changes
    return post_form("/oauth/token/", grant_type=GRANT_TYPE, **form)


def get_exchanged_token(token):
    return request_exchange(token).json()["access_token"]


@pytest.fixture(params=["app", "turn", "exchanged"])
def token(request, ada, agent):
    if request.param == "turn":
        return create_queued_turn(agent, ada)[1]
    return (
        App(ada).token(resource=ORDERS)
        if request.param == "app"
        else get_exchanged_token(App(ada).token())
    )


def test_token_reads_only_its_customers_orders(token):
    assert (get_order_status(token, 1042), get_order_status(token, 1043)) == (200, 404)


def test_token_cannot_write_or_confirm(token, ada, client_of):
    card = create_card(ada, 1042)
    paths = [f"cards/{card.id}/confirm/", "cards/", "conversations/"]
    assert {bearing(token).post(f"/api/v1/{path}").status_code for path in paths} == {403}
    assert bearing(token).delete("/api/v1/orders/1042/").status_code == 405
    assert bearing(token).get(f"/cards/{card.id}/").url.startswith("/accounts/login/")
    assert get_order(1042).status == "processing"
    assert client_of(ada).post(f"/api/v1/{paths[0]}", {}, "application/json").status_code == 200


def test_expired_token_is_rejected(token):
    AccessToken.objects.update(expires=timezone.now())
    CustomerToken.objects.update(expires_at=timezone.now())
    response = bearing(token).get("/api/v1/orders/")
    assert (response.status_code, response["WWW-Authenticate"]) == (
        401,
        'Bearer error="invalid_token"',
    )
    assert request_exchange(token).status_code == 400


def test_inactive_users_token_is_rejected(token, ada):
    User.objects.filter(pk=ada.pk).update(is_active=False)
    assert get_order_status(token) == 401


@pytest.mark.parametrize("resource", [[], [MCP], ["https://other.example/api/v1/orders/"]])
def test_token_with_wrong_audience_is_rejected(ada, resource):
    token = App(ada).token(resource=ORDERS)
    AccessToken.objects.update(resource=resource)
    assert get_order_status(token) == 401


def test_token_without_scope_is_rejected(ada):
    token = App(ada).token(resource=ORDERS)
    AccessToken.objects.update(scope="cards:propose")
    assert get_order_status(token) == 403
    assert request_exchange(token).json()["error"] == "invalid_scope"


def test_token_is_read_only_from_header_and_overrides_cookie(ada, client, client_of):
    assert (
        client.get("/api/v1/orders/", {"access_token": issue_token(ada.pk, 60)}).status_code == 401
    )
    response = client_of(ada).get("/api/v1/orders/", headers={"Authorization": "Bearer ğ"})
    assert response.status_code == 401


def test_exchange_issues_short_lived_read_only_token(ada):
    response = request_exchange(App(ada).token(), resource=ORDERS, scope="orders:read")
    body = response.json()
    assert (body["scope"], body["expires_in"]) == ("orders:read", 120)
    assert body["issued_token_type"] == ACCESS_TOKEN
    assert "refresh_token" not in body
    assert "no-store" in response["Cache-Control"]
    assert bearing(body["access_token"]).post("/mcp").status_code == 401
    assert get_audit_rows("decision", tool="exchange_token") == [("allowed",)]


def test_repeated_exchange_does_not_extend_expiry(ada):
    token = issue_token(ada.pk, 30)
    expires_at = CustomerToken.objects.get().expires_at
    get_exchanged_token(get_exchanged_token(token))
    assert not CustomerToken.objects.filter(expires_at__gt=expires_at).exists()
    assert (
        CustomerToken.objects.filter(expires_at__gt=expires_at - timedelta(seconds=5)).count() == 3
    )


@pytest.mark.parametrize(
    ("overrides", "error"),
    [
        ({"scope": "orders:read cards:propose"}, "invalid_scope"),
        ({"resource": [ORDERS, MCP]}, "invalid_target"),
        ({"audience": "https://other.example/"}, "invalid_target"),
        ({"requested_token_type": "urn:ietf:params:oauth:token-type:jwt"}, "invalid_request"),
        ({"subject_token_type": None}, "invalid_request"),
        ({"actor_token": "another"}, "invalid_request"),
        ({"subject_token": "unknown"}, "invalid_request"),
    ],
    ids=str,
)
def test_exchange_rejects_escalation(ada, overrides, error):
    response = request_exchange(App(ada).token(), **overrides)
    assert (response.status_code, response.json()["error"]) == (400, error)
    assert not CustomerToken.objects.exists()


def test_revoking_connection_revokes_exchanged_tokens(ada):
    token = get_exchanged_token(get_exchanged_token(App(ada).token()))
    assert get_order_status(token) == 200
    revoke_connection(customer_id=ada.pk, app_id=Application.objects.get().pk)
    assert get_order_status(token) == 401


def test_exchanged_turn_token_cannot_write_and_expires_with_turn(ada, agent, login):
    turn, turn_token = create_queued_turn(agent, ada)
    token = get_exchanged_token(turn_token)
    count = "SELECT count(id) FROM assistant_turn"
    assert login("assistant_writer", turn_token).execute(count).fetchone() == (1,)
    assert login("assistant_writer", token).execute(count).fetchone() == (0,)
    turn.status = "done"
    turn.save()
    assert get_order_status(token) == 401
