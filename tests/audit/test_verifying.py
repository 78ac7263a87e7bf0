"""Tampering runs as the database superuser with triggers disabled, but without the audit key."""

from datetime import timedelta

import pytest
from django.core.cache import cache
from django.core.exceptions import ImproperlyConfigured
from django.core.management import CommandError, call_command
from django.utils import timezone

from audit import sealing, verification
from audit.chain import FINGERPRINT, Checkpoint
from audit.models import AuditEntry, Seal
from audit.sealing import seal_new_entries
from audit.verification import get_last_result, verify_trail
from audit.writer import SYSTEM, Entry, write_entry
from tests.support.actions import get_audit_rows

INSERT = "INSERT INTO audit_auditentry (tool, decision, policy) VALUES ('x', 'allowed', '')"
FORGE = """INSERT INTO audit_auditentry (id, at, tool, decision, policy)
    VALUES (%s, now(), 'forged', 'allowed', '')"""
CHANGES = {
    "at": "at + interval '1 microsecond'",
    "approved_by": "'{7}'",
    "arguments": "'{\"a\": 1}'",
    **dict.fromkeys(["source", "tool", "decision", "reason", "result", "order"], "'z'"),
    **dict.fromkeys(["currency", "policy"], "'z'"),
    **dict.fromkeys(["user_id", "customer_id", "amount", "review", "refund"], "7"),
    **dict.fromkeys(["turn", "card"], "gen_random_uuid()"),
}


@pytest.fixture
def ids(db, superuser_sql):
    """Nine entries in three seals. An id is left unused after each, as by a rollback."""
    for _seal in range(3):
        for _entry in range(3):
            write_entry(Entry(SYSTEM, "step"))
            superuser_sql.execute("SELECT nextval('audit_auditentry_id_seq')")
        seal_new_entries()
    return [pk for (pk,) in get_audit_rows("id")]


def get_findings(checkpoint=None):
    return verify_trail(
        actor=SYSTEM, checkpoint=checkpoint and Checkpoint.parse(checkpoint)
    ).findings


def delete_last_seal(superuser_sql, ids):
    superuser_sql.execute("DELETE FROM audit_auditentry WHERE id >= %s", [ids[6]])
    superuser_sql.execute("DELETE FROM audit_seal WHERE position >= 3")


def test_verify_passes_for_unmodified_trail(ids):
    write_entry(Entry(SYSTEM, "too_new"))
    report = verify_trail(actor=SYSTEM)

    assert (report.is_intact, report.sealed, report.waiting) == (True, 9, 1)
    assert get_audit_rows("result", tool="verify_audit") == [("whole",)]


def test_changes_cover_every_column():
    assert {field.name for field in AuditEntry._meta.fields} == {"id", *CHANGES}


@pytest.mark.parametrize("column", CHANGES)
def test_verify_reports_change_to_any_column(ids, superuser_sql, column):
    change = f'UPDATE audit_auditentry SET "{column}" = {CHANGES[column]} WHERE id = {ids[4]}'
    superuser_sql.execute(change)

    assert get_findings() == [(ids[4], "changed")]


@pytest.mark.parametrize("batch_size", [2, 10_000])
def test_verify_reports_findings_in_id_order(ids, superuser_sql, monkeypatch, batch_size):
    monkeypatch.setattr(verification, "BATCH_SIZE", batch_size)
    superuser_sql.execute("DELETE FROM audit_auditentry WHERE id = ANY(%s)", [[ids[0], ids[8]]])
    for pk in (-1, ids[3] + 1, ids[8] + 10**6):
        superuser_sql.execute(FORGE, [pk])
    # The sealer must not adopt them.
    write_entry(Entry(SYSTEM, "step"))
    seal_new_entries()

    assert get_findings() == [
        (-1, "inserted"),
        (ids[0], "removed"),
        (ids[3] + 1, "inserted"),
        (ids[8], "removed"),
        (ids[8] + 10**6, "inserted"),
    ]


@pytest.mark.parametrize("hours", [-1, 1])
def test_verify_reports_misdated_entry(ids, hours):
    forged = AuditEntry.objects.create(at=timezone.now() + timedelta(hours=hours), tool="forged")
    seal_new_entries()

    assert get_findings() == [(forged.pk, "misdated")]


def test_verify_reports_seal_recomputed_without_key(ids, superuser_sql):
    superuser_sql.execute("UPDATE audit_auditentry SET amount = 1 WHERE id = %s", [ids[4]])
    superuser_sql.execute(
        f"""UPDATE audit_seal SET fingerprints = (
            SELECT string_agg({FINGERPRINT}, '' ORDER BY id) FROM audit_auditentry
            WHERE id = ANY(entry_ids)
        )"""
    )

    assert get_findings() == [(ids[3], "seal_changed")]


def test_verify_reports_entries_removed_with_their_seal(ids, superuser_sql):
    superuser_sql.execute("DELETE FROM audit_auditentry WHERE id = ANY(%s)", [ids[3:6]])
    superuser_sql.execute("DELETE FROM audit_seal WHERE position = 2")

    assert get_findings() == [(ids[3], "seals_removed")]


def test_sealer_records_truncation_in_the_chain(ids, superuser_sql):
    delete_last_seal(superuser_sql, ids)
    assert get_findings() == [(ids[6], "cut")]

    seal_new_entries()
    cache.clear()
    assert get_findings() == [(ids[6], "cut")]


