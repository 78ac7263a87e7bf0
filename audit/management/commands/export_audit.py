import sys
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from audit.export import export_entries
from audit.filters import EntryFilter
from audit.models import AuditEntry
from audit.writer import SYSTEM


class Command(BaseCommand):
    help = "Write the audit trail as CSV to standard output."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--since", metavar="DAY", help="first day, as 2025-12-01")
        parser.add_argument("--until", metavar="DAY", help="last day, included")
        parser.add_argument("--customer", help="username or e-mail address")
        parser.add_argument("--agent", help="username or e-mail address of a member of staff")
        parser.add_argument("--tool")
        parser.add_argument("--decision", choices=AuditEntry.Decision.values)
        parser.add_argument("--order", metavar="NUMBER")
        parser.add_argument(
            "--semicolon", action="store_true", help="for Turkish Excel: ; and a decimal comma"
        )

    def handle(self, *args: Any, **options: Any) -> None:
        filters = EntryFilter(options)
        if not filters.is_valid():
            raise CommandError(
                " ".join(f"--{name}: {errors[0]}" for name, errors in filters.errors.items())
            )
        sys.stdout.buffer.writelines(
            export_entries(filters, actor=SYSTEM, semicolon=options["semicolon"])
        )
