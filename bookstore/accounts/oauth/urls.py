from django.http import HttpRequest
from django.urls import path, re_path
from oauth2_provider.views import metadata

from bookstore.accounts.bearers import MCP, get_request_origin
from bookstore.accounts.oauth.consent import ConsentView
from bookstore.accounts.oauth.registration import RegistrationView
from bookstore.accounts.oauth.token_endpoint import RevocationEndpoint, TokenEndpoint


class McpMetadata(metadata.OAuthProtectedResourceMetadataView):  # type: ignore[misc]
    def get_resource(self, request: HttpRequest) -> str:
        return get_request_origin(request) + MCP


# The toolkit's metadata finds the endpoints by these names.
app_name = "oauth2_provider"
urlpatterns = [
    path(
        ".well-known/oauth-authorization-server",
        metadata.OAuthServerMetadataView.as_view(),
        name="oauth-server-metadata",
    ),
    re_path(r"^\.well-known/oauth-protected-resource(?:/mcp)?$", McpMetadata.as_view()),
    path("oauth/register/", RegistrationView.as_view(), name="dcr-register"),
    path("oauth/authorize/", ConsentView.as_view(), name="authorize"),
    path("oauth/token/", TokenEndpoint.as_view(), name="token"),
    path("oauth/revoke/", RevocationEndpoint.as_view(), name="revoke-token"),
]
