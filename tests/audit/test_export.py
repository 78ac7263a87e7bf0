import csv
import io
from codecs import BOM_UTF8
from datetime import datetime, timedelta

import httpx
import pytest
from django.db import connection
from django.utils import timezone

from audit import export
from audit.admin import AuditEntryAdmin
from audit.filters import EntryFilter, get_day_start
from audit.models import AuditEntry
from audit.writer import SYSTEM, Actor, Entry, write_entry
from bookstore.models import Review
from bookstore.orders.services.decisions import approve_review
from bookstore.runtime.errors import StackError
from tests.bookstore.runtime.operator import wait_until
from tests.support.actions import (
    as_staff,
    cancel_via_card,
    create_card,
    expect_refusal,
    get_audit_rows,
)

AUDIT_URL = "/admin/audit/auditentry/"


def parse_csv(body, delimiter=","):
    text = io.StringIO(body.decode("utf-8-sig"), newline="")
    return list(csv.DictReader(text, delimiter=delimiter))


@pytest.fixture
def download(auditor, client_of):
    client = client_of(auditor)
    return lambda **filters: b"".join(client.get(f"{AUDIT_URL}export/", filters).streaming_content)


@pytest.fixture
def audit_entries(ada, deniz, support, support2):
    cancel_via_card(ada, 1042)
    with expect_refusal("already_shipped"):
        create_card(ada, 1046)
    cancel_via_card(deniz, 1049)
    for agent in (support, support2):
        approve_review(review=Review.objects.get(), amount=6400, actor=as_staff(agent))


def insert_entries(superuser_sql, row_count):
    superuser_sql.execute(
        "INSERT INTO audit_auditentry (tool, decision, policy)"
        " SELECT 'bulk', 'allowed', repeat('p', 100) FROM generate_series(1, %s)",
        [row_count],
    )


def test_export_has_the_documented_columns(audit_entries, download, settings):
    rows = parse_csv(download())

    assert list(rows[0])[:13] == [
        *("at", "user", "tool", "arguments", "decision", "approved_by", "reason", "result"),
        *("order", "amount", "currency", "turn", "policy"),
    ]
    assert [(r["user"], r["tool"], r["decision"], r["approved_by"]) for r in rows] == [
        ("ada", "preview_cancellation", "allowed", ""),
        ("ada", "confirm_cancellation", "allowed", "ada"),
        ("ada", "preview_cancellation", "denied", ""),
        ("deniz", "preview_cancellation", "allowed", ""),
        ("deniz", "confirm_cancellation", "allowed", ""),
        ("support", "approve_review", "allowed", "support"),
        ("support2", "approve_review", "allowed", "support support2"),
        ("auditor", "export_audit", "allowed", ""),
    ]
    click = rows[1]
    assert (click["arguments"], click["amount"]) == ('{"order": "1042"}', "650.00")
    assert click["policy"] == settings.AUDIT_POLICY
    assert click["at"].endswith("+03:00")
    written = AuditEntry.objects.get(pk=click["entry"]).at
    assert abs(datetime.fromisoformat(click["at"]) - written) < timedelta(milliseconds=1)


@pytest.mark.parametrize(
    ("filters", "orders"),
    [
        ({"customer": "ADA@example.com", "tool": "preview_cancellation"}, ["1042", "1046"]),
        ({"customer": "grace"}, []),
        ({"agent": "support"}, ["1049", "1049"]),
        ({"agent": "support2"}, ["1049"]),
        ({"decision": "denied"}, ["1046"]),
        ({"order": "#1042"}, ["1042", "1042"]),
    ],
)
def test_list_and_export_apply_the_same_filters(
    audit_entries, download, client_of, auditor, filters, orders
):
    rows = client_of(auditor).get(AUDIT_URL, filters).context["rows"]
    assert [row.entry.order for row in rows] == orders[::-1]
    assert [row["order"] for row in parse_csv(download(**filters))] == orders


def test_date_filter_uses_whole_days_in_the_shop_time_zone(download):
    day = timezone.localdate() - timedelta(days=5)
    first, after, microsecond = (
        get_day_start(day),
        get_day_start(day + timedelta(days=1)),
        timedelta(microseconds=1),
    )
    for name, at in {
        "a": first - microsecond,
        "b": first,
        "c": after - microsecond,
        "d": after,
    }.items():
        AuditEntry.objects.create(at=at, tool=name, decision="allowed")

    assert [row["tool"] for row in parse_csv(download(since=day, until=day))] == ["b", "c"]
    assert len(parse_csv(download(since="0001-01-01", until="9999-12-31"))) == 6


