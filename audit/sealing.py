"""Seals committed entries into the chain. One process does it, and no writer waits for it."""

import logging
import time
from contextlib import suppress
from datetime import datetime, timedelta

from django.core.cache import cache
from django.core.exceptions import ImproperlyConfigured
from django.core.signing import BadSignature
from django.db import connection, transaction
from django.db.backends.utils import CursorWrapper
from redis import RedisError

from audit.chain import (
    FINGERPRINT,
    LAST_ALLOCATED_ID,
    Checkpoint,
    compute_digest,
    get_signer,
    has_valid_digest,
)
from audit.models import Seal

logger = logging.getLogger(__name__)

# (id, at, fingerprint)
type EntryRow = tuple[int, datetime, bytes]

BATCH_SIZE = 10_000
# An empty seal at this interval prevents backdating an entry into an idle period.
HEARTBEAT_INTERVAL = timedelta(minutes=1)
# An entry's timestamp is taken when its statement starts, shortly before it acquires its lock.
TIMESTAMP_TOLERANCE = timedelta(seconds=10)
WRITER_TIMEOUT_SECONDS = 0.5
LAST_SEAL_KEY = "audit:last-seal"

# A transaction holds this lock from before it allocates an entry's id until it ends.
WRITERS_SQL = """
    SELECT virtualtransaction FROM pg_catalog.pg_locks
    WHERE relation = 'audit_auditentry'::regclass AND mode = 'RowExclusiveLock'
        AND database = (SELECT oid FROM pg_catalog.pg_database WHERE datname = current_database())
"""
UNSEALED_SQL = f"""
    SELECT id, at, {FINGERPRINT} FROM (
        SELECT * FROM audit_auditentry WHERE id > %(settled)s AND id <= %(last_id)s
            AND NOT id = ANY(%(sealed)s::bigint[])
        ORDER BY id LIMIT {BATCH_SIZE}
    ) entry
"""


def seal_new_entries(seconds: float = 20) -> None:
    """Seal committed entries for about `seconds` at most. The next run continues a backlog."""
    deadline = time.monotonic() + seconds
    while (seal := _add_seal()) and len(seal.entry_ids) == BATCH_SIZE:
        if time.monotonic() >= deadline:
            break


def _add_seal() -> Seal | None:
    with transaction.atomic(), connection.cursor() as cursor:
        # The two-key form, because customers' locks use the one-key form.
        cursor.execute("SELECT pg_try_advisory_xact_lock(1, 1)")
        if not cursor.fetchone()[0]:
            return None
        last, previous = [*Seal.objects.order_by("-position")[:2], None, None][:2]
        is_valid = last is None or has_valid_digest(last, previous)
        if not is_valid and _is_key_mismatched():
            # A seal made with the wrong key would invalidate the chain permanently.
            raise ImproperlyConfigured("BOOKSTORE_AUDIT_KEY is not the key of this audit trail.")
        is_intact = is_valid and not is_tail_truncated()

        cursor.execute(f"{LAST_ALLOCATED_ID}, pg_catalog.clock_timestamp()")
        last_id, now = cursor.fetchone()
        # Ids do not commit in order. Those up to `last_id` are settled once their writers end.
        settled = _wait_for_writers(cursor)
        rows = _load_unsealed(cursor, last.settled_id if last else 0, last_id)
        if not rows and is_intact and last and abs(now - last.at) < HEARTBEAT_INTERVAL:
            return None

        seal = _build_next_seal(last, rows, now)
        seal.after_break = not is_intact
        if settled and len(rows) == BATCH_SIZE:
            seal.settled_id = seal.last_entry
        elif settled:
            seal.settled_id, seal.settled_at = max(last_id, seal.settled_id), now
        seal.digest = compute_digest(seal, last)
        seal.save(force_insert=True)
    if seal.after_break or seal.misdated:
        logger.error("The audit trail was tampered with. Run `bookstore verify_audit`.")
    with suppress(RedisError):
        cache.set(LAST_SEAL_KEY, get_signer().sign(str(Checkpoint.from_seal(seal))), timeout=None)
    return seal


def _wait_for_writers(cursor: CursorWrapper) -> bool:
    """Return whether all transactions now writing entries end within the timeout."""
    deadline = time.monotonic() + WRITER_TIMEOUT_SECONDS
    cursor.execute(WRITERS_SQL)
    writers = set(cursor.fetchall())
    while writers and time.monotonic() < deadline:
        time.sleep(0.02)
        cursor.execute(WRITERS_SQL)
        writers &= set(cursor.fetchall())
    return not writers


def _load_unsealed(cursor: CursorWrapper, settled: int, last_id: int) -> list[EntryRow]:
    """Skip ids up to `settled`: a new entry there is forged, and verification reports it."""
    recent = Seal.objects.filter(last_entry__gt=settled).values_list("entry_ids", flat=True)
    sealed = [pk for ids in recent for pk in ids if pk > settled]
    cursor.execute(UNSEALED_SQL, {"settled": settled, "last_id": last_id, "sealed": sealed})
    return list(cursor.fetchall())


def _build_next_seal(last: Seal | None, rows: list[EntryRow], now: datetime) -> Seal:
    # The first seal accepts entries of any age.
    settled_at = last.settled_at if last else datetime.fromtimestamp(0, now.tzinfo)
    # `now` is the earlier one only after the clock was set back.
    earliest = min(settled_at, now) - TIMESTAMP_TOLERANCE
    latest = max(settled_at + HEARTBEAT_INTERVAL, now) + TIMESTAMP_TOLERANCE
    return Seal(
        position=last.position + 1 if last else 1,
        at=now,
        entry_ids=[pk for pk, _at, _fingerprint in rows],
        fingerprints=b"".join(fingerprint for _pk, _at, fingerprint in rows),
        last_entry=rows[-1][0] if rows else 0,
        settled_id=last.settled_id if last else 0,
        settled_at=settled_at,
        misdated=[pk for pk, at, _fingerprint in rows if not earliest <= at <= latest],
    )


def is_tail_truncated() -> bool:
    """Check the sealer's cached checkpoint, which the database owner cannot modify."""
    try:
        cached = get_signer().unsign(str(cache.get(LAST_SEAL_KEY, "")))
    except RedisError, BadSignature:
        return False
    return not Checkpoint.parse(cached).is_in_chain()


def _is_key_mismatched() -> bool:
    try:
        if cached := cache.get(LAST_SEAL_KEY):
            get_signer().unsign(str(cached))
    except RedisError:
        return False
    except BadSignature:
        return True
    return False
