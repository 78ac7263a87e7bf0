"""Writes many rows in one statement.

The ORM's bulk methods cost more per row than PostgreSQL does, and row-level security rules out
COPY, so rows are sent as one JSON array. Column names come from the code, never from input.
"""

import json
from collections.abc import Sequence
from typing import Any

from django.db import connection
from django.db.models import Model
from django.db.models.expressions import RawSQL

type Rows = Sequence[dict[str, Any]]


def build_id_array(ids: Sequence[int]) -> RawSQL:
    """Build an operand for `__in`, which would otherwise prepare each id separately."""
    return RawSQL("SELECT unnest(%s::bigint[])", [list(ids)])


def insert_rows(model: type[Model], rows: Rows, returning: str = "") -> list[Any]:
    """All `rows` must have the same keys."""
    if not rows:
        return []
    table, columns = model._meta.db_table, ", ".join(rows[0])
    statement = f"INSERT INTO {table} ({columns}) SELECT {columns} FROM {_build_recordset(table)}"
    return _execute_sql(f"{statement} RETURNING {returning}" if returning else statement, rows)


def update_rows(model: type[Model], rows: Rows) -> None:
    """Each row has an id and the columns to change."""
    table = model._meta.db_table
    rows_by_columns: dict[tuple[str, ...], list[dict[str, Any]]] = {}
    for row in rows:
        rows_by_columns.setdefault(tuple(row), []).append(row)
    for columns, group in rows_by_columns.items():
        values = ", ".join(f"{name} = source.{name}" for name in columns if name != "id")
        if values:
            from_clause = f"{_build_recordset(table)} source WHERE {table}.id = source.id"
            _execute_sql(f"UPDATE {table} SET {values} FROM {from_clause}", group)


def delete_rows(model: type[Model], column: str, ids: Sequence[int]) -> None:
    with connection.cursor() as cursor:
        cursor.execute(f"DELETE FROM {model._meta.db_table} WHERE {column} = ANY(%s)", [list(ids)])


def _build_recordset(table: str) -> str:
    return f"json_populate_recordset(NULL::{table}, %s)"


def _execute_sql(statement: str, rows: Rows) -> list[Any]:
    with connection.cursor() as cursor:
        cursor.execute(statement, [json.dumps(rows, default=str, ensure_ascii=False)])
        return list(cursor.fetchall()) if cursor.description else []