def test_export_is_audited_with_ids_instead_of_names(audit_entries, download, auditor, ada):
    download(customer="ada@example.com", order="call me", semicolon=1)

    arguments = {"customer": ada.pk, "order": "?", "semicolon": True}
    assert get_audit_rows("user_id", "arguments", tool="export_audit") == [(auditor.pk, arguments)]


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "＝1"])
def test_export_escapes_formulas(ada, download, name):
    ada.username = name
    ada.save()
    accounts = {"customer_id": ada.pk, "approved_by": [ada.pk, 10**9]}
    write_entry(
        Entry(Actor("customer", ada.pk), name, reason=name, result=name, order=name, **accounts)
    )

    row = parse_csv(download())[0]
    cells = {row[cell] for cell in ("user", "tool", "reason", "result", "order", "customer")}
    assert cells == {f"'{name}"}
    assert row["approved_by"] == f"'{name} #{10**9}"


def test_semicolon_export_has_bom_and_decimal_commas(deniz, download):
    deniz.username = 'Işıl; "Çağ"'
    deniz.save()
    cancel_via_card(deniz, 1048)

    body = download(semicolon=1)
    assert body.startswith(BOM_UTF8 + b"at;user;")
    row = parse_csv(body, ";")[0]
    assert (row["user"], row["amount"]) == (deniz.username, "550,00")


@pytest.mark.parametrize(
    "filters",
    [
        {"since": "03/04/2025"},
        {"since": "2025-02-02", "until": "2025-02-01"},
        {"customer": "nobody"},
        {"agent": "\0"},
        {"tool": "no such tool"},
        {"decision": "maybe"},
    ],
)
def test_export_rejects_invalid_filter(auditor, client_of, filters):
    response = client_of(auditor).get(f"{AUDIT_URL}export/", filters)

    assert response.status_code == 400
    assert b"errorlist" in response.content
    assert not get_audit_rows("id")


def test_paging_shows_each_entry_once_even_when_times_are_equal(auditor, client_of, superuser_sql):
    insert_entries(superuser_sql, 2 * AuditEntryAdmin.list_per_page + 1)
    client, seen, query = client_of(auditor), [], {}
    for _page in range(3):
        page = client.get(AUDIT_URL, query).context
        seen += [(row.entry.pk,) for row in page["rows"]]
        query = {"from": page["next_cursor"]}

    assert page["next_cursor"] is None
    assert seen == get_audit_rows("id")[::-1]


def test_the_command_writes_the_same_csv(audit_entries, stack):
    output = stack.run_management_command("export_audit", "--agent", "support2", "--semicolon")

    assert [row["approved_by"] for row in parse_csv(output.encode(), ";")] == ["support support2"]
    with pytest.raises(StackError, match="--since: Write the day as"):
        stack.run_management_command("export_audit", "--since", "yesterday")


def test_an_abandoned_export_leaves_its_connection_usable(db, superuser_sql):
    insert_entries(superuser_sql, 20_000)
    filters = EntryFilter({})
    assert filters.is_valid()
    chunks = export.export_entries(filters, actor=SYSTEM)
    assert len(next(chunks)) < 2 * export.CHUNK_BYTES
    chunks.close()

    assert not connection.in_atomic_block
    assert AuditEntry.objects.count() == 20_001


def test_the_web_process_streams_the_export(auditor, client_of, running, superuser_sql):
    insert_entries(superuser_sql, 150_000)
    cookies = {"sessionid": client_of(auditor).cookies["sessionid"].value}
    copy_query = "SELECT FROM pg_stat_progress_copy"
    stall_query = "SELECT FROM pg_stat_activity WHERE wait_event = 'ClientWrite'"

    with running("web") as stack, httpx.Client(cookies=cookies, timeout=60) as web:
        with web.stream("GET", f"{stack.url}{AUDIT_URL}export/") as response:
            chunks = response.iter_bytes()
            first = next(chunks)
            # Had the web buffered the file, PostgreSQL would have finished by now.
            assert superuser_sql.execute(copy_query).rowcount == 1
            assert (first + b"".join(chunks)).count(b"\n") == 150_002

        # More downloads are abandoned than the web has connections.
        log = stack.processes["web"].log
        log_offset = len(log.read_text())
        for _time in range(18):
            with web.stream("GET", f"{stack.url}{AUDIT_URL}export/") as response:
                chunks = response.raise_for_status().iter_bytes()
                next(chunks)
                wait_until(lambda: superuser_sql.execute(stall_query).rowcount)
            wait_until(lambda: not superuser_sql.execute(copy_query).rowcount)
        assert web.get(f"{stack.url}{AUDIT_URL}").status_code == 200
        assert log.read_text()[log_offset:] == ""
