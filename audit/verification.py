"""Compares the hash chain with the entries, reports each mismatch, and stores the result."""

import json
import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from datetime import datetime, timedelta
from typing import Any

from django.core.cache import cache
from django.db import connection, transaction
from django.utils import timezone
from django.utils.crypto import constant_time_compare
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy
from redis import RedisError

from audit import chain
from audit.chain import Checkpoint, get_signer
from audit.codes import AuditAction, AuditResult
from audit.models import AuditEntry, Seal
from audit.sealing import BATCH_SIZE, is_tail_truncated
from audit.writer import Actor, Entry, write_entry

logger = logging.getLogger(__name__)

MAX_FINDINGS = 20
# A longer gap between seals means that the sealer was not running.
MAX_SEAL_INTERVAL = timedelta(minutes=5)
# How many of the newest verification entries are searched for a validly signed result.
MAX_RESULT_ENTRIES = 20
LAST_RESULT_KEY = "audit:last-verification"
RUNNING_KEY = "audit:verifying"

FINDING_MESSAGES = {
    "changed": gettext_lazy("Entry %(number)s was changed."),
    "removed": gettext_lazy("Entry %(number)s was removed."),
    "inserted": gettext_lazy("Entry %(number)s was inserted."),
    "misdated": gettext_lazy("Entry %(number)s was inserted with a false date."),
    "seal_changed": gettext_lazy(
        "The seal over the entries from %(number)s on was changed, or made with another key."
    ),
    "seals_removed": gettext_lazy("Entries from %(number)s on were removed from the chain."),
    "cut": gettext_lazy("The end of the trail was cut off or rewritten, from entry %(number)s on."),
    "checkpoint": gettext_lazy(
        "The checkpoint is not in this trail: its end was cut off or rewritten at or before "
        "entry %(number)s."
    ),
}


@dataclass
class VerificationReport:
    """The field names are keys of the stored result, which outlives an upgrade."""

    sealed: int = 0
    # Too new to be sealed.
    waiting: int = 0
    # Sealed after a pause of the sealer, during which nothing protected them.
    sealed_late: int = 0
    sealer_stopped: bool = False
    # The day of the first seal. Nothing protected the entries before it.
    began: str = ""
    checkpoint: str = ""
    # The first MAX_FINDINGS, as (entry id, key of FINDING_MESSAGES). `faults` counts all.
    findings: list[tuple[int, str]] = field(default_factory=list)
    faults: int = 0

    def add_finding(self, kind: str, entry_id: int) -> None:
        self.faults += 1
        self.findings = sorted([*self.findings, (entry_id, kind)], key=lambda finding: finding[0])
        del self.findings[MAX_FINDINGS:]

    @property
    def is_intact(self) -> bool:
        return not self.faults

    @property
    def problems(self) -> list[tuple[int | None, str]]:
        """Each message, with the id of the entry that it names."""
        problems: list[tuple[int | None, str]] = [
            (number, FINDING_MESSAGES[kind] % {"number": number}) for number, kind in self.findings
        ]
        if omitted_count := self.faults - len(problems):
            problems.append((None, _("Further faults: %(n)s.") % {"n": omitted_count}))
        return problems

    @property
    def notes(self) -> list[str]:
        lines = [_("Sealed entries: %(n)s.") % {"n": self.sealed}]
        if self.began:
            lines.append(_("The chain began on %(day)s.") % {"day": self.began})
        if self.waiting:
            lines.append(_("Not sealed yet, and so not checked: %(n)s.") % {"n": self.waiting})
        if self.sealed_late:
            message = _("Sealed only after a pause of the sealer: %(n)s.")
            lines.append(message % {"n": self.sealed_late})
        if self.sealer_stopped:
            lines.append(_("The sealer is not running. Start the shop worker and beat."))
        return lines


def verify_trail(*, actor: Actor, checkpoint: Checkpoint | None = None) -> VerificationReport:
    """Verify, and store the result. A mistyped `checkpoint` raises ValidationError instead."""
    if checkpoint:
        checkpoint.validate_spelling()
    started_at, report = timezone.now(), VerificationReport()
    # Checked before the snapshot, which would lack a newer seal.
    is_truncated = is_tail_truncated()
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        last = _ChainVerifier(report).verify()
        end = last.settled_id + 1 if last else 1
        if checkpoint and not checkpoint.is_in_chain():
            report.add_finding("checkpoint", end)
        elif is_truncated:
            report.add_finding("cut", end)
    report.checkpoint = str(Checkpoint.from_seal(last)) if last and report.is_intact else ""
    report.sealer_stopped = not last or timezone.now() - last.at > MAX_SEAL_INTERVAL

    _store_result(actor, VerificationResult(started_at, str(checkpoint or ""), report))
    return report


@dataclass(frozen=True)
class VerificationResult:
    at: datetime
    # The checkpoint that the trail was verified against, if any.
    checkpoint: str
    report: VerificationReport


def verify_and_store(actor: Actor, checkpoint: str = "") -> None:
    """`verify_trail` for the web and the worker, which log a failure."""
    try:
        parsed_checkpoint = Checkpoint.parse(checkpoint) if checkpoint else None
        if not verify_trail(actor=actor, checkpoint=parsed_checkpoint).is_intact:
            logger.error("The audit trail is not whole. Run `bookstore verify_audit`.")
    finally:
        with suppress(RedisError):
            cache.delete(RUNNING_KEY)


