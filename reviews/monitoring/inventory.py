"""The tools and the database privileges of their roles, read from the live grants."""

from dataclasses import dataclass
from typing import Any

from django.conf import settings
from django.db import connection
from django.utils.translation import gettext as _

from assistant.models import Switch
from assistant.selection.orders import Selection
from assistant.tools.base import Tool
from assistant.tools.registry import TOOLS
from bookstore.models import Order, OrderLine, Refund, Review
from bookstore.runtime.roles import READER, WRITER

# Uses PostgreSQL's privilege functions, to include grants through PUBLIC or another role.
PRIVILEGES_SQL = """
    SELECT relname, verb, coalesce(columns, '{}'),
        relrowsecurity
            AND NOT (rolbypassrls OR rolsuper OR pg_has_role(r.oid, relowner, 'USAGE')),
        ARRAY(
            SELECT coalesce(qual, with_check) FROM pg_policies
            WHERE schemaname = 'public' AND tablename = relname AND cmd IN (verb, 'ALL')
                AND roles && ARRAY[rolname, 'public']
        )
    FROM pg_roles r, pg_class t,
        unnest('{SELECT,INSERT,UPDATE,DELETE,TRUNCATE}'::text[]) WITH ORDINALITY v(verb, ordinal),
        LATERAL (
            SELECT array_agg(attname::text ORDER BY attnum) AS columns FROM pg_attribute
            WHERE attrelid = t.oid AND attnum > 0 AND NOT attisdropped
                AND CASE WHEN ordinal <= 3 THEN has_column_privilege(r.oid, t.oid, attnum, verb) END
        ) granted
    WHERE rolname = %s AND relnamespace = 'public'::regnamespace AND relkind IN ('r', 'v', 'm', 'p')
        AND (columns IS NOT NULL OR has_table_privilege(r.oid, t.oid, verb))
    ORDER BY relname, ordinal
"""
FINANCIAL_TABLES = {model._meta.db_table for model in (Order, OrderLine, Refund, Review)}
# The catalogue is public, so reading it needs no row policy.
PUBLIC_TABLES = {"bookstore_product", "bookstore_productterm", "bookstore_productword"}


@dataclass(frozen=True)
class Privilege:
    table: str
    verb: str
    columns: list[str]
    row_security: bool
    # The conditions of its row policies, as SQL.
    policies: list[str]

    @property
    def is_excessive(self) -> bool:
        if self.verb == "SELECT":
            return not self.row_security and self.table not in PUBLIC_TABLES
        return not self.row_security or self.table in FINANCIAL_TABLES


@dataclass(frozen=True)
class ToolSummary:
    tool: Tool[Any]
    is_on: bool
    # Disabled by BOOKSTORE_TOOLS_OFF, which no switch overrides.
    is_disabled: bool

    @property
    def kind(self) -> str:
        return _("proposes") if self.tool.proposes else _("reads")

    @property
    def roles(self) -> list[str]:
        """Every call is audited as the writer. A tool that selects orders also reads them."""
        return [READER, WRITER] if issubclass(self.tool.arguments, Selection) else [WRITER]


def list_tools() -> list[ToolSummary]:
    off = Switch.fetch_disabled_names()
    return [
        ToolSummary(tool, name not in off, name in settings.TOOLS_OFF)
        for name, tool in TOOLS.items()
    ]


def has_excess_privileges(privileges: dict[str, list[Privilege]]) -> bool:
    return any(privilege.is_excessive for role in privileges.values() for privilege in role)


def list_privileges() -> dict[str, list[Privilege]]:
    privileges = {}
    with connection.cursor() as cursor:
        for role in (READER, WRITER):
            cursor.execute(PRIVILEGES_SQL, [role])
            privileges[role] = [Privilege(*row) for row in cursor]
    return privileges
