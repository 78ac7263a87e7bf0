"""Adapts the customer's pages to the widget's iframe: who may frame them, and their cookies.

Under a shop on the same site, the iframe uses the ordinary cookies. Under another site, it has
partitioned cookies (CHIPS), which browsers accept while they block third-party cookies.
"""

from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.cache import add_never_cache_headers, patch_vary_headers
from django.utils.csp import CSP, build_policy

from bookstore.accounts.two_factor_sessions import get_staff_account

# Exists only in a partitioned cookie jar, and so identifies every request that uses one.
PARTITION_COOKIE = "widget_partitioned"
PARTITION_COOKIE_SECONDS = 365 * 24 * 3600

# The URL names that a listed origin may frame. Every other view keeps `frame-ancestors 'none'`.
WIDGET_VIEWS = {"widget", "widget_sign_in", "widget_code", "widget_link"}
CUSTOMER_VIEWS = {
    *("home", "history", "new_conversation", "start_guest_chat", "conversation", "earlier"),
    *("resume_chat", "orders", "offer_card", "card", "help", "help_article"),
}
# The sign-in pages are never framed. In the iframe, these views replace them.
SIGN_IN_REPLACEMENTS = {
    "login": "widget_sign_in",
    "ask_for_link": "widget_sign_in",
    "sign_in_link": "widget_link",
}


def is_framed(request: HttpRequest) -> bool:
    """Return whether `request` loads an iframe's document. A script cannot set this header."""
    return request.headers.get("Sec-Fetch-Dest") == "iframe"


class WidgetMiddleware:
    """Must precede the session, CSRF, message and X-Frame-Options middleware in MIDDLEWARE."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponseBase]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        response = self.get_response(request)
        view_name = _get_view_name(request)
        if view_name in CUSTOMER_VIEWS:
            patch_vary_headers(response, ["Sec-Fetch-Dest"])
        if view_name in WIDGET_VIEWS or (view_name in CUSTOMER_VIEWS and is_framed(request)):
            _allow_framing(request, response)
        # Only the first page is loaded without redirects, which also count in Sec-Fetch-Site.
        starts_partition = (
            bool(settings.WIDGET_ORIGINS)
            and view_name == "widget"
            and is_framed(request)
            and request.headers.get("Sec-Fetch-Site") == "cross-site"
        )
        if starts_partition:
            response.set_cookie(PARTITION_COOKIE, "1", PARTITION_COOKIE_SECONDS, httponly=True)
        if starts_partition or PARTITION_COOKIE in request.COOKIES:
            for cookie in response.cookies.values():
                # Browsers accept Secure from http://localhost and http://127.0.0.1 too.
                cookie["secure"] = cookie["partitioned"] = True
                cookie["samesite"] = "None"
        return response

    def process_view(self, request: HttpRequest, *_view: Any) -> HttpResponse | None:
        if not is_framed(request):
            return None
        view_name = _get_view_name(request)
        if view_name in SIGN_IN_REPLACEMENTS:
            return redirect(reverse(SIGN_IN_REPLACEMENTS[view_name], query=request.GET))
        if view_name in WIDGET_VIEWS | CUSTOMER_VIEWS and get_staff_account(request):
            # A staff session is never used in, or replaced from, the shop's pages. That includes
            # one without its second factor, whose redirect to the second step cannot be framed.
            response = render(request, "widget/staff.html")
            add_never_cache_headers(response)
            return response
        return None


def _get_view_name(request: HttpRequest) -> str:
    return request.resolver_match.view_name if request.resolver_match else ""


def _allow_framing(request: HttpRequest, response: HttpResponseBase) -> None:
    ancestors = list(settings.WIDGET_ORIGINS)
    if is_framed(request) and settings.DEMO:
        # The demo's storefront is a page of this site.
        ancestors.append(CSP.SELF)
    if ancestors:
        policy = settings.SECURE_CSP | {"frame-ancestors": ancestors}
        response[str(CSP.HEADER_ENFORCE)] = build_policy(policy)
        del response["X-Frame-Options"]
