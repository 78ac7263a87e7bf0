"""Enforces the second factor: until a staff session has passed it, `request.user` is anonymous.

No view has to check for it, so none can omit the check.
"""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

from asgiref.sync import sync_to_async
from django.conf import settings
from django.contrib.auth import middleware as auth_middleware
from django.contrib.auth.models import AnonymousUser, User
from django.contrib.auth.signals import user_logged_in
from django.contrib.auth.views import redirect_to_login
from django.dispatch import receiver
from django.http import HttpRequest, HttpResponseBase
from django.utils.decorators import sync_only_middleware
from django.utils.functional import SimpleLazyObject
from django_otp import DEVICE_ID_SESSION_KEY
from django_otp.plugins.otp_totp.models import TOTPDevice

from bookstore.accounts.two_factor import find_device, is_staff_account

type Handler = Callable[[HttpRequest], HttpResponseBase]

# How long after the password a session may enter a code or enrol a device.
SIGN_IN_TIMEOUT_SECONDS = 15 * 60
SIGNED_IN_AT_KEY = "two_factor_signed_in_at"
PENDING_KEY = "two_factor_pending_key"
RECOVERY_CODES_KEY = "two_factor_recovery_codes"
# These respond as to an anonymous client. All other paths redirect to the second step.
UNREDIRECTED_PATHS = ("/accounts/", "/admin/login/", "/api/", "/language/")


@sync_only_middleware
def require_second_factor(get_response: Handler) -> Handler:
    def handle_request(request: HttpRequest) -> HttpResponseBase:
        # Lazy, so that a view which reads no user still makes no query.
        request.user = SimpleLazyObject(partial(get_verified_user, request))  # type: ignore[assignment]
        request.auser = partial(_aget_verified_user, request)
        response = get_response(request)
        is_unverified = getattr(request, "lacks_second_factor", False)
        if is_unverified and not request.path.startswith(UNREDIRECTED_PATHS):
            return redirect_to_login(request.get_full_path(), "two_factor")
        return response

    return handle_request


def get_verified_user(request: HttpRequest) -> User | AnonymousUser:
    if (user := get_staff_account(request)) is None:
        return auth_middleware.get_user(request)
    device = find_device(user)
    is_admitted = is_verified_by(request, device) if device else settings.DEMO
    if is_admitted:
        return user
    request.lacks_second_factor = True  # type: ignore[attr-defined]
    return AnonymousUser()


_aget_verified_user = sync_to_async(get_verified_user)


def get_staff_account(request: HttpRequest) -> User | None:
    """Return the session's staff account, even if it has not passed the second factor."""
    user = auth_middleware.get_user(request)
    return user if user.is_authenticated and is_staff_account(user) else None


def is_verified_by(request: HttpRequest, device: TOTPDevice) -> bool:
    return bool(request.session.get(DEVICE_ID_SESSION_KEY) == device.persistent_id)


def has_recent_sign_in(request: HttpRequest, device: TOTPDevice | None) -> bool:
    """False also once the session's device is deleted, so that a lost phone cannot enrol again."""
    if DEVICE_ID_SESSION_KEY in request.session and not (
        device and is_verified_by(request, device)
    ):
        return False
    return bool(time.time() - request.session.get(SIGNED_IN_AT_KEY, 0) < SIGN_IN_TIMEOUT_SECONDS)


def mark_session_verified(request: HttpRequest, device: TOTPDevice) -> None:
    request.session.cycle_key()
    request.session[DEVICE_ID_SESSION_KEY] = device.persistent_id


@receiver(user_logged_in)
def start_second_step(request: HttpRequest, user: User, **_kwargs: Any) -> None:
    if is_staff_account(user):
        for key in (DEVICE_ID_SESSION_KEY, PENDING_KEY, RECOVERY_CODES_KEY):
            request.session.pop(key, None)
        request.session[SIGNED_IN_AT_KEY] = time.time()
