"""The second factor of staff accounts: one TOTP device and single-use recovery codes."""

import re
import secrets
from math import ceil

from django.contrib.auth.models import AnonymousUser, User
from django.db import transaction
from django.utils import timezone
from django_otp.plugins.otp_static.models import StaticDevice, StaticToken
from django_otp.plugins.otp_totp.models import TOTPDevice

from audit.codes import AuditAction, AuditResult
from audit.writer import Actor, Entry, write_entry
from bookstore.accounts.rate_limits import RateLimitExceeded
from bookstore.accounts.tokens import hash_token

RECOVERY_CODE_COUNT = 10
RECOVERY_CODE_LENGTH = 12
# Without the characters that are easily confused in print.
RECOVERY_CODE_ALPHABET = "abcdefghjkmnpqrstuvwxyz23456789"


class AlreadyEnrolled(Exception):
    """Another session has enrolled a device in the meantime."""


def is_staff_account(user: User | AnonymousUser) -> bool:
    return user.is_staff or user.is_superuser


def find_device(user: User) -> TOTPDevice | None:
    return TOTPDevice.objects.filter(user=user, confirmed=True).first()


def count_recovery_codes(user: User) -> int:
    return int(StaticToken.objects.filter(device__user=user).count())


def is_totp_code(code: str) -> bool:
    """Anything else is checked as a recovery code, which has its own throttle."""
    return bool(re.fullmatch(r"[0-9]{1,8}", _normalize_code(code)))


def verify_code(user: User, code: str) -> TOTPDevice | None:
    """Consume `code` and return the user's TOTP device, or return None if `code` is wrong.

    Raises RateLimitExceeded during the delay after a failure, which doubles with each one.
    """
    is_totp = is_totp_code(code)
    arguments = {"method": "totp" if is_totp else "recovery_code"}
    entry = Entry(Actor("staff", user.pk), AuditAction.VERIFY_SECOND_FACTOR, arguments)
    with transaction.atomic():
        _lock_user(user)
        if (device := find_device(user)) is None:
            return None
        verifier = device if is_totp else StaticDevice.objects.get(user=user)
        is_allowed, throttle = verifier.verify_is_allowed()
        token = _normalize_code(code) if is_totp else _hash_recovery_code(code)
        if not (is_valid := is_allowed and verifier.verify_token(token)):
            entry.decision, entry.reason = "denied", "wrong_code" if is_allowed else "rate_limited"
        write_entry(entry)
    if not is_allowed:
        seconds = (throttle["locked_until"] - timezone.now()).total_seconds()
        raise RateLimitExceeded(max(ceil(seconds), 1))
    return device if is_valid else None


@transaction.atomic
def enrol_device(device: TOTPDevice, code: str, *, replace: bool) -> list[str] | None:
    """Save `device` and return its recovery codes, or return None if `code` is not from it."""
    user = device.user
    _lock_user(user)
    if (is_enrolled := find_device(user) is not None) and not replace:
        raise AlreadyEnrolled
    _delete_devices(user)
    if not device.verify_token(_normalize_code(code)):
        transaction.set_rollback(True)
        return None
    codes = [_generate_recovery_code() for _ in range(RECOVERY_CODE_COUNT)]
    recovery_device = StaticDevice.objects.create(user=user, name="recovery codes")
    StaticToken.objects.bulk_create(
        StaticToken(device=recovery_device, token=_hash_recovery_code(each)) for each in codes
    )
    result = AuditResult.UPDATED if is_enrolled else AuditResult.CREATED
    write_entry(Entry(Actor("staff", user.pk), AuditAction.ENROL_SECOND_FACTOR, result=result))
    return codes


@transaction.atomic
def reset_second_factor(user: User, *, actor: Actor) -> bool:
    """Delete the user's device and recovery codes. Return False if there was no device."""
    _lock_user(user)
    if find_device(user) is None:
        return False
    _delete_devices(user)
    write_entry(Entry(actor, AuditAction.RESET_SECOND_FACTOR, {"account": user.pk}))
    return True


def _lock_user(user: User) -> None:
    """Concurrent requests could otherwise use one code twice, or evade the throttle."""
    User.objects.select_for_update(no_key=True).get(pk=user.pk)


def _delete_devices(user: User) -> None:
    for model in (TOTPDevice, StaticDevice):
        model.objects.filter(user=user).delete()


def _generate_recovery_code() -> str:
    code = "".join(secrets.choice(RECOVERY_CODE_ALPHABET) for _ in range(RECOVERY_CODE_LENGTH))
    return "-".join(re.findall("....", code))


def _normalize_code(code: str) -> str:
    return re.sub(r"[\s-]", "", code).lower()


def _hash_recovery_code(code: str) -> str:
    # The length of the column `StaticToken.token`.
    return hash_token(_normalize_code(code))[:16]
