"""Signs in a storefront's customer, whom Shopify identifies in a signed app proxy request."""

import hmac
import re
import time

from django.conf import settings
from django.core.cache import cache
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect, QueryDict
from django.utils.crypto import constant_time_compare
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET

from bookstore.accounts.magic_links import build_storefront_link
from bookstore.integrations.connectors.customers import find_customer
from bookstore.integrations.connectors.protocol import InvalidSignature

MAX_CLOCK_DIFFERENCE_SECONDS = 90
# Shopify also signs any parameter that the visitor adds, and joins all of them without a
# separator. Accepting only these, none of which can contain "=", makes the signed text unambiguous.
SIGNED_PARAMETERS = {
    "logged_in_customer_id": r"[0-9]{0,20}",
    "path_prefix": r"[\w/-]{1,100}",
    "shop": r"[a-z0-9.:-]{1,255}",
    "timestamp": r"[0-9]{1,12}",
}


@never_cache
@require_GET
def redirect_to_sign_in(request: HttpRequest) -> HttpResponse:
    """Shopify strips cookies from a proxied response, so the session starts at a link."""
    if settings.CONNECTOR != "shopify":
        raise Http404
    try:
        customer_id = _verify_query(request.GET)
    except InvalidSignature as error:
        return HttpResponse(str(error), content_type="text/plain", status=403)
    customer = find_customer(customer_id)
    return HttpResponseRedirect(build_storefront_link(customer.user.email if customer else None))


def _verify_query(query: QueryDict) -> str:
    """Return the signed-in customer's id, or "" for a guest."""
    if query.keys() != {*SIGNED_PARAMETERS, "signature"} or not all(
        len(query.getlist(name)) == 1 and re.fullmatch(pattern, query.get(name, ""))
        for name, pattern in SIGNED_PARAMETERS.items()
    ):
        raise InvalidSignature("The query must have exactly the app proxy's parameters.")
    values = {name: query.get(name, "") for name in sorted(SIGNED_PARAMETERS)}
    message = "".join(f"{name}={value}" for name, value in values.items())
    secret = settings.SHOPIFY_CLIENT_SECRET
    signature = hmac.digest(secret.encode(), message.encode(), "sha256").hex()
    if not secret or not constant_time_compare(query.get("signature", ""), signature):
        raise InvalidSignature("signature does not match the query.")
    if values["shop"] != settings.SHOPIFY_DOMAIN:
        raise InvalidSignature("shop is not the connected store.")
    if abs(time.time() - int(values["timestamp"])) > MAX_CLOCK_DIFFERENCE_SECONDS:
        raise InvalidSignature("timestamp differs from this server's clock.")
    # The query is a credential, and a reverse proxy may have logged it.
    customer_id = values["logged_in_customer_id"]
    key = f"shopify-proxy:{customer_id}:{values['timestamp']}"
    if customer_id and not cache.add(key, 1, timeout=2 * MAX_CLOCK_DIFFERENCE_SECONDS + 1):
        raise InvalidSignature("This request has already been used.")
    return customer_id
