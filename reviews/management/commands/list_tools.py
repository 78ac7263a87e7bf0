from typing import Any

from django.core.management.base import BaseCommand, CommandError

from reviews.monitoring import inventory


class Command(BaseCommand):
    help = "Print each tool and the live rights of its roles, as Markdown."
    requires_system_checks: list[str] = []

    def handle(self, **options: Any) -> None:
        lines = ["| Tool | Class | Roles | On the menu | Does |", "|---|---|---|---|---|"]
        for summary in inventory.list_tools():
            enabled = "yes" if summary.is_on and not summary.is_disabled else "no"
            cells = (
                summary.tool.name,
                summary.kind,
                ", ".join(summary.roles),
                enabled,
                summary.tool.does,
            )
            lines.append(f"| {' | '.join(cells)} |")
        lines += ["", "| Role | Table | Privilege | Rows | Columns |", "|---|---|---|---|---|"]
        privileges = inventory.list_privileges()
        for role, role_privileges in privileges.items():
            for privilege in role_privileges:
                rows = "by policy" if privilege.row_security else "ALL"
                cells = (role, privilege.table, privilege.verb, rows, ", ".join(privilege.columns))
                lines.append(f"| {' | '.join(cells)} |")
        self.stdout.write("\n".join(lines))
        if inventory.has_excess_privileges(privileges):
            raise CommandError("A role has wider rights than it should. Run `bookstore migrate`.")