def get_last_result() -> VerificationResult | None:
    """The trail's copy survives a restart. The cache's is out of the database owner's reach."""
    entries = AuditEntry.objects.filter(tool=AuditAction.VERIFY_AUDIT).order_by("-at")
    candidates = list(entries.values_list("arguments", flat=True)[:MAX_RESULT_ENTRIES])
    with suppress(RedisError):
        candidates.append(cache.get(LAST_RESULT_KEY))
    results = filter(None, map(_parse_result, candidates))
    return max(results, key=lambda result: result.at, default=None)


def _store_result(actor: Actor, result: VerificationResult) -> None:
    arguments = asdict(result.report)
    arguments |= {"started_at": result.at.isoformat(), "given_checkpoint": result.checkpoint}
    arguments["signature"] = _compute_signature(arguments)
    entry = Entry(actor, AuditAction.VERIFY_AUDIT, arguments)
    if result.report.is_intact:
        entry.result = AuditResult.WHOLE
    else:
        entry.decision, entry.reason = AuditEntry.Decision.ERROR, result.report.findings[0][1]
    write_entry(entry)
    with suppress(RedisError):
        cache.set(LAST_RESULT_KEY, arguments, timeout=None)


def _parse_result(arguments: object) -> VerificationResult | None:
    """Return None unless `_store_result` signed `arguments`."""
    values = dict(arguments) if isinstance(arguments, dict) else {}
    if not constant_time_compare(str(values.pop("signature", "")), _compute_signature(values)):
        return None
    at, checkpoint = values.pop("started_at"), values.pop("given_checkpoint")
    return VerificationResult(datetime.fromisoformat(at), checkpoint, VerificationReport(**values))


def _compute_signature(values: dict[str, Any]) -> str:
    return get_signer().signature(json.dumps(values, sort_keys=True))


class _ChainVerifier:
    """Holds only the fingerprints of the seals whose entries it has not read yet."""

    def __init__(self, report: VerificationReport) -> None:
        self.report = report
        self.expected: dict[int, bytes] = {}
        self.last_read_id = -(2**63)

    def verify(self) -> Seal | None:
        previous = None
        # A full seal is 400 kB, so few are fetched at a time.
        for seal in Seal.objects.order_by("position").iterator(chunk_size=50):
            self._check_seal(seal, previous)
            previous = seal
            if len(self.expected) >= BATCH_SIZE:
                self._compare_entries(max_id=seal.settled_id)
        self._compare_entries(max_id=previous.settled_id if previous else 0)
        with connection.cursor() as cursor:
            cursor.execute(chain.LAST_ALLOCATED_ID)
            self._compare_entries(max_id=cursor.fetchone()[0], is_settled=False)
        self._compare_entries(max_id=2**63 - 1)
        return previous

    def _check_seal(self, seal: Seal, previous: Seal | None) -> None:
        add_finding, next_entry = (
            self.report.add_finding,
            previous.settled_id + 1 if previous else 1,
        )
        if seal.position != (previous.position + 1 if previous else 1):
            add_finding("seals_removed", next_entry)
        elif not chain.has_valid_digest(seal, previous):
            add_finding("seal_changed", next_entry)
        elif seal.after_break:
            add_finding("cut", next_entry)
        for pk in seal.misdated:
            add_finding("misdated", pk)

        if previous is None:
            self.report.began = str(timezone.localdate(seal.at))
        self.report.sealed += len(seal.entry_ids)
        if previous and seal.at - previous.at > MAX_SEAL_INTERVAL:
            self.report.sealed_late += len(seal.entry_ids)
        concatenated, size = bytes(seal.fingerprints), chain.FINGERPRINT_BYTES
        fingerprints = (
            concatenated[start : start + size] for start in range(0, len(concatenated), size)
        )
        self.expected.update(zip(seal.entry_ids, fingerprints, strict=False))
        # A forged seal may hold a NULL among its ids.
        self.expected.pop(None, None)  # type: ignore[call-overload]

    def _compare_entries(self, *, max_id: int, is_settled: bool = True) -> None:
        for pk, fingerprint in _iterate_fingerprints(self.last_read_id, max_id):
            sealed = self.expected.pop(pk, None)
            if sealed is None and not is_settled:
                self.report.waiting += 1
            elif sealed != fingerprint:
                self.report.add_finding("inserted" if sealed is None else "changed", pk)
        self.last_read_id = max(self.last_read_id, max_id)
        for pk in [pk for pk in self.expected if pk <= max_id]:
            self.report.add_finding("removed", pk)
            del self.expected[pk]


def _iterate_fingerprints(after_id: int, max_id: int) -> Iterator[tuple[int, bytes]]:
    with connection.chunked_cursor() as cursor:
        cursor.execute(
            f"SELECT id, {chain.FINGERPRINT} FROM audit_auditentry WHERE id > %s AND id <= %s",
            [after_id, max_id],
        )
        while rows := cursor.fetchmany(BATCH_SIZE):
            yield from rows
