"""Resolves a bearer token to its customer, audiences, scopes and expiry."""

from dataclasses import dataclass
from datetime import datetime
from urllib.parse import urlsplit

from django.conf import settings
from django.contrib.auth.models import User
from django.http import HttpRequest
from django.utils import timezone
from oauth2_provider.models import AccessToken
from oauth2_provider.utils import parse_bearer_token

from bookstore.accounts.customers import get_customer_users
from bookstore.accounts.tokens import hash_token
from bookstore.models import CustomerToken

READ = "orders:read"
PROPOSE = "cards:propose"

# The two audiences, as URL paths on this site.
ORDERS_API = "/api/v1/orders"
MCP = "/mcp"


@dataclass(frozen=True)
class Bearer:
    user: User
    audiences: frozenset[str]
    scopes: frozenset[str]
    expires_at: datetime
    # The digest of this token, or of the subject token that it was exchanged for.
    root: str
    # The id of the OAuth application, if the token was issued to one.
    app: int | None = None


def get_site_origins() -> list[str]:
    """Return SITE_URL. On loopback, return both its 127.0.0.1 and its localhost form."""
    site = urlsplit(settings.SITE_URL)
    hostnames = ("127.0.0.1", "localhost")
    if site.hostname not in hostnames:
        return [settings.SITE_URL]
    return [settings.SITE_URL.replace(site.hostname, name) for name in hostnames]


def get_request_origin(request: HttpRequest) -> str:
    origin = f"{request.scheme}://{request.get_host()}"
    return origin if origin in get_site_origins() else str(settings.SITE_URL)


def get_audience(url: str) -> str | None:
    """Match `url` exactly. The toolkit matches by prefix, and accepts an empty audience."""
    audiences = {origin + path: path for origin in get_site_origins() for path in (ORDERS_API, MCP)}
    return audiences.get(url.removesuffix("/"))


def get_bearer_token(request: HttpRequest) -> str | None:
    """Read only the header, because a token in a URL would be logged."""
    token: str | None = parse_bearer_token(request.headers.get("Authorization", ""))
    return token


def resolve_bearer(token: str) -> Bearer | None:
    """Return None unless `token` is valid and its user is active."""
    bearer = _find_bearer(hash_token(token))
    return bearer if bearer and bearer.user.is_active else None


def _find_bearer(digest: str) -> Bearer | None:
    now = timezone.now()
    tokens = CustomerToken.objects.filter(
        digest=digest, expires_at__gt=now, customer__erased_at=None
    )
    if token := tokens.select_related("customer__user").first():
        if token.parent and not _find_bearer(token.parent):
            return None
        # A turn token or an exchanged token. Over HTTP, either can only read orders.
        access = frozenset({ORDERS_API}), frozenset({READ})
        return Bearer(token.customer.user, *access, token.expires_at, token.parent or digest)

    grants = AccessToken.objects.filter(
        token_checksum=digest, expires__gt=now, user__in=get_customer_users()
    )
    if grant := grants.select_related("user").first():
        audiences = frozenset(filter(None, map(get_audience, grant.resource)))
        scopes = frozenset(grant.scope.split())
        return Bearer(grant.user, audiences, scopes, grant.expires, digest, grant.application_id)
    return None
