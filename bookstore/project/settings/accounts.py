"""Signing in, the JSON API and OAuth."""

from django.core.exceptions import ImproperlyConfigured

from .environment import SITE, SITE_URL, env, shared

LOGIN_URL = "login"
LOGIN_REDIRECT_URL = "/"
LOGOUT_REDIRECT_URL = "login"
AUTHENTICATION_BACKENDS = [
    "django.contrib.auth.backends.ModelBackend",
    "bookstore.accounts.customers.LinkBackend",
]
LOOPBACK_HOSTS = ("127.0.0.1", "::1", "localhost")
# Set by `bookstore up --demo`: staff need not enrol a second factor, and /demo/ exists.
# A site that customers can reach is never a demo, even if it began as one.
DEMO = env.bool("BOOKSTORE_DEMO", False) and SITE.hostname in LOOPBACK_HOSTS
OTP_TOTP_ISSUER = shared.BOOKSTORE_SHOP_NAME

# Shared with the shop, which signs its sign-in links with it. Empty: no such link is accepted.
SIGN_IN_SECRET = env.str("BOOKSTORE_SIGN_IN_SECRET", "")
if 0 < len(SIGN_IN_SECRET) < 32:
    raise ImproperlyConfigured("BOOKSTORE_SIGN_IN_SECRET must have at least 32 characters.")
# Where agent workers read orders over HTTP. Empty: they use the reader role.
ORDERS_API_URL = shared.ORDERS_API_URL
if ORDERS_API_URL and not ORDERS_API_URL.startswith(("http://", "https://")):
    raise ImproperlyConfigured("ORDERS_API_URL must begin with https:// or http://.")

# Sized for a shop platform's webhook. `request_limits.py` gives most routes far less.
DATA_UPLOAD_MAX_MEMORY_SIZE = 5 * 2**20

REST_FRAMEWORK = {
    # Sessions only. A view must opt in to bearer tokens, so no token can confirm a card.
    "DEFAULT_AUTHENTICATION_CLASSES": ["rest_framework.authentication.SessionAuthentication"],
    "DEFAULT_PERMISSION_CLASSES": ["bookstore.accounts.permissions.IsCustomer"],
    "DEFAULT_PARSER_CLASSES": ["bookstore.core.api.JsonParser"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_PAGINATION_CLASS": "bookstore.core.api.Pagination",
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "EXCEPTION_HANDLER": "bookstore.core.api.handle_exception",
    "TEST_REQUEST_DEFAULT_FORMAT": "json",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Bookstore Assistant",
    "DESCRIPTION": "Order numbers and money are strings. Every error is `{code, detail}`.",
    "VERSION": "1",
    "OAS_VERSION": "3.1.0",
    "SCHEMA_PATH_PREFIX": "/api/v1/",
    "SERVE_INCLUDE_SCHEMA": False,
    "SERVE_AUTHENTICATION": [],
    "COMPONENT_SPLIT_REQUEST": True,
    # Enums stay inline: as components, the many fields called `status` would collide.
    "POSTPROCESSING_HOOKS": [],
}

OAUTH2_PROVIDER = {
    "OIDC_ISS_ENDPOINT": SITE_URL,
    # Customers see SCOPE_LABELS of bookstore/accounts/oauth/connections.py instead.
    "SCOPES": {"orders:read": "Read orders and refunds", "cards:propose": "Make cards"},
    "ACCESS_TOKEN_EXPIRE_SECONDS": 3600,
    "REFRESH_TOKEN_EXPIRE_SECONDS": 30 * 24 * 3600,
    "REFRESH_TOKEN_REUSE_PROTECTION": True,
    "DCR_ENABLED": True,
    # A client id that is a URL would let anyone make this server fetch that URL.
    "CIMD_ENABLED": False,
    # Registration allows http on loopback only. The last two are editors that support MCP.
    "ALLOWED_REDIRECT_URI_SCHEMES": ["https", "http", "cursor", "vscode"],
    "ALLOW_LOCALHOST_LOOPBACK": True,
    "OAUTH2_GRANT_TYPES_SUPPORTED": [
        "authorization_code",
        "refresh_token",
        "urn:ietf:params:oauth:grant-type:token-exchange",
    ],
    "OAUTH2_TOKEN_ENDPOINT_AUTH_METHODS_SUPPORTED": [
        "none",
        "client_secret_post",
        "client_secret_basic",
    ],
    "COMPLIANT_BCP_RFC9700_IMPLICIT_GRANT": True,
    "COMPLIANT_BCP_RFC9700_PASSWORD_GRANT": True,
    "COMPLIANT_BCP_RFC9700_PKCE_METHOD": True,
    "COMPLIANT_BCP_RFC9700_ACCESS_TOKEN_TRANSPORT": True,
    "COMPLIANT_BCP_RFC9700_AUTHZ_RESPONSE_ISS": True,
    "COMPLIANT_BCP_RFC9700_TOKEN_STORAGE": True,
}
