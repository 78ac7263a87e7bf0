"""/mcp: checks the token, then passes the request to the SDK."""

from contextlib import suppress

from asgiref.sync import async_to_sync
from django.conf import settings
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils import translation
from django.views.decorators.csrf import csrf_exempt

from bookstore.accounts.bearers import (
    MCP,
    PROPOSE,
    READ,
    get_bearer_token,
    get_request_origin,
    resolve_bearer,
)
from bookstore.core.errors import RefusalCode
from bookstore.core.rate_limits import LimiterUnavailable, get_retry_after

# For requests of any kind. Tool calls also count as messages.
REQUEST_RATE = "600/m"


@csrf_exempt
def handle_mcp_request(request: HttpRequest) -> HttpResponse:
    if (token := get_bearer_token(request)) is None:
        return _build_challenge(request, 401)
    bearer = resolve_bearer(token)
    if bearer is None or MCP not in bearer.audiences:
        return _build_challenge(request, 401, "invalid_token")
    if READ not in bearer.scopes:
        return _build_challenge(request, 403, "insufficient_scope")
    with suppress(LimiterUnavailable):
        if retry_after := get_retry_after("mcp", bearer.user.pk, REQUEST_RATE):
            headers = {"Retry-After": retry_after}
            return JsonResponse({"error": RefusalCode.RATE_LIMITED}, status=429, headers=headers)

    # The SDK is slow to load, and must not delay the start of the web process.
    from assistant.mcp_server.server import serve_request

    with translation.override(bearer.user.customer.language or settings.LANGUAGE_CODE):
        return async_to_sync(serve_request)(request, bearer)


def _build_challenge(request: HttpRequest, status: int, error: str = "") -> HttpResponse:
    """The header links to the metadata that describes how to get a token."""
    metadata_url = f"{get_request_origin(request)}/.well-known/oauth-protected-resource{MCP}"
    details = {"error": error, "resource_metadata": metadata_url, "scope": f"{READ} {PROPOSE}"}
    challenge = ", ".join(f'{name}="{value}"' for name, value in details.items() if value)
    headers = {"WWW-Authenticate": f"Bearer {challenge}"}
    return JsonResponse({"error": error or "unauthorized"}, status=status, headers=headers)
