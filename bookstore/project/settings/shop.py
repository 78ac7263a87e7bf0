"""The shop: its name, refund policy, API key and webhooks."""

import re
from decimal import Decimal

from django.core.exceptions import ImproperlyConfigured

from bookstore.core.opening_hours import parse_opening_hours
from bookstore.orders.policy import Policy

from .environment import env, shared

SHOP_NAME = shared.BOOKSTORE_SHOP_NAME
SHOP_URL = shared.BOOKSTORE_SHOP_URL
try:
    OPENING_HOURS = parse_opening_hours(env.str("BOOKSTORE_OPENING_HOURS", ""))
except ValueError as error:
    raise ImproperlyConfigured(f"BOOKSTORE_OPENING_HOURS is invalid: {error}.") from None

POLICY = Policy(
    currency=shared.BOOKSTORE_CURRENCY.upper(),
    self_service_limit=Decimal(shared.BOOKSTORE_SELF_SERVICE_LIMIT),
    daily_limit=Decimal(shared.BOOKSTORE_DAILY_LIMIT),
    two_approvers_over=Decimal(shared.BOOKSTORE_TWO_APPROVERS_OVER),
    two_approvers=shared.BOOKSTORE_TWO_APPROVERS,
    return_days=shared.BOOKSTORE_RETURN_DAYS,
    file_fresh_minutes=shared.BOOKSTORE_FILE_FRESH_MINUTES,
    daily_address_changes=shared.BOOKSTORE_DAILY_ADDRESS_CHANGES,
)
# Written into every audit entry.
AUDIT_POLICY = POLICY.label

CARD_SECONDS = 5 * 60

# Without a key, the shop API rejects every request.
SHOP_API_KEY = env.str("BOOKSTORE_SHOP_API_KEY", "")
if 0 < len(SHOP_API_KEY) < 32:
    raise ImproperlyConfigured("BOOKSTORE_SHOP_API_KEY must have at least 32 characters.")

# Without a URL, every shop event goes on the to-do list.
WEBHOOK_URL = env.str("BOOKSTORE_WEBHOOK_URL", "")
WEBHOOK_SECRET = env.str("BOOKSTORE_WEBHOOK_SECRET", "")
# During a rotation, each webhook is signed with both secrets.
WEBHOOK_OLD_SECRET = env.str("BOOKSTORE_WEBHOOK_OLD_SECRET", "")
if WEBHOOK_URL and not re.fullmatch(r"https?://[^\s/]+\S*", WEBHOOK_URL):
    raise ImproperlyConfigured("BOOKSTORE_WEBHOOK_URL must begin with https:// or http://.")
# Base64 has groups of four characters, and a last group of at least two.
_SECRET = re.compile(r"(whsec_)?([A-Za-z0-9+/]{4}){8,}([A-Za-z0-9+/]{2,3})?={0,2}")
_SECRET_FORMAT = "whsec_ and at least 24 random bytes in base64, from `openssl rand -base64 32`"
if WEBHOOK_URL and not _SECRET.fullmatch(WEBHOOK_SECRET):
    raise ImproperlyConfigured(f"BOOKSTORE_WEBHOOK_SECRET must be {_SECRET_FORMAT}.")
if WEBHOOK_OLD_SECRET and not _SECRET.fullmatch(WEBHOOK_OLD_SECRET):
    raise ImproperlyConfigured(f"BOOKSTORE_WEBHOOK_OLD_SECRET must be {_SECRET_FORMAT}.")
# The types that go to the to-do list unless they are listed here.
_EXTRA_EVENTS = ("order.items_cancelled", "order.replacement_due")
WEBHOOK_EXTRA_EVENTS = env.str("BOOKSTORE_WEBHOOK_EXTRA_EVENTS", "").replace(",", " ").split()
if not set(WEBHOOK_EXTRA_EVENTS) <= set(_EXTRA_EVENTS):
    raise ImproperlyConfigured(
        f"BOOKSTORE_WEBHOOK_EXTRA_EVENTS may list only {' and '.join(_EXTRA_EVENTS)}."
    )
WEBHOOK_TIMEOUT_SECONDS = 10
# The delay after each failed attempt: about two days in total.
WEBHOOK_RETRY_SECONDS = (5, 30, 120, 600, 1800, 3600, 3 * 3600, 6 * 3600, 12 * 3600, 24 * 3600)

IMPORT_MAX_MEGABYTES = env.int("BOOKSTORE_IMPORT_MAX_MEGABYTES", 200)

# For the delivery estimate of a parcel that has no expected date, in calendar days.
DISPATCH_DAYS = env.int("BOOKSTORE_DISPATCH_DAYS", 2)
TRANSIT_DAYS = env.int("BOOKSTORE_TRANSIT_DAYS", 3)
