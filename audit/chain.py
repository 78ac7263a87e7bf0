"""The hash chain computations that sealing and verification share."""

import hmac
import json
import re
from dataclasses import dataclass

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured, ValidationError
from django.core.signing import Signer
from django.db.models import BinaryField, Q, Value
from django.db.models.functions import Substr
from django.db.models.lookups import Exact
from django.utils.translation import gettext as _

from audit.models import Seal

# Hashes every column, in a representation that is independent of session settings.
FINGERPRINT = """pg_catalog.sha256(pg_catalog.convert_to(ROW(
    id, EXTRACT(epoch FROM at), source, approved_by, user_id, customer_id, tool, arguments,
    decision, reason, result, "order", amount, currency, turn, card, review, refund, policy
)::text, 'UTF8'))"""
FINGERPRINT_BYTES = 32
LAST_ALLOCATED_ID = (
    "SELECT coalesce(pg_catalog.pg_sequence_last_value('audit_auditentry_id_seq'), 0)"
)


def get_audit_key() -> bytes:
    if not settings.AUDIT_KEY:
        raise ImproperlyConfigured("BOOKSTORE_AUDIT_KEY is not set.")
    return str(settings.AUDIT_KEY).encode()


def get_signer() -> Signer:
    """Agent workers can write to the cache, and the database's owner to any table."""
    return Signer(key=get_audit_key(), salt="audit", fallback_keys=[])


def compute_digest(seal: Seal, previous: Seal | None) -> bytes:
    fields = [
        bytes(previous.digest).hex() if previous else "",
        seal.position,
        seal.at.timestamp(),
        seal.entry_ids,
        seal.last_entry,
        seal.settled_id,
        seal.settled_at.timestamp(),
        seal.misdated,
        seal.after_break,
    ]
    return hmac.digest(
        get_audit_key(), json.dumps(fields).encode() + bytes(seal.fingerprints), "sha256"
    )


def has_valid_digest(seal: Seal, previous: Seal | None) -> bool:
    return hmac.compare_digest(bytes(seal.digest), compute_digest(seal, previous))


@dataclass(frozen=True)
class Checkpoint:
    """Identifies one seal and, through the chain, all earlier ones."""

    position: int
    digest: str

    @classmethod
    def from_seal(cls, seal: Seal) -> Checkpoint:
        return cls(seal.position, bytes(seal.digest).hex())

    @classmethod
    def parse(cls, text: str) -> Checkpoint:
        """Parse `position:digest`, ignoring whitespace that a mail client may have inserted."""
        match = re.fullmatch(r"([0-9]{1,18}):([0-9a-f]{64})", "".join(text.lower().split()))
        if not match:
            raise ValidationError(_("A checkpoint is a number, a colon and 64 hexadecimal digits."))
        return cls(int(match[1]), match[2])

    def __str__(self) -> str:
        return f"{self.position}:{self.digest}"

    def is_in_chain(self) -> bool:
        digest = bytes.fromhex(self.digest)
        return Seal.objects.filter(position=self.position, digest=digest).exists()

    def validate_spelling(self) -> None:
        """Raise ValidationError if this is not in the chain, but nearly matches one of its seals.

        A rewritten seal has an unrelated digest, so only a typo leaves a quarter of it equal.
        """
        if self.is_in_chain():
            return
        digest, size = bytes.fromhex(self.digest), FINGERPRINT_BYTES // 4
        condition = Q()
        for start in range(0, len(digest), size):
            part = Substr("digest", start + 1, size, output_field=BinaryField())
            condition |= Q(Exact(part, Value(digest[start : start + size])))
        if Seal.objects.filter(condition).exists():
            raise ValidationError(
                _("This checkpoint is mistyped, so nothing was checked. Compare it with your copy.")
            )
