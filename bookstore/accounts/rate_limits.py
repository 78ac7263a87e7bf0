"""Rate limits for unauthenticated requests."""

import ipaddress

from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from bookstore.core.rate_limits import LimiterUnavailable, get_retry_after

# A group, a key and a rate.
type Limit = tuple[str, object, str]


class RateLimitExceeded(Exception):
    """`seconds` is None if the limiter is unavailable, in which case it fails closed."""

    def __init__(self, seconds: int | None) -> None:
        self.seconds = seconds

    @property
    def message(self) -> str:
        if self.seconds is None:
            return _("Signing in is not possible at the moment. Please try again shortly.")
        minutes = -(-self.seconds // 60)
        return ngettext(
            "Too many attempts. Please try again in %(minutes)s minute.",
            "Too many attempts. Please try again in %(minutes)s minutes.",
            minutes,
        ) % {"minutes": minutes}

    def apply_to(self, response: HttpResponse) -> HttpResponse:
        response.status_code = 503 if self.seconds is None else 429
        response["Retry-After"] = str(self.seconds or 10)
        return response


def enforce_limits(*limits: Limit, count: bool = True) -> None:
    """Raise RateLimitExceeded at the first exhausted limit, without counting the later ones."""
    try:
        for group, key, rate in limits:
            if seconds := get_retry_after(group, key, rate, count=count):
                raise RateLimitExceeded(seconds)
    except LimiterUnavailable:
        raise RateLimitExceeded(None) from None


def get_client_ip(request: HttpRequest) -> str:
    """Return the client's IP address. uvicorn reads X-Forwarded-For only from trusted proxies."""
    try:
        address = ipaddress.ip_address(request.META.get("REMOTE_ADDR", ""))
    except ValueError:
        return "unknown"
    if isinstance(address, ipaddress.IPv4Address):
        return str(address)
    # One subscriber holds a whole /64.
    return str(address.ipv4_mapped or ipaddress.ip_network((address, 64), strict=False))
