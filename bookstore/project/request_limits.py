"""Refuses an oversized request body with 413 before it is stored.

Django spools the whole body to disk before any middleware runs, so this wraps the ASGI application.
"""

import asyncio
import re
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from io import BytesIO
from typing import Any

from asgiref.sync import ThreadSensitiveContext, sync_to_async
from django.conf import settings
from django.contrib.auth.models import AnonymousUser, User
from django.core.handlers.asgi import ASGIRequest
from django.db import close_old_connections
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.defaultfilters import filesizeformat
from django.template.loader import render_to_string
from django.utils import translation
from django.utils.translation import gettext as _

from bookstore.accounts.two_factor_sessions import get_verified_user
from bookstore.core.api import MAX_JSON_BYTES, RequestTooLarge
from bookstore.core.permissions import ACT_FOR_CUSTOMER
from bookstore.integrations.api import has_shop_key
from bookstore.models import Customer
from bookstore.orders import photos
from bookstore.project.middleware import get_shop_context

type Message = Mapping[str, Any]
type Receive = Callable[[], Awaitable[Message]]
type Send = Callable[[Message], Awaitable[None]]
type Application = Callable[[Any, Any, Any], Awaitable[None]]

MEBIBYTE = 2**20
# For every client and route. A body within it is accepted without any lookup.
DEFAULT_MAX_BYTES = 64 * 1024
# An upload's other fields and multipart headers.
FORM_MAX_BYTES = MEBIBYTE
PHOTOS_MAX_BYTES = photos.MAX_PHOTO_COUNT * photos.MAX_MEGABYTES * MEBIBYTE + FORM_MAX_BYTES
# Closing a socket that has unread data resets it, and the client may then lose the response.
DRAIN_MAX_BYTES, DRAIN_TIMEOUT_SECONDS = MEBIBYTE, 1
JSON_PATHS = ("/api/", "/connectors/", "/mcp", "/oauth/")


@dataclass(frozen=True)
class RouteLimit:
    path_pattern: str
    max_bytes: int
    # Receives the request without its body.
    is_allowed: Callable[[HttpRequest], bool]


def _load_user(request: HttpRequest) -> User | AnonymousUser:
    session_key = request.COOKIES.get(settings.SESSION_COOKIE_NAME)
    request.session = import_module(settings.SESSION_ENGINE).SessionStore(session_key)
    return get_verified_user(request)


def _is_customer(request: HttpRequest) -> bool:
    user = _load_user(request)
    return user.is_authenticated and Customer.objects.filter(pk=user.pk, erased_at=None).exists()


def _build_staff_check(*permissions: str) -> Callable[[HttpRequest], bool]:
    def is_allowed(request: HttpRequest) -> bool:
        user = _load_user(request)
        return user.is_staff and user.has_perms(permissions)

    return is_allowed


# The first that matches the path and allows the client applies.
ROUTE_LIMITS = [
    RouteLimit(
        r"/admin/bookstore/orderimport/add/",
        settings.IMPORT_MAX_MEGABYTES * 10**6 + FORM_MAX_BYTES,
        _build_staff_check("bookstore.add_orderimport"),
    ),
    RouteLimit(
        r"/admin/assistant/helparticle/upload/",
        50 * MEBIBYTE,
        _build_staff_check("assistant.add_helparticle", "assistant.change_helparticle"),
    ),
    RouteLimit(
        r"/admin/bookstore/review/start/\d+/problem/",
        PHOTOS_MAX_BYTES,
        _build_staff_check(ACT_FOR_CUSTOMER),
    ),
    RouteLimit(r"/admin/.*", FORM_MAX_BYTES, _build_staff_check()),
    RouteLimit(r"/cards/[0-9a-f-]{36}/confirm/", PHOTOS_MAX_BYTES, _is_customer),
    RouteLimit(r"/api/v1/cards/[0-9a-f-]{36}/confirm/", MAX_JSON_BYTES, _is_customer),
    RouteLimit(r"/api/v1/shop/.*", MAX_JSON_BYTES, has_shop_key),
    # A webhook's signature covers its body, so it cannot be checked earlier.
    RouteLimit(
        r"/connectors/\w+/",
        settings.DATA_UPLOAD_MAX_MEMORY_SIZE,
        lambda request: bool(settings.CONNECTOR),
    ),
]


def limit_request_bodies(application: Application) -> Application:
    async def handle_request(scope: dict[str, Any], receive: Receive, send: Send) -> None:
        declared_bytes = _get_content_length(scope)
        # A copy, because `_LimitedBody` may add a header.
        scope = dict(scope)
        body = _LimitedBody(scope, receive, send)
        if declared_bytes <= DEFAULT_MAX_BYTES or await body.check_size(declared_bytes):
            await application(scope, body.receive, send)

    return handle_request


