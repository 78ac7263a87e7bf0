"""The endpoints that issue, exchange (RFC 8693) and revoke tokens."""

from typing import Any

from django.db import DataError, transaction
from django.http import HttpRequest, HttpResponse, JsonResponse, QueryDict
from django.utils import timezone
from oauth2_provider.models import Grant, RefreshToken
from oauth2_provider.views import RevokeTokenView, TokenView

from audit.codes import AuditAction
from audit.writer import Actor, Entry, write_entry
from bookstore.accounts.bearers import ORDERS_API, READ, Bearer, get_audience, resolve_bearer
from bookstore.accounts.oauth.endpoint import Endpoint, OAuthError
from bookstore.accounts.rate_limits import enforce_limits
from bookstore.accounts.tokens import hash_token, issue_token
from bookstore.core.errors import audit_change
from bookstore.core.locks import lock_customer

GRANT_TYPE = "urn:ietf:params:oauth:grant-type:token-exchange"
ACCESS_TOKEN = "urn:ietf:params:oauth:token-type:access_token"
EXCHANGED_TOKEN_SECONDS = 120


class TokenEndpoint(Endpoint):
    def post(self, request: HttpRequest) -> HttpResponse:
        form = request.POST
        if form.get("grant_type") == GRANT_TYPE:
            return JsonResponse(exchange_token(form))
        match form.get("grant_type"):
            case "authorization_code":
                grants = Grant.objects.filter(code=form.get("code", ""))
            case "refresh_token":
                checksum = hash_token(form.get("refresh_token", ""))
                grants = RefreshToken.objects.filter(token_checksum=checksum)
            case _:
                raise OAuthError("unsupported_grant_type", "See grant_types_supported.")
        if not all(map(get_audience, form.getlist("resource"))):
            raise OAuthError("invalid_target", "The resource is not one of this site's.")
        with transaction.atomic():
            # The toolkit validates before it locks, so two concurrent uses could both pass.
            for customer_id in grants.values_list("user_id", flat=True)[:1]:
                lock_customer(customer_id)
            return _call_toolkit_view(TokenView, request)


class RevocationEndpoint(Endpoint):
    def post(self, request: HttpRequest) -> HttpResponse:
        return _call_toolkit_view(RevokeTokenView, request)


def _call_toolkit_view(view_class: Any, request: HttpRequest) -> HttpResponse:
    try:
        response: HttpResponse = view_class.as_view()(request)
    except ValueError, DataError:
        # The toolkit raises these for Basic credentials that are not ASCII or contain NUL.
        raise OAuthError("invalid_request", "The request is malformed.") from None
    # The toolkit labels some JSON errors as HTML.
    response["Content-Type"] = "application/json"
    return response


def exchange_token(form: QueryDict) -> dict[str, Any]:
    types = {form.get("subject_token_type"), form.get("requested_token_type", ACCESS_TOKEN)}
    if types != {ACCESS_TOKEN} or "actor_token" in form:
        raise OAuthError("invalid_request", f"Both token types are {ACCESS_TOKEN}, with no actor.")
    subject = resolve_bearer(form.get("subject_token", ""))
    remaining_seconds = int((subject.expires_at - timezone.now()).total_seconds()) if subject else 0
    if subject is None or not subject.audiences or remaining_seconds < 1:
        raise OAuthError("invalid_request", "The subject token is unknown, expired or revoked.")

    customer_id = subject.user.pk
    enforce_limits(("token-exchange", customer_id, "30/m"))
    actor, arguments = Actor("customer", customer_id), {"app": subject.app} if subject.app else {}
    entry = Entry(actor, AuditAction.EXCHANGE_TOKEN, arguments, customer_id=customer_id)
    if error := _find_escalation(form, subject):
        entry.decision, entry.reason = "denied", error.body["error"]
        write_entry(entry)
        raise error

    seconds = min(remaining_seconds, EXCHANGED_TOKEN_SECONDS)
    with audit_change(entry):
        token = issue_token(customer_id, seconds, parent=subject.root)
    return {
        "access_token": token,
        "issued_token_type": ACCESS_TOKEN,
        "token_type": "Bearer",
        "expires_in": seconds,
        "scope": READ,
    }


def _find_escalation(form: QueryDict, subject: Bearer) -> OAuthError | None:
    if READ not in subject.scopes or {*form.get("scope", "").split()} - {READ}:
        return OAuthError("invalid_scope", f"The only scope is {READ}, for a token that has it.")
    targets = [*form.getlist("resource"), *form.getlist("audience")]
    if any(get_audience(target) != ORDERS_API for target in targets):
        return OAuthError("invalid_target", "The only target is the Orders API.")
    return None
