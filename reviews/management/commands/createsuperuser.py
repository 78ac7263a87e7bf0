from typing import Any

from django.contrib.auth.management.commands import createsuperuser

from audit.writer import SYSTEM
from reviews.desk.account_audit import audit_saved_accounts


class Command(createsuperuser.Command):
    """Django's command, with an audit entry."""

    def handle(self, *args: Any, **options: Any) -> Any:
        with audit_saved_accounts(SYSTEM):
            return super().handle(*args, **options)
