"""Dynamic client registration (RFC 7591). Anyone may register, but only consent grants access.

The toolkit's view accepts any grant type and http on any host, and lets an app change its name and
redirect URIs after customers have consented.
"""

from typing import Annotated, Literal
from urllib.parse import urlsplit

from django.conf import settings
from django.core.exceptions import ValidationError as ModelError
from django.http import HttpRequest, JsonResponse
from oauth2_provider.generators import generate_client_secret
from oauth2_provider.models import Application
from pydantic import AfterValidator, BaseModel, Field, ValidationError

from bookstore.accounts.oauth.endpoint import Endpoint, OAuthError


def _validate_uri(uri: str) -> str:
    parts = urlsplit(uri)
    if parts.username is not None or parts.port == 0 or "\\" in uri:
        raise ValueError("is not a plain address")
    if parts.scheme == "http" and parts.hostname not in settings.LOOPBACK_HOSTS:
        raise ValueError("must use https, unless it is on loopback")
    return uri


def _validate_name(name: str) -> str:
    if not name.isprintable():
        raise ValueError("must be printable")
    return name.strip()


# ASCII only, so that the host on the consent page cannot be a look-alike.
RedirectUri = Annotated[str, Field(pattern=r"^[!-~]{1,500}$"), AfterValidator(_validate_uri)]


class ClientMetadata(BaseModel):
    """Other fields, such as `logo_uri` and `jwks_uri`, are ignored, so that no URL is fetched."""

    redirect_uris: list[RedirectUri] = Field(min_length=1, max_length=10)
    client_name: Annotated[str, Field(max_length=100), AfterValidator(_validate_name)] = ""
    grant_types: list[str] = Field(default=["authorization_code"], max_length=10)
    token_endpoint_auth_method: Literal["none", "client_secret_basic", "client_secret_post"] = (
        "client_secret_basic"
    )


class RegistrationView(Endpoint):
    rate = "60/h"

    def post(self, request: HttpRequest) -> JsonResponse:
        metadata = _parse_metadata(request.body)
        is_public = metadata.token_endpoint_auth_method == "none"
        secret = "" if is_public else generate_client_secret()
        app = Application(
            name=metadata.client_name,
            redirect_uris=" ".join(metadata.redirect_uris),
            authorization_grant_type=Application.GRANT_AUTHORIZATION_CODE,
            client_type=Application.CLIENT_PUBLIC if is_public else Application.CLIENT_CONFIDENTIAL,
            client_secret=secret,
            hash_client_secret=not is_public,
            registration_source=Application.RegistrationSource.DCR,
        )
        try:
            app.full_clean()
        except ModelError as error:
            raise OAuthError("invalid_redirect_uri", error.messages[0]) from None
        app.save()
        registered = {
            **metadata.model_dump(),
            "client_id": app.client_id,
            "grant_types": ["authorization_code", "refresh_token"],
            "response_types": ["code"],
        }
        if secret:
            registered |= {"client_secret": secret, "client_secret_expires_at": 0}
        return JsonResponse(registered, status=201)


def _parse_metadata(body: bytes) -> ClientMetadata:
    try:
        metadata = ClientMetadata.model_validate_json(body)
    except ValidationError as error:
        problem = error.errors()[0]
        field = problem["loc"][0] if problem["loc"] else "body"
        code = "invalid_redirect_uri" if field == "redirect_uris" else "invalid_client_metadata"
        raise OAuthError(code, f"{field}: {problem['msg']}") from None
    if "authorization_code" not in metadata.grant_types:
        raise OAuthError("invalid_client_metadata", "grant_types must hold authorization_code.")
    return metadata
