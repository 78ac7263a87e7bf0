"""The limits on request bodies, on a real web process."""

import asyncio
import json
import socket
from uuid import uuid4

import httpx
import pytest
from django.conf import settings
from django.contrib.auth.models import Group, User
from django.urls import reverse

from bookstore.project.request_limits import (
    DEFAULT_MAX_BYTES,
    MEBIBYTE,
    PHOTOS_MAX_BYTES,
    limit_request_bodies,
)
from tests.bookstore.integrations.shop import KEY

CARD = uuid4()
# Each path, with who may send it more than the default, and how much.
ROUTES = {
    reverse("login"): (set(), DEFAULT_MAX_BYTES),
    "/api/v1/cards/": (set(), DEFAULT_MAX_BYTES),
    "/unknown/": (set(), DEFAULT_MAX_BYTES),
    reverse("confirm_card", args=[CARD]): ({"ada"}, PHOTOS_MAX_BYTES),
    f"/api/v1/cards/{CARD}/confirm/": ({"ada"}, 5 * MEBIBYTE // 2),
    "/api/v1/shop/orders/1042/": ({"shop"}, 5 * MEBIBYTE // 2),
    reverse("admin:bookstore_orderimport_add"): ({"admin"}, 200_000_000 + MEBIBYTE),
    reverse("admin:assistant_helparticle_upload"): ({"admin", "operator"}, 50 * MEBIBYTE),
    reverse("admin:bookstore_review_start_problem", args=[1]): (
        {"admin", "support"},
        PHOTOS_MAX_BYTES,
    ),
}


@pytest.fixture(scope="module")
def web(running, django_db_setup):
    with running("web", env={"BOOKSTORE_SHOP_API_KEY": KEY}) as stack:
        yield stack


@pytest.fixture
def get_headers(users, client_of):
    users["operator"] = User.objects.create_user("operator", is_staff=True)
    users["operator"].groups.add(Group.objects.get(name="Operators"))

    def build_headers(role):
        if role in users:
            name = settings.SESSION_COOKIE_NAME
            return {"Cookie": f"{name}={client_of(users[role]).cookies[name].value}"}
        return {"Authorization": f"Bearer {KEY if role == 'shop' else 'wrong'}"}

    return build_headers


def is_accepted(web, path, headers, byte_count):
    """Send only the headers. The server asks for the body unless it refuses the request."""
    headers = headers | {"Host": "localhost", "Expect": "100-continue"}
    headers["Content-Length"] = byte_count
    lines = [f"POST {path} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items())]
    with socket.create_connection(web.address, timeout=60) as connection:
        connection.sendall("\r\n".join([*lines, "", ""]).encode())
        return {b"100": True, b"413": False}[connection.recv(12).split()[1]]


def call_wrapper(path, headers, chunk_sizes):
    """Send a chunked body. Return the bytes that the application got, and the refusal's status."""
    scope = {"type": "http", "method": "POST", "path": path, "headers": []}
    scope["headers"] = [(name.lower().encode(), value.encode()) for name, value in headers.items()]
    sizes, received_sizes, statuses = list(chunk_sizes), [], []

    async def receive():
        return {"type": "http.request", "body": bytes(sizes.pop(0)), "more_body": bool(sizes)}

    async def send(message):
        statuses.append(message.get("status"))

    async def read_body(scope, receive, send):
        while "body" in (message := await receive()):
            received_sizes.append(len(message["body"]))
            if not message["more_body"]:
                break

    asyncio.run(limit_request_bodies(read_body)(scope, receive, send))
    return sum(received_sizes), next(iter(statuses), None)


@pytest.mark.parametrize("role", ["visitor", "ada", "shop", "support", "operator", "admin"])
def test_each_route_has_its_limit_for_each_role(web, get_headers, role):
    headers = get_headers(role)
    for path, (allowed_roles, max_bytes) in ROUTES.items():
        if role not in allowed_roles:
            is_staff_page = path.startswith("/admin/") and role in ("support", "operator")
            max_bytes = MEBIBYTE if is_staff_page else DEFAULT_MAX_BYTES
        assert is_accepted(web, path, headers, max_bytes), path
        assert not is_accepted(web, path, headers, max_bytes + 1), path


def test_chunked_body_is_refused_once_it_exceeds_the_limit(web, get_headers):
    chunk_count = 0

    def generate_chunks():
        nonlocal chunk_count
        while chunk_count < 400:
            chunk_count += 1
            yield bytes(MEBIBYTE)

    url = f"{web.url}/api/v1/cards/{CARD}/confirm/"
    response = httpx.post(url, content=generate_chunks(), headers=get_headers("ada"), timeout=60)

    assert (response.status_code, response.json()["code"]) == (413, "too_large")
    # The limit, the drained bytes and the sockets' buffers.
    assert chunk_count < 50


def test_chunked_body_within_the_limit_reaches_the_view(web, db):
    chunks = iter([b'{"redirect_uris": ', b'["https://app.example/callback"]}'])

    assert httpx.post(f"{web.url}/oauth/register/", content=chunks, timeout=60).status_code == 201


@pytest.mark.parametrize("is_chunked", [False, True])
def test_large_body_within_the_limit_reaches_the_api(web, get_headers, is_chunked):
    order = {"email": "a@example.com", "total": "5", "placed_at": "2026-03-30T14:30:00Z"}
    order["lines"] = [{"title": f"{index:0300}"} for index in range(300)]
    url, headers = f"{web.url}/api/v1/shop/orders/7/", get_headers("shop")
    headers["Content-Type"] = "application/json"
    body = json.dumps(order).encode()
    content = iter([body[:100], body[100:]]) if is_chunked else body

    assert httpx.put(url, content=content, headers=headers, timeout=60).status_code == 201


@pytest.mark.parametrize(
    ("headers", "content_type", "expected_text"),
    [
        ({"Content-Type": "x" * 20_000}, "text/html", "<h1>The request is too large.</h1>"),
        ({"HX-Request": "true"}, "text/plain", "your sign-in may have expired"),
        ({"Accept-Language": "tr"}, "text/html", '<html lang="tr">'),
    ],
)
def test_refusal_explains_itself(web, db, headers, content_type, expected_text):
    url = f"{web.url}/cards/{CARD}/confirm/?x=%ff"
    response = httpx.post(url, content=bytes(300_000), headers=headers, timeout=60)

    assert response.status_code == 413
    assert response.headers["Content-Type"].startswith(content_type)
    assert expected_text in response.text


def test_upload_requires_the_second_factor(get_headers, settings):
    path, headers = reverse("admin:bookstore_orderimport_add"), get_headers("admin")
    assert call_wrapper(path, headers, [MEBIBYTE] * 3) == (3 * MEBIBYTE, None)

    settings.DEMO = False
    assert call_wrapper(path, headers, [DEFAULT_MAX_BYTES, 1, 1]) == (DEFAULT_MAX_BYTES, 413)


def test_webhook_limit_applies_only_with_a_connector(settings):
    path, sizes = "/connectors/shopify/", [5 * MEBIBYTE, 1]
    assert call_wrapper(path, {}, sizes) == (0, 413)

    settings.CONNECTOR = "shopify"
    assert call_wrapper(path, {}, sizes) == (5 * MEBIBYTE, 413)
