"""Magic links. The shop signs its own with SIGN_IN_SECRET, and this site signs the others."""

import hmac
import re
import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode

from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction
from django.urls import reverse
from django.utils.crypto import constant_time_compare, salted_hmac

from audit.codes import AuditAction
from audit.writer import Actor, Entry, write_entry
from bookstore.accounts.customers import find_customer_by_email
from bookstore.accounts.tokens import hash_token
from bookstore.models import SignInLink

LINK_SECONDS = 15 * 60
STOREFRONT_LINK_SECONDS = 2 * 60
CODE_DIGITS = 8
# The seconds by which the shop's clock may be ahead.
CLOCK_SKEW_SECONDS = 60
# The signed fields, joined by dots. Only the last may contain one, so the text is unambiguous.
FIELDS = {"expires": r"[0-9]{1,12}", "nonce": r"[A-Za-z0-9_-]{8,64}", "email": r"[^\x00]{3,254}"}


@dataclass(frozen=True)
class MagicLink:
    """A link that is validly signed and unexpired. It may be consumed, or match no customer."""

    email: str
    expires: int
    signature: str
    # A key of `_get_signing_keys`, or "code" for the code that was e-mailed with a link.
    signed_by: str


def build_emailed_link(email: str, details: Mapping[str, str]) -> str:
    """Called at send time, so that the outbox stores no credential."""
    return _build_link("mail", {"email": email, **details})


def build_storefront_link(email: str | None) -> str:
    """Return the redirect target for a visitor whom a connector identified. None is a guest."""
    if email is None:
        return f"{settings.SITE_URL}{reverse('widget_signed_out')}"
    expires = str(int(time.time()) + STOREFRONT_LINK_SECONDS)
    query = {"email": email, "expires": expires, "nonce": secrets.token_hex(16)}
    return _build_link("storefront", query)


def compute_code(nonce: str) -> str:
    """Return the sign-in code for `nonce`. It is valid only in the browser that requested it."""
    digest = salted_hmac("sign-in code", nonce, algorithm="sha256").digest()
    return str(int.from_bytes(digest) % 10**CODE_DIGITS).zfill(CODE_DIGITS)


def parse_link(query: Mapping[str, str]) -> MagicLink | None:
    if not all(re.fullmatch(pattern, query.get(name, "")) for name, pattern in FIELDS.items()):
        return None
    expires = int(query["expires"])
    if not 0 < expires - time.time() <= LINK_SECONDS + CLOCK_SKEW_SECONDS:
        return None
    for signer, key in _get_signing_keys().items():
        signature = _compute_signature(key, query)
        if key and constant_time_compare(signature, query.get("signature", "").lower()):
            return MagicLink(query["email"], expires, signature, signer)
    return None


def is_link_expired(query: Mapping[str, str]) -> bool:
    """The signature is not verified, so use this only to word a refusal."""
    expires = query.get("expires", "")
    return bool(re.fullmatch(FIELDS["expires"], expires)) and int(expires) <= time.time()


def is_link_consumed(link: MagicLink) -> bool:
    return SignInLink.objects.filter(digest=hash_token(link.signature)).exists()


def consume_link(link: MagicLink) -> User | None:
    """Return the user to sign in, or None if `link` is consumed or matches no customer."""
    # The row outlives the link, in case one server's clock is behind.
    retain_until = datetime.fromtimestamp(link.expires, UTC) + timedelta(hours=1)
    with transaction.atomic():
        _, is_first_use = SignInLink.objects.get_or_create(
            digest=hash_token(link.signature), defaults={"expires_at": retain_until}
        )
        if (user := find_customer_by_email(link.email)) is None:
            return None
        entry = Entry(Actor("customer", user.pk), AuditAction.SIGN_IN, {"link": link.signed_by})
        entry.customer_id = user.pk
        if not is_first_use:
            entry.decision, entry.reason = "denied", "used"
        write_entry(entry)
    return user if is_first_use else None


def _build_link(signer: str, query: Mapping[str, str]) -> str:
    signed_query = {**query, "signature": _compute_signature(_get_signing_keys()[signer], query)}
    return f"{settings.SITE_URL}{reverse('sign_in_link')}?{urlencode(signed_query)}"


def _get_signing_keys() -> dict[str, str]:
    return {
        "shop": settings.SIGN_IN_SECRET,
        "mail": salted_hmac("sign-in link", "", algorithm="sha256").hexdigest(),
        "storefront": salted_hmac("storefront link", "", algorithm="sha256").hexdigest(),
    }


def _compute_signature(key: str, query: Mapping[str, str]) -> str:
    text = ".".join(query[name] for name in FIELDS)
    return hmac.new(key.encode(), text.encode(), "sha256").hexdigest()