def test_checkpoint_detects_truncation_after_cache_loss(ids, superuser_sql):
    checkpoint = verify_trail(actor=SYSTEM).checkpoint
    seal_new_entries()
    assert get_findings(checkpoint) == []

    delete_last_seal(superuser_sql, ids)
    cache.clear()
    write_entry(Entry(SYSTEM, "step"))
    seal_new_entries()

    assert get_findings() == []
    assert [kind for _pk, kind in get_findings(checkpoint)] == ["checkpoint"]


def test_sealer_seals_late_commit_without_blocking(ids, login):
    slow = login("bookstore_app")
    with slow.transaction():
        slow.execute(INSERT)
        write_entry(Entry(SYSTEM, "quick"))
        seal_new_entries()
        report = verify_trail(actor=SYSTEM)
        assert (report.is_intact, report.sealed) == (True, 10)
    assert get_findings() == []
    seal_new_entries()

    sealed = [pk for seal in Seal.objects.all() for pk in seal.entry_ids]
    assert sorted(sealed) == [pk for (pk,) in get_audit_rows("id")]
    assert get_findings() == []


def test_a_backlog_is_sealed_in_batches(db, superuser_sql):
    superuser_sql.execute(
        "INSERT INTO audit_auditentry (tool, decision, policy)"
        " SELECT 'bulk', 'allowed', '' FROM generate_series(0, %s)",
        [sealing.BATCH_SIZE],
    )
    seal_new_entries(seconds=600)

    report = verify_trail(actor=SYSTEM)
    assert (report.is_intact, report.sealed, Seal.objects.count()) == (
        True,
        sealing.BATCH_SIZE + 1,
        2,
    )


def test_sealer_refuses_wrong_key(ids, settings):
    write_entry(Entry(SYSTEM, "step"))
    correct_key, settings.AUDIT_KEY = settings.AUDIT_KEY, "mistyped"
    with pytest.raises(ImproperlyConfigured):
        seal_new_entries()

    settings.AUDIT_KEY = correct_key
    seal_new_entries()
    assert get_findings() == []


def test_verify_command_fails_unless_trail_is_intact(ids, superuser_sql, capsys):
    call_command("verify_audit")
    checkpoint = capsys.readouterr().out.split()[-1]
    call_command("verify_audit", "--checkpoint", f" {checkpoint[:30]}\n{checkpoint[30:]}")
    with pytest.raises(CommandError, match="64 hexadecimal digits"):
        call_command("verify_audit", "--checkpoint", checkpoint[:-1])

    superuser_sql.execute("DELETE FROM audit_auditentry WHERE id = %s", [ids[2]])
    with pytest.raises(CommandError, match="not whole"):
        call_command("verify_audit")
    assert f"Entry {ids[2]} was removed." in capsys.readouterr().out


def test_verdict_survives_cache_loss(ids, superuser_sql):
    verify_trail(actor=SYSTEM)
    superuser_sql.execute("DELETE FROM audit_auditentry WHERE id = %s", [ids[2]])
    verify_trail(actor=SYSTEM)
    cache.clear()

    assert get_last_result().report.findings == [[ids[2], "removed"]]


@pytest.mark.parametrize("has_cache", [False, True])
def test_database_owner_cannot_forge_a_verdict(ids, superuser_sql, has_cache):
    verify_trail(actor=SYSTEM)
    superuser_sql.execute("DELETE FROM audit_auditentry WHERE id = %s", [ids[2]])
    verify_trail(actor=SYSTEM)
    whole, broken = (arguments for (arguments,) in get_audit_rows("arguments", tool="verify_audit"))
    for forged in (whole, broken | {"faults": 0, "started_at": "2100-01-01T00:00Z"}, [1]):
        write_entry(Entry(SYSTEM, "verify_audit", forged))
    if has_cache:
        superuser_sql.execute("DELETE FROM audit_auditentry WHERE decision = 'error'")
    else:
        cache.clear()

    assert not get_last_result().report.is_intact


def test_verdict_links_to_pages_that_show_each_fault(ids, superuser_sql, auditor, client_of):
    superuser_sql.execute(FORGE, [-1])
    superuser_sql.execute("UPDATE audit_auditentry SET arguments = '7' WHERE id = %s", [ids[1]])
    superuser_sql.execute("DELETE FROM audit_auditentry WHERE id = %s", [ids[2]])
    client = client_of(auditor)
    page = client.post("/admin/audit/seal/").text

    for pk, fault in ((-1, "inserted"), (ids[1], "changed"), (ids[2], "removed")):
        path, message = f"/admin/audit/auditentry/{pk}/", f"Entry {pk} was {fault}."
        assert f'<a href="{path}">{message}</a>' in page
        assert message in client.get(path).text
    assert "Checked at" not in client.get(f"/admin/audit/auditentry/{ids[0]}/").text
    assert client.get(f"/admin/audit/auditentry/{ids[2] + 1}/").status_code == 404


@pytest.mark.parametrize("indexes", [[0], [2], [65], [0, 9, 30, 60]], ids=str)
def test_mistyped_checkpoint_raises_no_alarm(ids, auditor, client_of, caplog, indexes):
    checkpoint = verify_trail(actor=SYSTEM).checkpoint
    mistyped = "".join(
        ("2" if character == "1" else "1") if index in indexes else character
        for index, character in enumerate(checkpoint)
    )

    with pytest.raises(CommandError, match="mistyped") as raised:
        call_command("verify_audit", "--checkpoint", mistyped)
    page = client_of(auditor).post("/admin/audit/seal/", {"checkpoint": mistyped}).text

    assert raised.value.returncode == 2
    assert ("is mistyped" in page, "The trail is" in page) == (True, False)
    assert get_last_result().report.is_intact
    assert get_audit_rows("decision", tool="verify_audit") == [("allowed",)]
    assert not caplog.records
