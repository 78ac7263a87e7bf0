"""Guests: visitors who chat without signing in.

A guest is a flagged customer with no orders, whose user is inactive and has no e-mail address.
The session holds its id, and `request.user` stays anonymous.
"""

import secrets

from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction
from django.http import HttpRequest
from django.utils.translation import get_language

from bookstore.accounts.rate_limits import RateLimitExceeded, enforce_limits, get_client_ip
from bookstore.core.errors import Refusal, RefusalCode
from bookstore.models import Customer, CustomerToken
from bookstore.outbox.mail import erase_mail

GUEST_ID_KEY, LINK_NONCES_KEY = "guest_id", "guest_link_nonces"
MAX_LINK_NONCES = 10
LIMITER_RETRY_SECONDS = 10

# For each counted event: the rate per IP address, then the rates for all guests together.
RATES = {
    "chats": ("60/h", "500/h"),
    "messages": ("240/h", "120/m", "2000/h"),
    "requests": ("1200/h", "10000/h"),
}


def get_guest_id(request: HttpRequest) -> int | None:
    """Return None if the visitor is signed in, has not chatted yet, or has expired."""
    if request.user.is_authenticated or (guest_id := request.session.get(GUEST_ID_KEY)) is None:
        return None
    guests = Customer.objects.filter(pk=guest_id, is_guest=True, erased_at=None)
    return guests.values_list("pk", flat=True).first()


def get_or_create_guest_id(request: HttpRequest) -> int:
    if guest_id := get_guest_id(request):
        return guest_id
    with transaction.atomic():
        # Username validation rejects "#", so this cannot collide with an account.
        user = User.objects.create_user(f"guest#{secrets.token_hex(8)}", is_active=False)
        language = (get_language() or settings.LANGUAGE_CODE)[:2]
        Customer.objects.create(user=user, is_guest=True, language=language)
    # Prevents session fixation.
    request.session.cycle_key()
    request.session[GUEST_ID_KEY] = user.pk
    return user.pk


def enforce_guest_limits(request: HttpRequest, event: str) -> None:
    """Count `event`, a key of RATES, unless the visitor is signed in. Fails closed."""
    if request.user.is_authenticated:
        return
    visitor_rate, *total_rates = RATES[event]
    try:
        # The visitor's limit is first, so that its refused requests do not count in the total.
        enforce_limits(
            (f"guest-{event}", get_client_ip(request), visitor_rate),
            *((f"guest-{event}-total", "all", rate) for rate in total_rates),
        )
    except RateLimitExceeded as error:
        seconds = error.seconds or LIMITER_RETRY_SECONDS
        raise Refusal(RefusalCode.RATE_LIMITED, seconds=seconds) from None


def create_link_nonce(request: HttpRequest) -> str:
    """Return the nonce for an e-mailed link. A guest's session records that it requested it."""
    nonce = secrets.token_hex(16)
    if GUEST_ID_KEY in request.session:
        nonces = [*request.session.get(LINK_NONCES_KEY, []), nonce]
        request.session[LINK_NONCES_KEY] = nonces[-MAX_LINK_NONCES:]
    return nonce


def end_guest_session(request: HttpRequest) -> int | None:
    """Call at sign-in. Return the session's guest id if that guest performed the sign-in.

    A typed password or code proves it, as does a link that this session requested. Any other link
    may be a third party's, whose account must not receive the guest's chats.
    """
    guest_id: int | None = request.session.pop(GUEST_ID_KEY, None)
    nonces = request.session.pop(LINK_NONCES_KEY, [])
    match = request.resolver_match
    is_typed = match and match.view_name in ("login", "widget_code")
    return guest_id if is_typed or request.GET.get("nonce") in nonces else None


def delete_guest(guest_id: int) -> None:
    """Hold the guest's lock, and delete or transfer its conversations first."""
    guest = Customer.objects.select_related("user").get(pk=guest_id, is_guest=True)
    user = guest.user
    CustomerToken.objects.filter(customer=guest).delete()
    erase_mail(guest_id)
    guest.delete()
    user.delete()
