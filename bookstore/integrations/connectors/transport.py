"""Sends one HTTP request, and classifies each failure by whether the shop may have executed it."""

import time
from contextlib import closing

import httpx
from django.conf import settings

from bookstore.integrations.connectors.protocol import (
    CredentialsRejected,
    OutcomeUnknown,
    ShopUnavailable,
)

DEFAULT_RETRY_SECONDS, MAX_RETRY_SECONDS = 5, 600
MAX_RESPONSE_BYTES = 32 * 2**20
# Each of these precedes the request's first byte.
CONNECTION_ERRORS = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout, httpx.ProxyError)


class ResponseTooLarge(Exception):
    """The decompressed body exceeds MAX_RESPONSE_BYTES."""


def send_request(client: httpx.Client, request: httpx.Request, *, is_write: bool) -> httpx.Response:
    """Return any response except a redirect, 401, 403, 429, 502, 503 or 504.

    The caller classifies other statuses, since a platform may use 500 for a definite refusal.
    Messages omit the URL, whose query may hold a signature.
    """
    failure = OutcomeUnknown if is_write else ShopUnavailable
    try:
        response = _fetch_response(client, request)
    except ResponseTooLarge:
        raise failure(f"The shop's response exceeds {MAX_RESPONSE_BYTES} bytes.") from None
    except CONNECTION_ERRORS as error:
        raise ShopUnavailable(f"Could not connect to {request.url.host}: {error}") from None
    except httpx.HTTPError as error:
        raise failure(
            f"The request to {request.url.host} failed: {type(error).__name__}."
        ) from None

    status = response.status_code
    if status == httpx.codes.TOO_MANY_REQUESTS:
        delay = response.headers.get("Retry-After", "")
        seconds = min(int(delay), MAX_RETRY_SECONDS) if delay.isdecimal() else DEFAULT_RETRY_SECONDS
        raise ShopUnavailable("The shop is throttling requests (HTTP 429).", max(seconds, 0.1))
    if status in (httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN):
        raise CredentialsRejected(
            f"The shop rejected the credentials, or they lack a permission (HTTP {status})."
        )
    if response.is_redirect:
        location = response.headers.get("Location", "").partition("?")[0][:100]
        raise failure(f"The shop redirects to {location}. Configure its final address.")
    if status in (502, 503, 504):
        raise failure(f"The shop's server failed (HTTP {status}).")
    return response


def _fetch_response(client: httpx.Client, request: httpx.Request) -> httpx.Response:
    """Limit the body's size and total duration, since httpx's timeout restarts with every chunk."""
    request.extensions["timeout"] = httpx.Timeout(settings.CONNECTOR_TIMEOUT_SECONDS).as_dict()
    deadline, body = time.monotonic() + settings.CONNECTOR_TIMEOUT_SECONDS, bytearray()
    # A redirect could take the credentials to another host.
    with closing(client.send(request, stream=True, follow_redirects=False)) as response:
        for chunk in response.iter_bytes():
            body += chunk
            if len(body) > MAX_RESPONSE_BYTES:
                raise ResponseTooLarge
            if time.monotonic() > deadline:
                raise httpx.ReadTimeout("The body took longer than CONNECTOR_TIMEOUT_SECONDS.")
    # `body` is already decompressed.
    response.headers.pop("Content-Encoding", None)
    return httpx.Response(response.status_code, headers=response.headers, content=bytes(body))
