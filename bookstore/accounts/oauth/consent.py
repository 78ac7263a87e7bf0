"""The OAuth consent page. Consent is requested on every authorization."""

import re
from typing import Any

from django.conf import settings
from django.contrib.auth.mixins import LoginRequiredMixin
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.utils.decorators import method_decorator
from django.utils.translation import gettext as _
from django.views import View
from django.views.decorators.cache import never_cache
from django.views.decorators.csp import csp_override
from oauth2_provider.exceptions import FatalClientError, OAuthToolkitError
from oauth2_provider.http import OAuth2ResponseRedirect
from oauth2_provider.settings import oauth2_settings
from oauth2_provider.views.mixins import OAuthLibMixin
from oauthlib.common import add_params_to_uri
from oauthlib.oauth2.rfc6749.errors import AccessDeniedError, CustomOAuth2Error

from bookstore.accounts.bearers import MCP, PROPOSE, READ, get_audience
from bookstore.accounts.customers import get_customer_users
from bookstore.accounts.oauth.connections import SCOPE_LABELS, get_redirect_host, record_consent

CHALLENGE_PATTERN = re.compile(r"[A-Za-z0-9_-]{43}")
# Browsers apply form-action to redirects too, and the consent form redirects to the app.
CONSENT_CSP = {name: value for name, value in settings.SECURE_CSP.items() if name != "form-action"}


@method_decorator([never_cache, csp_override(CONSENT_CSP)], "dispatch")
class ConsentView(LoginRequiredMixin, OAuthLibMixin, View):  # type: ignore[misc]
    """Both methods validate the query string. The toolkit's own view trusts its form's fields."""

    def get(self, request: HttpRequest) -> HttpResponseBase:
        customer_id = request.user.pk
        if customer_id is None or not get_customer_users().filter(pk=customer_id).exists():
            return self._render_refusal(_("Only a customer's account can connect an app."), 403)
        try:
            scopes, credentials = self._validate_request(request)
        except ValueError:
            return self._render_refusal(_("The app's request is not valid."))
        except OAuthToolkitError as failure:
            error = failure.oauthlib_error
            context = {"detail": error.description or error.error}
            if not isinstance(failure, FatalClientError):
                # A link, not a redirect: anyone can register any redirect URI.
                context["return_url"] = _build_error_url(error.redirect_uri, error)
            return self._render_refusal(_("The app's request is not valid."), 400, **context)

        if request.method == "POST":
            return self._submit_consent(customer_id, scopes, credentials)
        context = {
            "app": credentials["request"].client.name,
            "host": get_redirect_host(credentials["redirect_uri"]),
            "read": SCOPE_LABELS[READ],
            "propose": SCOPE_LABELS[PROPOSE] if PROPOSE in scopes else "",
        }
        return render(request, "oauth/consent.html", context)

    post = get

    def _validate_request(self, request: HttpRequest) -> tuple[list[str], dict[str, Any]]:
        if not all(value.isprintable() for _key, values in request.GET.lists() for value in values):
            raise ValueError
        scopes, credentials = self.validate_authorization_request(request)
        # OpenID Connect is unsupported, and the toolkit would store these without validation.
        credentials |= {"nonce": "", "claims": None}
        # Older MCP clients send no resource parameter.
        resources = request.GET.getlist("resource") or [settings.SITE_URL + MCP]
        credentials["resource"] = list(dict.fromkeys(resources))
        challenge = CHALLENGE_PATTERN.fullmatch(credentials["code_challenge"])
        if credentials["code_challenge_method"] != "S256" or not challenge:
            problem = "invalid_request", "Use PKCE with S256."
        elif not all(map(get_audience, credentials["resource"])):
            problem = "invalid_target", "The resource is not one of this site's."
        elif READ not in scopes:
            problem = "invalid_scope", f"The scope must include {READ}."
        else:
            return scopes, credentials
        raise OAuthToolkitError(CustomOAuth2Error(*problem, request=credentials["request"]))

    def _submit_consent(
        self, customer_id: int, scopes: list[str], credentials: dict[str, Any]
    ) -> HttpResponse:
        request = self.request
        if "allow" in request.POST:
            granted = [READ, PROPOSE] if PROPOSE in scopes and "propose" in request.POST else [READ]
            with record_consent(customer_id, credentials["request"].client, granted):
                uri, *_rest = self.create_authorization_response(
                    request, " ".join(granted), credentials, allow=True
                )
        else:
            error = AccessDeniedError(state=credentials["state"])
            uri = _build_error_url(credentials["redirect_uri"], error)
        schemes = oauth2_settings.ALLOWED_REDIRECT_URI_SCHEMES
        response: HttpResponse = OAuth2ResponseRedirect(uri, schemes)
        return response

    def _render_refusal(self, reason: str, status: int = 400, **context: str) -> HttpResponse:
        context["reason"] = reason
        return render(self.request, "oauth/refused.html", context, status=status)


def _build_error_url(redirect_uri: str, error: Any) -> str:
    return str(add_params_to_uri(redirect_uri, [*error.twotuples, ("iss", settings.SITE_URL)]))
