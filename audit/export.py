"""CSV export of the audit trail. PostgreSQL formats every cell; Python streams the bytes."""

from codecs import BOM_UTF8
from collections.abc import Generator
from datetime import date

from django.conf import settings
from django.db import connection, transaction
from psycopg import pq
from psycopg.errors import error_from_result

from audit.codes import AuditAction
from audit.filters import EntryFilter
from audit.spreadsheets import escape_cell_in_sql
from audit.writer import Actor, Entry, write_entry

CHUNK_BYTES = 256 * 1024
# A hash or merge join loses the index's order, and then the whole trail is sorted on disk before
# the first byte. The memory is for the usernames that a nested loop has looked up.
STREAMING_PLAN = """
    SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off; SET LOCAL jit = off;
    SET LOCAL max_parallel_workers_per_gather = 0; SET LOCAL work_mem = '64MB'
"""

APPROVERS_SQL = """
    CASE WHEN approved_by = '{}' THEN NULL
    WHEN approved_by = ARRAY[user_id] AND actor.name IS NOT NULL THEN actor.name
    ELSE (
        SELECT string_agg(coalesce(account.name, '#' || approver.id), ' ' ORDER BY ordinal)
        FROM unnest(approved_by) WITH ORDINALITY approver(id, ordinal)
        LEFT JOIN account ON account.id = approver.id
    ) END
"""
CUSTOMER_SQL = """
    CASE WHEN customer_id = user_id THEN actor.name
    WHEN customer_id IS NOT NULL THEN (SELECT name FROM account WHERE id = customer_id) END
"""
COLUMNS = {
    "at": """to_char(at, 'YYYY-MM-DD"T"HH24:MI:SS.MSTZH:TZM')""",
    "user": "coalesce(actor.name, '#' || user_id)",
    "tool": escape_cell_in_sql("tool"),
    "arguments": "CASE WHEN jsonb_typeof(arguments) = 'number' THEN '''' || arguments::text "
    "ELSE arguments::text END",
    "decision": escape_cell_in_sql("decision"),
    "approved_by": APPROVERS_SQL,
    "reason": escape_cell_in_sql("reason"),
    "result": escape_cell_in_sql("result"),
    "order": escape_cell_in_sql('"order"'),
    "amount": "amount",
    "currency": escape_cell_in_sql("currency"),
    "turn": "turn",
    "policy": escape_cell_in_sql("policy"),
    "source": escape_cell_in_sql("source"),
    "customer": f"coalesce({CUSTOMER_SQL}, '#' || customer_id)",
    "card": "card",
    "review": "review",
    "refund": "refund",
    "entry": "entry.id",
}
# Where Excel splits at semicolons it also reads the point in 650.00 as a thousands separator.
DECIMAL_COMMA = {"amount": "replace(amount::text, '.', ',')"}


def export_entries(
    filters: EntryFilter, *, actor: Actor, semicolon: bool = False
) -> Generator[bytes]:
    """Audit the export immediately, then stream the matching entries, oldest first."""
    arguments = {
        k: v.isoformat() if isinstance(v, date) else v for k, v in filters.get_values().items()
    }
    # An unmatched `order` is arbitrary user input, and an entry can never be erased.
    if "order" in arguments and not filters.get_entries().exists():
        arguments["order"] = "?"
    write_entry(Entry(actor, AuditAction.EXPORT_AUDIT, arguments | {"semicolon": semicolon}))

    entries_sql, parameters = filters.get_entries().query.sql_with_params()
    columns = COLUMNS | DECIMAL_COMMA if semicolon else COLUMNS
    username = escape_cell_in_sql("username")
    statement = f"""
        COPY (
            WITH account AS NOT MATERIALIZED (SELECT id, {username} AS name FROM auth_user)
            SELECT {", ".join(f'{value} AS "{name}"' for name, value in columns.items())}
            FROM ({entries_sql}) entry
            LEFT JOIN account actor ON actor.id = user_id
            ORDER BY entry.at, entry.id
        ) TO STDOUT (FORMAT csv, HEADER, DELIMITER '{";" if semicolon else ","}')
    """
    return _stream_copy(statement, parameters)


def _stream_copy(statement: str, parameters: tuple[object, ...]) -> Generator[bytes]:
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SELECT set_config('TimeZone', %s, true)", [settings.TIME_ZONE])
        cursor.execute(STREAMING_PLAN)
        with cursor.copy(statement, parameters):
            # psycopg's own iterator costs several times more for a row than the server does.
            server = connection.connection.pgconn
            read_row = server.get_copy_data
            # Without the BOM, Excel decodes Turkish letters in the system code page.
            chunk = bytearray(BOM_UTF8)
            while (row := read_row(0))[0] > 0:
                chunk += row[1]
                if len(chunk) >= CHUNK_BYTES:
                    yield bytes(chunk)
                    chunk.clear()
            for result in list(iter(server.get_result, None)):
                if result.status != pq.ExecStatus.COMMAND_OK:
                    raise error_from_result(result)
    yield bytes(chunk)
