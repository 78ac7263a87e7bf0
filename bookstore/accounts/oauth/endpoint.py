"""The base of the endpoints that apps post to: a rate limit and OAuth's error format."""

from typing import Any

from django.http import HttpRequest, HttpResponseBase, JsonResponse
from django.utils.decorators import method_decorator
from django.views import View
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt

from bookstore.accounts.rate_limits import RateLimitExceeded, enforce_limits, get_client_ip

BODY_MAX_BYTES = 16_384


class OAuthError(Exception):
    def __init__(self, code: str, description: str) -> None:
        self.body = {"error": code, "error_description": description}


@method_decorator([csrf_exempt, never_cache], "dispatch")
class Endpoint(View):
    # Per IP address. A hosted app calls from a few addresses for all of its users.
    rate = "120/m"

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        try:
            enforce_limits((request.path, get_client_ip(request), self.rate))
            if len(request.body) > BODY_MAX_BYTES:
                raise OAuthError("invalid_request", f"Send at most {BODY_MAX_BYTES} bytes.")
            if request.META.get("QUERY_STRING"):
                raise OAuthError("invalid_request", "Send the parameters in the body.")
            if any("\0" in value for _, values in request.POST.lists() for value in values):
                raise OAuthError("invalid_request", "A parameter holds a NUL character.")
            return super().dispatch(request, *args, **kwargs)
        except OAuthError as error:
            return JsonResponse(error.body, status=400)
        except RateLimitExceeded as error:
            unavailable = OAuthError("temporarily_unavailable", error.message)
            return error.apply_to(JsonResponse(unavailable.body))
