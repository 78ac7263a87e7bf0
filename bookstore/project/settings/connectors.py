"""The shop platform's address and credentials.

`bookstore.runtime.environment` withholds each credential from the processes that do not need it,
so a missing one is reported by the connector and not here.
"""

import re

from django.core.exceptions import ImproperlyConfigured

from .environment import env

# Plain http would expose customers' data, so it is accepted only on this machine.
_LOOPBACK_URL = r"http://(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?"
_PATH = r"(/[^\s?#]*)?"

SHOPIFY_DOMAIN = env.str("BOOKSTORE_SHOPIFY_DOMAIN", "").strip().lower().rstrip("/")
SHOPIFY_DOMAIN = SHOPIFY_DOMAIN.removeprefix("https://")
SHOPIFY_CLIENT_ID = env.str("BOOKSTORE_SHOPIFY_CLIENT_ID", "").strip()
SHOPIFY_CLIENT_SECRET = env.str("BOOKSTORE_SHOPIFY_CLIENT_SECRET", "").strip()

WOOCOMMERCE_URL = env.str("BOOKSTORE_WOOCOMMERCE_URL", "").strip().rstrip("/")
WOOCOMMERCE_KEY = env.str("BOOKSTORE_WOOCOMMERCE_KEY", "").strip()
WOOCOMMERCE_SECRET = env.str("BOOKSTORE_WOOCOMMERCE_SECRET", "").strip()

_has_shopify = bool(SHOPIFY_DOMAIN or SHOPIFY_CLIENT_ID or SHOPIFY_CLIENT_SECRET)
_has_woocommerce = bool(WOOCOMMERCE_URL or WOOCOMMERCE_KEY or WOOCOMMERCE_SECRET)
if _has_shopify and _has_woocommerce:
    raise ImproperlyConfigured(
        "Only one connector can be used: set BOOKSTORE_SHOPIFY_* or BOOKSTORE_WOOCOMMERCE_*."
    )

# A key of `connectors.registry.CONNECTORS` and the shop's base URL, or both empty.
CONNECTOR = CONNECTOR_URL = ""
if _has_shopify:
    CONNECTOR, CONNECTOR_URL = "shopify", f"https://{SHOPIFY_DOMAIN}"
    if re.fullmatch(_LOOPBACK_URL, SHOPIFY_DOMAIN):
        CONNECTOR_URL, SHOPIFY_DOMAIN = SHOPIFY_DOMAIN, SHOPIFY_DOMAIN.removeprefix("http://")
    elif not re.fullmatch(r"[a-z0-9][a-z0-9-]*\.myshopify\.com", SHOPIFY_DOMAIN):
        raise ImproperlyConfigured(
            "BOOKSTORE_SHOPIFY_DOMAIN must be the shop's domain at Shopify, such as "
            "corner-books.myshopify.com."
        )
elif _has_woocommerce:
    CONNECTOR, CONNECTOR_URL = "woocommerce", WOOCOMMERCE_URL
    if not re.fullmatch(rf"(https://[\w.-]+(:\d{{1,5}})?|{_LOOPBACK_URL}){_PATH}", CONNECTOR_URL):
        raise ImproperlyConfigured(
            "BOOKSTORE_WOOCOMMERCE_URL must be the shop's https address, such as "
            "https://shop.example.com."
        )

CONNECTOR_TIMEOUT_SECONDS = 30
# How long a confirmation waits for the order to be read again.
CONNECTOR_REREAD_SECONDS = 8
# How long a write with an unknown outcome is looked for in the shop, before a person takes over.
CONNECTOR_VERIFY_SECONDS = 3 * 60
# After this long without contact, staff are mailed and unsent changes go to the to-do list.
CONNECTOR_OUTAGE_SECONDS = 15 * 60
