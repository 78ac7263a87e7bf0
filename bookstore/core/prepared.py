"""Prepared statements, for the queries that every turn makes.

Building a queryset's SQL and planning it cost several times as much as running it. Here the ORM
builds the SQL once per process, and PostgreSQL plans it once per connection. Row-level security
and grants are still checked on every execution.
"""

import sys
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from functools import cache
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import Expression, Field, Lookup, Model, QuerySet, query
from django.db.models.expressions import DatabaseDefault
from psycopg import RawCursor


def execute_prepared(
    sql: str, parameters: Sequence[Any], using: str = DEFAULT_DB_ALIAS
) -> RawCursor[Any]:
    """Execute `sql`, whose placeholders are $1, $2 and so on. Read the result at once."""
    connection: Any = connections[using]
    connection.close_if_health_check_failed()
    connection.ensure_connection()
    session, sql = connection.connection, sys.intern(sql)
    # A cursor keeps its adapters while it executes the same string object.
    cursors: dict[str, RawCursor[Any]] = vars(session).setdefault("prepared_cursors", {})
    if sql not in cursors:
        cursors[sql] = RawCursor(session)
    # Only for this statement: psycopg would otherwise keep the text of Django's queries too.
    session.prepare_threshold = 0
    try:
        # Django's wrapper converts errors, and logs or counts queries.
        connection._prepare_cursor(cursors[sql]).execute(sql, parameters)
    finally:
        session.prepare_threshold = None
    return cursors[sql]


def insert_row[Instance: Model](instance: Instance) -> Instance:
    """Insert `instance`, which has its primary key. No signal is sent and nothing is read back."""
    values = {field: field.pre_save(instance, add=True) for field in instance._meta.concrete_fields}
    values = {f: value for f, value in values.items() if not isinstance(value, DatabaseDefault)}
    columns = ", ".join(f'"{field.column}"' for field in values)
    placeholders = ", ".join(f"${index}" for index in range(1, len(values) + 1))
    sql = f'INSERT INTO "{instance._meta.db_table}" ({columns}) VALUES ({placeholders})'
    execute_prepared(sql, _adapt_values(list(values.items())))
    instance._state.adding, instance._state.db = False, DEFAULT_DB_ALIAS
    return instance


def update_rows(model: type[Model], filters: Mapping[str, object], **values: object) -> int:
    """Set `values` where each field in `filters` equals its value. Return the row count."""
    pairs: list[tuple[Any, object]] = [
        (model._meta.get_field(name), value) for name, value in (*values.items(), *filters.items())
    ]
    terms = [f'"{field.column}" = ${index}' for index, (field, _) in enumerate(pairs, 1)]
    assignments, conditions = ", ".join(terms[: len(values)]), " AND ".join(terms[len(values) :])
    sql = f'UPDATE "{model._meta.db_table}" SET {assignments} WHERE {conditions}'
    return execute_prepared(sql, _adapt_values(pairs)).rowcount


def _adapt_values(pairs: Sequence[tuple[Field[Any, Any], object]]) -> list[Any]:
    connection = connections[DEFAULT_DB_ALIAS]
    return [field.get_db_prep_save(value, connection) for field, value in pairs]


class EqualsAny(Lookup[Any]):
    """Replaces `__in`, whose SQL depends on the list: `filter(EqualsAny(F("id"), ids))`."""

    prepare_rhs = False

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, tuple[Any, ...]]:
        lhs, lhs_parameters = self.process_lhs(compiler, connection)
        rhs, rhs_parameters = self.process_rhs(compiler, connection)
        return f"{lhs} = ANY({rhs})", (*lhs_parameters, *rhs_parameters)


class _Placeholder(Expression):
    def __init__(self, number: int) -> None:
        super().__init__(output_field=Field())
        self.number = number

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, tuple[Any, ...]]:
        return f"${self.number}", ()


class PreparedQuery[*Arguments, Row]:
    """Decorates a function that builds a queryset. Calling the result returns the rows.

    The function gets a placeholder for each argument, and None for None. It is called once for
    each combination of None arguments, so every value that varies must be an argument.
    """

    def __init__(self, build_queryset: Callable[[*Arguments], QuerySet[Any, Row]]) -> None:
        self._build_queryset: Callable[..., QuerySet[Any, Row]] = build_queryset
        self._compile = cache(self._compile_query)

    def __call__(self, *arguments: *Arguments, using: str = DEFAULT_DB_ALIAS) -> list[Row]:
        sql, build_rows = self._compile(tuple(value is None for value in arguments), using)
        parameters = [value for value in arguments if value is not None]
        rows = execute_prepared(sql, parameters, using).fetchall()
        return build_rows(rows) if rows else []

    def _compile_query(
        self, none_flags: tuple[bool, ...], using: str
    ) -> tuple[str, Callable[[list[Any]], list[Any]]]:
        placeholders = map(_Placeholder, range(1, len(none_flags) + 1))
        queryset = self._build_queryset(
            *(None if is_none else next(placeholders) for is_none in none_flags)
        )
        compiler = queryset.query.get_compiler(using)
        sql, constants = compiler.as_sql()
        if any(isinstance(constant, date) for constant in constants):
            raise TypeError(f"{self._build_queryset.__name__} must take its times as arguments.")
        build_row = _get_row_builder(queryset, compiler)
        converters = compiler.get_converters([column for column, *_ in compiler.select])
        # Constants are inlined, because a plan can use a partial index only if it knows them.
        return (
            compiler.connection.ops.compose_sql(sql, constants),
            lambda rows: [*map(build_row, compiler.apply_converters(rows, converters))],
        )


def _get_row_builder(queryset: Any, compiler: Any) -> Callable[[list[Any]], Any]:
    """A function that converts a row of the result as iterating over `queryset` would."""
    match queryset._iterable_class:
        case query.FlatValuesListIterable:
            return lambda row: row[0]
        case query.ValuesListIterable:
            return tuple
        case query.ValuesIterable:
            keys = list(queryset.query.selected)
            return lambda row: dict(zip(keys, row, strict=True))
    using, info, select = compiler.using, compiler.klass_info, compiler.select
    indexes = info["select_fields"]
    names = [select[index][0].target.attname for index in indexes]
    populators = query.get_related_populators(info, select, using, queryset._fetch_mode)

    def build_instance(row: list[Any]) -> Model:
        instance: Model = queryset.model.from_db(using, names, row[indexes[0] : indexes[-1] + 1])
        for populator in populators:
            populator.populate(row, instance)
        for name, index in compiler.annotation_col_map.items():
            setattr(instance, name, row[index])
        return instance

    return build_instance