class _LimitedBody:
    """Counts the bytes as they arrive, because a chunked body declares no length."""

    def __init__(self, scope: dict[str, Any], receive: Receive, send: Send) -> None:
        self._scope, self._receive, self._send = scope, receive, send
        self._received_bytes = 0
        self._has_more_body = True
        self._max_bytes: int | None = None

    async def receive(self) -> Message:
        message = await self._receive()
        self._received_bytes += len(message.get("body", b""))
        self._has_more_body = message.get("more_body", False)
        if self._received_bytes <= DEFAULT_MAX_BYTES or await self.check_size(self._received_bytes):
            if self._received_bytes and not self._has_more_body:
                self._set_content_length()
            return message
        # Django discards what it has spooled, and sends no response of its own.
        return {"type": "http.disconnect"}

    async def check_size(self, byte_count: int) -> bool:
        """Return whether `byte_count` is within the limit. If not, send the refusal first."""
        if self._max_bytes is None:
            self._max_bytes = await self._run_in_thread(_get_max_bytes)
        if byte_count <= self._max_bytes:
            return True
        response = await self._run_in_thread(_build_refusal, self._max_bytes)
        headers = [(name.lower().encode(), value.encode()) for name, value in response.items()]
        await self._send({"type": "http.response.start", "status": 413, "headers": headers})
        await self._send(
            {"type": "http.response.body", "body": response.content, "more_body": True}
        )
        await self._drain_body()
        await self._send({"type": "http.response.body"})
        return False

    def _set_content_length(self) -> None:
        """Without this header, DRF and the multipart parser treat a chunked body as empty.

        Django reads the scope's headers only after it has received the whole body.
        """
        headers = [header for header in self._scope["headers"] if header[0] != b"content-length"]
        self._scope["headers"] = [*headers, (b"content-length", b"%d" % self._received_bytes)]

    async def _drain_body(self) -> None:
        drained_bytes = 0
        with suppress(TimeoutError):
            async with asyncio.timeout(DRAIN_TIMEOUT_SECONDS):
                while self._has_more_body and drained_bytes < DRAIN_MAX_BYTES:
                    message = await self._receive()
                    drained_bytes += len(message.get("body", b""))
                    self._has_more_body = message.get("more_body", False)

    async def _run_in_thread[Result](self, function: Callable[..., Result], *args: Any) -> Result:
        # ASGIRequest would raise for an invalid query string or Content-Type.
        headers = [header for header in self._scope["headers"] if header[0] != b"content-type"]
        request = ASGIRequest(self._scope | {"query_string": b"", "headers": headers}, BytesIO())
        async with ThreadSensitiveContext():
            return await sync_to_async(function)(request, *args)


def _get_content_length(scope: dict[str, Any]) -> int:
    """The server has validated the header. Without it, return 0."""
    for name, value in scope.get("headers", ()):
        if name == b"content-length":
            return int(value)
    return 0


def _get_max_bytes(request: HttpRequest) -> int:
    try:
        for limit in ROUTE_LIMITS:
            is_match = request.method in ("POST", "PUT") and re.fullmatch(
                limit.path_pattern, request.path
            )
            if is_match and limit.is_allowed(request):
                return limit.max_bytes
        return DEFAULT_MAX_BYTES
    finally:
        # A slow upload must not hold one of the pool's connections.
        close_old_connections()


def _build_refusal(request: HttpRequest, max_bytes: int) -> HttpResponse:
    with translation.override(translation.get_language_from_request(request)):
        message = _("The request is larger than %(limit)s, so nothing has changed.")
        message %= {"limit": filesizeformat(max_bytes)}
        is_limited_route = any(re.fullmatch(r.path_pattern, request.path) for r in ROUTE_LIMITS)
        if is_limited_route and max_bytes == DEFAULT_MAX_BYTES:
            hint = _("A larger one needs permission, and your sign-in may have expired.")
            message = f"{message} {hint}"
        response: HttpResponse
        if request.path.startswith(JSON_PATHS):
            response = JsonResponse({"code": RequestTooLarge.default_code, "detail": message})
        elif "HX-Request" in request.headers:
            response = HttpResponse(message, "text/plain; charset=utf-8")
        else:
            context = {"message": message, "LANGUAGE_CODE": translation.get_language()}
            context |= get_shop_context(request)
            response = HttpResponse(render_to_string("413.html", context))
    response["Content-Length"] = len(response.content)
    # Otherwise the server would read the rest of the body, to reuse the connection.
    response["Connection"] = "close"
    return response
