"""Access control for the customer's views, and their responses to a form or a refusal."""

from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate

from django.contrib import messages
from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache

from bookstore.accounts.guests import enforce_guest_limits, get_guest_id
from bookstore.accounts.permissions import IsCustomer
from bookstore.core.api import get_http_status
from bookstore.core.errors import Refusal

# The URL names that a guest may use. Every other view requires a signed-in customer.
GUEST_VIEWS = {
    *("home", "history", "new_conversation", "conversation", "earlier", "conversation_events"),
    *("send", "hand_over", "hand_back", "contact_email", "rate_turn"),
    *("card", "card_events", "confirm_card", "dismiss_card", "renew_card"),
}


def get_customer_id(request: HttpRequest) -> int | None:
    """The signed-in user's id, or the session's guest id if the view is in GUEST_VIEWS."""
    allows_guests = request.resolver_match and request.resolver_match.view_name in GUEST_VIEWS
    return request.user.pk or (get_guest_id(request) if allows_guests else None)


def customer_view(
    view: Callable[Concatenate[HttpRequest, int, ...], HttpResponseBase],
) -> Callable[..., HttpResponseBase]:
    """Calls the view with the customer's or guest's id, and handles a Refusal that it raises."""

    @wraps(view)
    @never_cache
    def wrapper(request: HttpRequest, **url_parameters: Any) -> HttpResponseBase:
        if (customer_id := get_customer_id(request)) is None:
            return _require_sign_in(request)
        if request.user.is_authenticated and not IsCustomer().has_permission(request, None):  # type: ignore[arg-type]
            if request.user.is_staff and request.path == reverse("home"):
                return redirect("admin:index")
            raise PermissionDenied
        try:
            if request.method == "POST":
                enforce_guest_limits(request, "requests")
            return view(request, customer_id, **url_parameters)
        except Refusal as refusal:
            # A customer may open a mailed link to a chat or a card in a guest's browser.
            if not request.user.is_authenticated and get_http_status(refusal) == 404:
                return _require_sign_in(request)
            return respond_refused(request, refusal)

    return wrapper


def _require_sign_in(request: HttpRequest) -> HttpResponse:
    if is_htmx_request(request):
        return HttpResponse(status=401)
    next_url = request.get_full_path() if request.method == "GET" else _get_referer(request)
    return redirect_to_login(next_url)


def is_htmx_request(request: HttpRequest) -> bool:
    """Without JavaScript the same forms still work, by loading whole pages."""
    return "HX-Request" in request.headers


def respond_done(request: HttpRequest) -> HttpResponse:
    """The response to a form whose effect the event stream will render."""
    return HttpResponse(status=204) if is_htmx_request(request) else redirect(_get_referer(request))


def respond_refused(request: HttpRequest, refusal: Refusal) -> HttpResponse:
    status = get_http_status(refusal)
    if is_htmx_request(request):
        response = HttpResponse(refusal.message, "text/plain; charset=utf-8", status)
        if "seconds" in refusal.details:
            response["Retry-After"] = str(refusal.details["seconds"])
        return response
    if status == 404:
        raise Http404
    messages.error(request, refusal.message)
    return redirect(_get_referer(request))


def _get_referer(request: HttpRequest) -> str:
    referer = request.headers.get("Referer", "")
    return (
        referer if url_has_allowed_host_and_scheme(referer, request.get_host()) else reverse("home")
    )
